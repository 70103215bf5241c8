// Package formats compares the exporter's pages with client_golang's and with real ones.
package formats

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/prometheus/model/exemplar"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/textparse"

	"github.com/shmetrics/shmetrics/exporter"
)

var (
	formats      = []exporter.Format{exporter.Text, exporter.OpenMetrics, exporter.Protobuf}
	contentTypes = [...]expfmt.Format{expfmt.FmtText, expfmt.FmtOpenMetrics_1_0_0, expfmt.FmtProtoDelim}
)

// facts are what a page says, one to a line, whichever format and parser they came through.
type facts []string

func (f *facts) add(format string, args ...any) { *f = append(*f, fmt.Sprintf(format, args...)) }

// diff returns the facts that only one side has, or has twice.
func (f facts) diff(want facts) string {
	surplus := map[string]int{}
	for _, fact := range f {
		surplus[fact]++
	}
	for _, fact := range want {
		surplus[fact]--
	}
	var lines []string
	for _, fact := range slices.Sorted(maps.Keys(surplus)) {
		if n := surplus[fact]; n != 0 && len(lines) < 20 {
			lines = append(lines, fmt.Sprintf("%+d %s", n, fact))
		}
	}
	return strings.Join(lines, "\n")
}

// series names a series as Prometheus would: no empty labels, and le and quantile as numbers.
func series(name string, pairs map[string]string) string {
	var text []string
	for _, label := range slices.Sorted(maps.Keys(pairs)) {
		value := pairs[label]
		if bound, err := strconv.ParseFloat(value, 64); err == nil && (label == "le" || label == "quantile") {
			value = fmt.Sprint(bound)
		}
		if value != "" && label != "__name__" {
			text = append(text, label+"="+strconv.Quote(value))
		}
	}
	return name + "{" + strings.Join(text, ",") + "}"
}

func labelMap(pairs []*dto.LabelPair) map[string]string {
	m := map[string]string{}
	for _, pair := range pairs {
		m[pair.GetName()] = pair.GetValue()
	}
	return m
}

func (f *facts) addFamily(name, kind, help string) {
	f.add("family %s %s %q", name, strings.Replace(strings.ToLower(kind), "untyped", "unknown", 1), help)
}

func (f *facts) addSample(series string, value float64) { f.add("sample %s %v", series, value) }

func exemplarText(pairs map[string]string, value float64) string {
	return fmt.Sprint(series("", pairs), " ", value)
}

func (f *facts) addExemplar(series string, e *dto.Exemplar) {
	if e != nil {
		f.add("exemplar %s # %s", series, exemplarText(labelMap(e.Label), e.GetValue()))
	}
}

// addNative leaves out empty buckets, with which client_golang bridges small gaps.
func (f *facts) addNative(series string, h *histogram.Histogram) {
	f.add("native %s schema %d, count %d, sum %v, %d within %v", series, h.Schema, h.Count, h.Sum, h.ZeroCount, h.ZeroThreshold)
	for sign, it := range map[string]histogram.BucketIterator[uint64]{"+": h.PositiveBucketIterator(), "-": h.NegativeBucketIterator()} {
		for it.Next() {
			if b := it.At(); b.Count > 0 {
				f.add("bucket %s %s[%d] %d", series, sign, b.Index, b.Count)
			}
		}
	}
}

func nativeOf(h *dto.Histogram) *histogram.Histogram {
	spans := func(from []*dto.BucketSpan) (to []histogram.Span) {
		for _, s := range from {
			to = append(to, histogram.Span{Offset: s.GetOffset(), Length: s.GetLength()})
		}
		return to
	}
	return &histogram.Histogram{
		Schema: h.GetSchema(), Count: h.GetSampleCount(), Sum: h.GetSampleSum(), ZeroCount: h.GetZeroCount(), ZeroThreshold: h.GetZeroThreshold(),
		PositiveSpans: spans(h.PositiveSpan), PositiveBuckets: h.PositiveDelta, NegativeSpans: spans(h.NegativeSpan), NegativeBuckets: h.NegativeDelta,
	}
}

// factsOf reads what client_golang gathered or expfmt decoded.
func factsOf(families []*dto.MetricFamily) (f facts) {
	for _, family := range families {
		name := family.GetName()
		f.addFamily(name, family.GetType().String(), family.GetHelp())
		for _, m := range family.Metric {
			pairs := labelMap(m.Label)
			switch {
			case m.Histogram != nil:
				f.addHistogram(name, pairs, m.Histogram)
			case m.Summary != nil:
				f.addQuantiles(name, pairs, m.Summary)
				f.addSample(series(name+"_sum", pairs), m.Summary.GetSampleSum())
				f.addSample(series(name+"_count", pairs), float64(m.Summary.GetSampleCount()))
			case m.Counter != nil:
				f.addSample(series(name, pairs), m.Counter.GetValue())
				f.addExemplar(series(name, pairs), m.Counter.Exemplar)
			case m.Gauge != nil:
				f.addSample(series(name, pairs), m.Gauge.GetValue())
			default:
				f.addSample(series(name, pairs), m.Untyped.GetValue())
			}
		}
	}
	return f
}

