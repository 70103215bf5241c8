package inspect

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/exporter/push"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

const unprintable = "<b>\x1b[2J\a\r\n\t\u009b\u202e\u2066\x7f\U000e0041\"é"

// newSegment is not checked at the end, since some tests damage it.
func newSegment(t *testing.T, size int64) (*metrics.Registry, string) {
	path := filepath.Join(t.TempDir(), "segment")
	return testseg.Open(t, path, metrics.Options{Size: size}), path
}

func unnamedSegment(path string) map[string]string { return map[string]string{"": path} }

func counters(reg *metrics.Registry, name string, labels ...string) *metrics.CounterVec {
	return metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: name}, labels))
}

// surveyAround surveys a segment, and calls between after the first walk.
func surveyAround(t *testing.T, path string, maxFastest int, between func()) Status {
	t.Helper()
	seg, err := open(path)
	testseg.NoError(t, err)
	defer seg.Close()
	s, err := beginSurvey(t.Context(), seg, maxFastest)
	testseg.NoError(t, err)
	between()
	st, err := s.finish(t.Context())
	testseg.NoError(t, err)
	return st
}

func wantContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func wantPrintable(t *testing.T, text string) {
	t.Helper()
	if at := strings.IndexFunc(text, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }); at >= 0 {
		t.Errorf("a character that is not printable starts %.20q", text[at:])
	}
}

func TestSurveySaysWhatTakesTheRoom(t *testing.T) {
	reg, path := newSegment(t, 1<<20)
	wide := counters(reg, "wide_total", "code", "host")
	capped := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "capped_total", MaxSeries: 10}, []string{"host"}))
	live := metrics.Must(reg.NewGauge(metrics.GaugeOpts{Name: "live", Mode: metrics.LiveSum}))
	live.Set(1)
	for i := range 1200 {
		wide.WithLabelValues(strconv.Itoa(i%3), strconv.Itoa(i/3)).Inc()
		capped.WithLabelValues(strconv.Itoa(i)).Inc()
	}
	st := surveyAround(t, path, 5, func() {})

	largest := st.Families[0]
	if largest.Name != "wide_total" {
		t.Fatalf("the largest family is %s", largest.Name)
	}
	if largest.Series != 1200 {
		t.Errorf("the largest family has %d series", largest.Series)
	}
	if want := []Cardinality{{"host", 400}, {"code", 3}}; !reflect.DeepEqual(largest.Labels, want) {
		t.Errorf("the largest family's labels are %v, want %v", largest.Labels, want)
	}
	second := st.Families[1]
	if second.Series != 10 {
		t.Errorf("the capped family has %d series", second.Series)
	}
	if second.Refusals["max_series"] != 1190 {
		t.Errorf("the capped family's refusals are %v", second.Refusals)
	}
	var sum int64
	for _, f := range st.Families {
		sum += f.Bytes
	}
	if sum != st.UsedBytes {
		t.Errorf("the families take %d bytes, of %d used", sum, st.UsedBytes)
	}
	if want := []Worker{{0, os.Getpid()}}; !reflect.DeepEqual(st.Workers, want) {
		t.Errorf("workers %v, want %v", st.Workers, want)
	}
	wantContains(t, renderText([]Status{st}, 5, 80, bold), "1,200", "host (400)", "1,190 refused (max_series)", "nothing moved")
}

