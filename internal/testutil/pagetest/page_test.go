package pagetest

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/prototext"
)

// protoPage encodes families that are written in protobuf's text syntax.
func protoPage(t *testing.T, families ...string) []byte {
	t.Helper()
	var page bytes.Buffer
	for _, text := range families {
		family := &dto.MetricFamily{}
		if err := prototext.Unmarshal([]byte(text), family); err != nil {
			t.Fatal(err)
		}
		if _, err := protodelim.MarshalTo(&page, family); err != nil {
			t.Fatal(err)
		}
	}
	return page.Bytes()
}

func TestBothFormatsGiveTheSameSamples(t *testing.T) {
	text := Must(t, []byte(`# HELP c_total Help.
# TYPE c_total counter
c_total{x="b\n\"é"} 2
c_total{x="a",y=""} 3
# TYPE h histogram
h_bucket{le="1.0"} 1
h_bucket{le="+Inf"} 4
h_sum 9.5
h_count 4
# TYPE h_foo gauge
h_foo 7
# TYPE token_bucket gauge
token_bucket{le="1"} 1
token_bucket{le="1.0"} 2
`))
	proto := MustProto(t, protoPage(t,
		`name:"c_total" help:"Help." type:COUNTER
		 metric{label{name:"x" value:"b\n\"é"} counter{value:2}}
		 metric{label{name:"x" value:"a"} label{name:"y" value:""} counter{value:3}}`,
		`name:"h" type:HISTOGRAM metric{histogram{sample_count:4 sample_sum:9.5 bucket{upper_bound:1 cumulative_count:1}}}`))

	for format, p := range map[string]Page{"text": text, "protobuf": proto} {
		for _, c := range []struct {
			name   string
			labels []string
			want   float64
			found  bool
		}{
			{"c_total", []string{"x", "a"}, 3, true},
			{"c_total", []string{"y", "", "x", "a"}, 3, true},
			{"c_total", nil, 0, false},
			{"h_bucket", []string{"le", "1"}, 1, true},
			{"h_bucket", []string{"le", "+Inf"}, 4, true},
			{"h_count", nil, 4, true},
			{"h_sum", nil, 9.5, true},
			{"h", nil, 0, false},
		} {
			if got, found := p.Value(c.name, c.labels...); got != c.want || found != c.found {
				t.Errorf("%s: Value(%s, %q) = %v, %v; want %v, %v", format, c.name, c.labels, got, found, c.want, c.found)
			}
		}
		want := []Sample{{map[string]string{"x": "b\n\"é"}, 2}, {map[string]string{"x": "a", "y": ""}, 3}}
		if got := p.Samples("c_total"); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: Samples = %v, want %v", format, got, want)
		}
		if got := p.Sum("c_total"); got != 5 {
			t.Errorf("%s: Sum = %v, want 5", format, got)
		}
		if got := p.Count("h_bucket"); got != 2 {
			t.Errorf("%s: Count = %d, want 2", format, got)
		}
		if got := p.Families["c_total"].GetHelp(); got != "Help." {
			t.Errorf("%s: the help is %q", format, got)
		}
	}
}

func TestValidEdges(t *testing.T) {
	Must(t, nil)
	Must(t, []byte("# TYPE empty histogram\n# a comment\n\n# TYPE s summary\ns{quantile=\"0.5\"} 1\ns_sum 1\ns_count 1\n"))
	p := MustProto(t, protoPage(t, `name:"n" type:HISTOGRAM metric{histogram{sample_count:7 schema:3 zero_count:1
		positive_span{offset:-2 length:2} positive_delta:[3,-1] negative_span{length:1} negative_delta:1}}`))
	if got := p.Sum("n_count"); got != 7 {
		t.Errorf("a native histogram has the count %v, want 7", got)
	}
	if got := p.Samples("n_bucket"); len(got) != 0 {
		t.Errorf("a native histogram has the classic buckets %v", got)
	}
}

func wantError(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got the error %v, want one with %q", err, cause)
	}
}