func (f *facts) addQuantiles(name string, pairs map[string]string, s *dto.Summary) {
	pairs = maps.Clone(pairs)
	for _, q := range s.Quantile {
		pairs["quantile"] = fmt.Sprint(q.GetQuantile())
		f.addSample(series(name, pairs), q.GetValue())
	}
}

func (f *facts) addHistogram(name string, pairs map[string]string, h *dto.Histogram) {
	if h.Schema != nil {
		f.addNative(series(name, pairs), nativeOf(h))
		for _, e := range h.Exemplars {
			f.addExemplar(series(name, pairs), e)
		}
		if len(h.Bucket) == 0 {
			return
		}
	}
	count := float64(h.GetSampleCount()) + h.GetSampleCountFloat()
	f.addSample(series(name+"_sum", pairs), h.GetSampleSum())
	f.addSample(series(name+"_count", pairs), count)
	buckets := h.Bucket
	if n := len(buckets); n == 0 || !math.IsInf(buckets[n-1].GetUpperBound(), 1) {
		buckets = append(slices.Clip(buckets), &dto.Bucket{UpperBound: new(math.Inf(1)), CumulativeCountFloat: &count})
	}
	for _, b := range buckets {
		pairs["le"] = fmt.Sprint(b.GetUpperBound())
		f.addSample(series(name+"_bucket", pairs), float64(b.GetCumulativeCount())+b.GetCumulativeCountFloat())
		f.addExemplar(series(name+"_bucket", pairs), b.Exemplar)
	}
}

// A parser is one of the two oracles.
type parser struct {
	parse func(page []byte, format exporter.Format) (facts, error)
	// textparse does not rewind its place among a native histogram's exemplars
	// for the family's next series, and so passes over some of them.
	missesNativeExemplars bool
}

var (
	withExpfmt    = parser{parse: parseExpfmt}
	withTextparse = parser{parse: parseTextparse, missesNativeExemplars: true}
)

func decode(page []byte, format exporter.Format) (families []*dto.MetricFamily, err error) {
	for decoder := expfmt.NewDecoder(bytes.NewReader(page), contentTypes[format]); ; {
		family := new(dto.MetricFamily)
		if err := decoder.Decode(family); errors.Is(err, io.EOF) {
			return families, nil
		} else if err != nil {
			return nil, err
		}
		families = append(families, family)
	}
}

func parseExpfmt(page []byte, format exporter.Format) (facts, error) {
	families, err := decode(page, format)
	return factsOf(families), err
}

func parseTextparse(page []byte, format exporter.Format) (f facts, err error) {
	p, err := textparse.New(page, string(contentTypes[format]), nil, textparse.ParserOptions{KeepClassicOnClassicAndNativeHistograms: true})
	for help := ""; err == nil; {
		var entry textparse.Entry
		entry, err = p.Next()
		switch entry {
		case textparse.EntryHelp:
			_, text := p.Help()
			help = string(text)
		case textparse.EntryType:
			name, kind := p.Type()
			suffix := ""
			if format == exporter.OpenMetrics && kind == "counter" {
				suffix = "_total"
			}
			f.addFamily(string(name)+suffix, string(kind), help)
			help = ""
		case textparse.EntrySeries:
			_, _, value := p.Series()
			f.addSample(f.addExemplarsAt(p, format), value)
		case textparse.EntryHistogram:
			_, _, h, _ := p.Histogram()
			f.addNative(f.addExemplarsAt(p, format), h)
			err = h.Validate()
		}
	}
	if errors.Is(err, io.EOF) {
		return f, nil
	}
	return nil, err
}

// addExemplarsAt adds those of the parser's current series, and returns its name.
func (f *facts) addExemplarsAt(p textparse.Parser, format exporter.Format) string {
	var l labels.Labels
	p.Labels(&l)
	name := series(l.Get("__name__"), l.Map())
	for e := (exemplar.Exemplar{}); p.Exemplar(&e); e = (exemplar.Exemplar{}) {
		pairs := e.Labels.Map()
		if format == exporter.OpenMetrics { // textparse leaves these escaped
			for label, value := range pairs {
				pairs[label] = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\n`, "\n").Replace(value)
			}
		}
		f.add("exemplar %s # %s", name, exemplarText(pairs, e.Value))
	}
	return name
}