func TestFastestSeries(t *testing.T) {
	reg, path := newSegment(t, 1<<20)
	c := counters(reg, "c_total", "k")
	g := metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "g"}, []string{"k"}))
	h := metrics.Must(reg.NewHistogram(metrics.HistogramOpts{Name: "h"}))
	c.WithLabelValues("large and still").Add(1e9)
	c.WithLabelValues("slow").Inc()
	g.WithLabelValues("falls").Set(500)
	g.WithLabelValues("nan").Set(0)
	g.WithLabelValues("inf").Set(0)
	st := surveyAround(t, path, 3, func() {
		c.WithLabelValues("slow").Inc()
		c.WithLabelValues("new").Add(100)
		g.WithLabelValues("falls").Set(0)
		g.WithLabelValues("new").Set(1e6)
		g.WithLabelValues("nan").Set(math.NaN())
		g.WithLabelValues("inf").Set(math.Inf(1))
		for range 10 {
			h.Observe(1e6)
		}
	})
	var got []string
	for _, m := range st.Fastest {
		got = append(got, fmt.Sprintf("%s %.0f", seriesName(m.Name, m.Labels), 500*m.PerSecond/-st.Fastest[0].PerSecond))
	}
	if want := []string{`g{k="falls"} -500`, `c_total{k="new"} 100`, `h_count 10`}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLabelTextStaysText(t *testing.T) {
	reg, path := newSegment(t, 1<<20)
	c := counters(reg, "c_total", "k")
	st := surveyAround(t, path, 5, func() { c.WithLabelValues(unprintable).Inc() })
	st.Name = unprintable

	text := renderText([]Status{st}, 5, 80, func(s string) string { return s })
	wantPrintable(t, text)
	wantContains(t, text, strconv.Quote(unprintable))

	var out bytes.Buffer
	testseg.NoError(t, writeJSON(&out, st))
	wantPrintable(t, out.String())
	var decoded struct {
		Fastest []struct{ Labels map[string]string }
	}
	testseg.NoError(t, json.Unmarshal(out.Bytes(), &decoded))
	if got := decoded.Fastest[0].Labels["k"]; got != unprintable {
		t.Errorf("JSON gave back %q", got)
	}

	out.Reset()
	testseg.NoError(t, pageTemplate.Execute(&out, pageData{Segments: []Status{st}, Targets: []push.Status{{Name: unprintable, LastError: unprintable}}}))
	wantPrintable(t, out.String())
	wantContains(t, out.String(), `<bdi dir="ltr">&#34;&lt;b&gt;\x1b[2J`, "failing")
	if strings.Contains(out.String(), "<b>") {
		t.Error("a label became markup")
	}

	exp := testseg.Export(t, path)
	out.Reset()
	testseg.NoError(t, Dump(t.Context(), &out, true, exp.Exporter, exporter.Text, nil))
	wantPrintable(t, out.String())
	out.Reset()
	testseg.NoError(t, Dump(t.Context(), &out, false, exp.Exporter, exporter.Text, []string{"c_total"}))
	if want := exp.Bytes(exporter.Text, "c_total"); !bytes.Equal(out.Bytes(), want) {
		t.Errorf("into a pipe went %q, want %q", out.Bytes(), want)
	}
}

func TestFrameFitsTheScreen(t *testing.T) {
	st := Status{}
	for i := range 100 {
		st.Families = append(st.Families, &Family{Name: strconv.Itoa(i)})
		st.Fastest = append(st.Fastest, SeriesRate{Name: strings.Repeat("long", 50), PerSecond: 1})
	}
	for _, height := range []int{1, 5, 24, 60} {
		screen := fitToScreen([]Status{st}, 100, 80, height)
		lines := strings.Count(screen, "\n") + 1
		if lines > height {
			t.Errorf("%d lines overflow a screen of %d", lines, height)
		}
		if lines < height-1 {
			t.Errorf("%d lines do not fill a screen of %d", lines, height)
		}
	}
	wantContains(t, fitToScreen([]Status{st}, 100, 80, 24), strings.Repeat("long", 16)+"lon…\r\n", "q quits")
}

func TestPageIsKeptAndFollowsTheSegment(t *testing.T) {
	path := filepath.Join(t.TempDir(), "segment")
	watcher := Watch(unnamedSegment(path))
	defer watcher.Close()
	var surveys atomic.Int32
	page := &Page{MetricsPath: "/m", Watcher: watcher, Targets: func() []push.Status {
		surveys.Add(1)
		return nil
	}}
	get := func() string {
		w := httptest.NewRecorder()
		page.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		return w.Body.String()
	}
	reg := testseg.Open(t, path, metrics.Options{Size: 1 << 20})
	counters(reg, "first_total", "k").WithLabelValues("v").Inc()
	var clients sync.WaitGroup
	for range 50 {
		clients.Go(func() { wantContains(t, get(), "first_total", `href="./m"`) })
	}
	clients.Wait()
	if n := surveys.Load(); n != 1 {
		t.Errorf("50 requests made %d surveys", n)
	}

	testseg.NoError(t, reg.Close())
	testseg.NoError(t, os.Remove(path))
	page.expires = time.Time{}
	wantContains(t, get(), "there is no segment at "+path)
}

func check(t *testing.T, path string) (string, error) {
	var out strings.Builder
	err := Check(t.Context(), &out, unnamedSegment(path), false)
	return out.String(), err
}

func TestCheckFindsWhatOnlyTheMetricsLayerCan(t *testing.T) {
	definition := &schema.Definition{Name: "c_total", Type: schema.Counter, Labels: []string{"k"}}
	id := definition.ID()
	notANumber := uint64(schema.WholeLimit) | math.Float64bits(math.NaN())
	for name, c := range map[string]struct {
		key  []byte
		spec shm.Spec
		want string
	}{
		"labels": {schema.AppendValues(id[:], unprintable, "extra"), shm.Spec{Cells: 2}, "impossible labels"},
		"size":   {schema.AppendValues(id[:], "x"), shm.Spec{Cells: 5}, `c_total{k="x"}: `},
		"value":  {schema.AppendValues(id[:], "x"), shm.Spec{Cells: 2, Init: []uint64{notANumber}}, "impossible value"},
		"family": {schema.ID{0x80}.FamilyKey(), schema.FamilySpec(definition, schema.Settings{}), "fails its checksum"},
	} {
		t.Run(name, func(t *testing.T) {
			reg, path := newSegment(t, 1<<20)
			counters(reg, "c_total", "k").WithLabelValues("v").Inc()
			if out, err := check(t, path); err != nil {
				t.Fatal(out, err)
			}
			seg, err := shm.Open(path, shm.Options{})
			testseg.NoError(t, err)
			defer seg.Close()
			_, _, err = seg.Insert(c.key, c.spec)
			testseg.NoError(t, err)

			out, err := check(t, path)
			if !errors.Is(err, ErrFaults) {
				t.Errorf("the check gave %v", err)
			}
			wantContains(t, out, "DAMAGED, 1 fault", c.want)
			wantPrintable(t, out)
			if st := surveyAround(t, path, 1, func() {}); st.Damaged != 1 {
				t.Errorf("top counts %d damaged", st.Damaged)
			}
		})
	}
}