func TestInvalidText(t *testing.T) {
	const (
		h     = "# TYPE h histogram\n"
		inf   = "h_bucket{le=\"+Inf\"} 2\n"
		whole = inf + "h_sum 1\nh_count 2\n"
	)
	for name, c := range map[string]struct{ page, cause string }{
		"syntax":              {"m{ 1\n", "parsing error"},
		"cut short":           {"m 1", "unexpected end"},
		"dotted name":         {"{\"a.b\"} 1\n", "invalid metric name"},
		"help encoding":       {"# HELP m \xff\nm 1\n", "UTF-8"},
		"label encoding":      {"m{x=\"\xff\"} 1\n", "UTF-8"},
		"repeated label":      {"m{x=\"1\",x=\"2\"} 1\n", "duplicate label"},
		"duplicate":           {"m 1\nm 2\n", "duplicate series"},
		"duplicate reordered": {"m{a=\"1\",b=\"2\"} 1\nm{b=\"2\",a=\"1\"} 1\n", "duplicate series"},
		"duplicate by empty":  {"m{x=\"\"} 1\nm 2\n", "duplicate series"},
		"duplicate count":     {h + whole + "h_count 2\n", "duplicate series"},
		"duplicate bound":     {h + "h_bucket{le=\"1\"} 1\nh_bucket{le=\"1.0\"} 1\n" + whole, "duplicate series"},
		"split":               {"a{x=\"1\"} 1\nb 1\na{x=\"2\"} 1\n", "split"},
		"split from its type": {"# TYPE a gauge\nb 1\na 1\n", "split"},
		"split histogram":     {h + inf + "b 1\nh_sum 1\nh_count 2\n", "split"},
		"count before":        {"h_count{x=\"1\"} 1\n" + h + whole, "clashes"},
		"empty bucket before": {"# TYPE h_bucket gauge\n" + h + whole, "clashes"},
		"sum after":           {h + whole + "# TYPE h_sum gauge\nh_sum{x=\"1\"} 1\n", "second TYPE"},
		"descending":          {h + "h_bucket{le=\"2\"} 1\nh_bucket{le=\"1\"} 1\n" + whole, "ascending"},
		"not cumulative":      {h + "h_bucket{le=\"1\"} 2\nh_bucket{le=\"2\"} 1\n" + whole, "cumulative"},
		"count above +Inf":    {h + inf + "h_sum 1\nh_count 3\n", "_count is 3"},
		"count below +Inf":    {h + inf + "h_sum 1\nh_count 1\n", "_count is 1"},
		"no +Inf":             {h + "h_bucket{le=\"1\"} 2\nh_sum 1\nh_count 2\n", `+Inf"} is missing`},
		"no sum":              {h + inf + "h_count 2\n", "h_sum{} is missing"},
		"no count":            {h + inf + "h_sum 2\n", "h_count{} is missing"},
		"no le":               {h + "h_bucket 1\n" + whole, "stray"},
		"no suffix":           {h + "h 1\n" + whole, "stray"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Parse([]byte(c.page))
			wantError(t, err, c.cause)
		})
	}
}

func TestInvalidProto(t *testing.T) {
	const gauge = `name:"m" type:GAUGE `
	histogram := func(fields string) string { return `name:"h" type:HISTOGRAM metric{histogram{` + fields + `}}` }
	// A bar separates families.
	for name, c := range map[string]struct{ page, cause string }{
		"help encoding":      {gauge + `help:"\xff" metric{gauge{}}`, "UTF-8"},
		"label encoding":     {gauge + `metric{label{name:"x" value:"\xff"} gauge{}}`, "invalid label value"},
		"repeated label":     {gauge + `metric{label{name:"x"} label{name:"x"} gauge{}}`, "duplicate label"},
		"name as label":      {gauge + `metric{label{name:"__name__" value:"x"} gauge{}}`, "reserved"},
		"duplicate by empty": {gauge + `metric{label{name:"x"} gauge{}} metric{gauge{}}`, "duplicate series"},
		"wrong type":         {gauge + `metric{counter{}}`, "no GAUGE value"},
		"split":              {gauge + `metric{gauge{}}|` + gauge + `metric{label{name:"x" value:"1"} gauge{}}`, "split"},
		"clash":              {histogram("") + `|name:"h_sum" type:GAUGE metric{label{name:"x" value:"1"} gauge{}}`, "clashes"},
		"le as label":        {`name:"h" type:HISTOGRAM metric{label{name:"le" value:"1"} histogram{}}`, "reserved"},
		"descending":         {histogram(`bucket{upper_bound:2} bucket{upper_bound:1}`), "ascending"},
		"bucket above count": {histogram(`sample_count:1 bucket{upper_bound:1 cumulative_count:2}`), "_count is 1"},
		"native count":       {histogram(`sample_count:4 positive_span{length:2} positive_delta:[1,1]`), "hold 3"},
		"native spans":       {histogram(`sample_count:1 positive_span{length:2} positive_delta:1`), "cover 2"},
		"native overlap":     {histogram(`positive_span{length:1} positive_span{offset:-1 length:1} positive_delta:[0,0]`), "overlap"},
		"native negative":    {histogram(`positive_span{length:2} positive_delta:[1,-2]`), "negative"},
		"native schema":      {histogram(`schema:9 positive_span{}`), "schema 9"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := ParseProto(protoPage(t, strings.Split(c.page, "|")...))
			wantError(t, err, c.cause)
		})
	}
}

func TestTruncatedProto(t *testing.T) {
	page := protoPage(t, `name:"m" type:GAUGE metric{gauge{value:1}}`)
	for n := 1; n < len(page); n++ {
		_, err := ParseProto(page[:n])
		wantError(t, err, "unexpected EOF")
	}
}