func TestAConflictIsANoteAndNoFault(t *testing.T) {
	reg, path := newSegment(t, 1<<20)
	counters(reg, "x", "k")
	metrics.Must(testseg.Open(t, path, metrics.Options{}).NewGauge(metrics.GaugeOpts{Name: "x"}))
	out, err := check(t, path)
	testseg.NoError(t, err)
	wantContains(t, out, "sound", "the counter x is hidden by the later gauge x")
	wantContains(t, renderText([]Status{surveyAround(t, path, 1, func() {})}, 5, 80, bold), "1 conflict", "hidden by a later x")
}

func TestCheckRaisesNoFalseAlarmUnderLoad(t *testing.T) {
	_, path := newSegment(t, 128<<10)
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	var writes atomic.Int64
	for range 3 {
		reg := testseg.Open(t, path, metrics.Options{})
		c := counters(reg, "c_total", "k")
		g := metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "g", Mode: metrics.LiveSum}, []string{"k"}))
		h := metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{Name: "h", NativeHistogramBucketFactor: 1.1}, []string{"k"}))
		writers.Go(func() {
			for ctx.Err() == nil {
				k := strings.Repeat("k", rand.N(60))
				c.WithLabelValues(k).AddWithExemplar(0.5, metrics.Labels{"id": k})
				g.WithLabelValues(k).Inc()
				h.WithLabelValues(k).ObserveWithExemplar(rand.ExpFloat64(), metrics.Labels{"id": k})
				k = strings.Repeat("k", rand.N(60))
				c.DeleteLabelValues(k)
				g.DeleteLabelValues(k)
				h.DeleteLabelValues(k)
				writes.Add(1)
			}
		})
	}
	defer writers.Wait()
	defer stop()
	for i := 0; i < 30 || writes.Load() < 20_000; i++ {
		if out, err := check(t, path); err != nil {
			t.Fatal(out, err)
		}
		testseg.Sweep(t, path, 0)
	}
}

func TestAnyBytesAreSurvived(t *testing.T) {
	reg, path := newSegment(t, 64<<10)
	h := metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{Name: "h", NativeHistogramBucketFactor: 1.1}, []string{"k"}))
	for i := range 50 {
		h.WithLabelValues(strconv.Itoa(i)).ObserveWithExemplar(float64(i), metrics.Labels{"id": "1"})
	}
	testseg.NoError(t, reg.Close())
	sound, err := os.ReadFile(path)
	testseg.NoError(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	found := 0
	for range 200 {
		damaged := bytes.Clone(sound)
		for range 1 + random.IntN(200) {
			damaged[128+random.IntN(len(damaged)-128)] ^= byte(random.Uint32()) // what comes before is refused outright
		}
		testseg.NoError(t, os.WriteFile(path, damaged, 0o600))
		out, err := check(t, path)
		wantPrintable(t, out)
		if errors.Is(err, ErrFaults) {
			found++
		} else if err != nil {
			t.Fatal(err)
		}
		for _, asJSON := range []bool{false, true} {
			testseg.NoError(t, Top(t.Context(), io.Discard, unnamedSegment(path), TopOptions{Interval: 1, Limit: 5, JSON: asJSON}))
		}
	}
	if found < 180 {
		t.Errorf("the check noticed %d of 200 damaged files", found)
	}
}

func TestTruncationDuringASurvey(t *testing.T) {
	reg, path := newSegment(t, 1<<20)
	counters(reg, "c_total", "k").WithLabelValues("v").Inc()
	testseg.NoError(t, reg.Close())
	seg, err := open(path)
	testseg.NoError(t, err)
	defer seg.Close()
	s, err := beginSurvey(t.Context(), seg, 1)
	testseg.NoError(t, err)
	testseg.NoError(t, os.Truncate(path, 4096))
	if _, err := s.finish(t.Context()); !errors.Is(err, shm.ErrCorrupt) {
		t.Errorf("the survey gave %v", err)
	}
	out, _ := check(t, path)
	wantContains(t, out, "DAMAGED", "truncated")
}
