package exporter_test

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// A family of this many counters or gauges is printed a leaf at a time, and compressed with templates.
const largeFamily = 2500

func largeID(i int) string { return fmt.Sprintf("host%03d/route%d", i/10, i%10) }

func gzipScrape(t *testing.T, exp *exporter.Exporter, format exporter.Format, name string) response {
	request := httptest.NewRequest(http.MethodGet, "/?name[]="+name, nil)
	request.Header.Set("Accept", string(accepts[format]))
	request.Header.Set("Accept-Encoding", "gzip")
	w := httptest.NewRecorder()
	exp.ServeHTTP(w, request)
	return response{w.Code, w.Header(), w.Body.Bytes(), t}
}

// wantLines checks the series of the text formats, plain and compressed, against their values by id.
func wantLines(t *testing.T, exp *exporter.Exporter, name string, values map[string]float64) {
	t.Helper()
	var lines []string
	for _, id := range slices.Sorted(maps.Keys(values)) {
		number := strconv.FormatFloat(values[id], 'g', -1, 64)
		if v := values[id]; v >= 0 && v < 1<<53 && v == math.Trunc(v) {
			number = strconv.FormatFloat(v, 'f', -1, 64)
		}
		lines = append(lines, fmt.Sprintf("%s{id=%q} %s\n", name, id, number))
	}
	for _, format := range []exporter.Format{exporter.Text, exporter.OpenMetrics} {
		page := render(t, exp, format, name)
		got := slices.DeleteFunc(slices.Collect(strings.Lines(string(page))), func(line string) bool { return line[0] == '#' })
		if !slices.Equal(got, lines) {
			t.Fatalf("%s: the %d lines differ from the %d wanted", formatNames[format], len(got), len(lines))
		}
		if !bytes.Equal(gzipScrape(t, exp, format, name).plain(), page) {
			t.Fatalf("%s: the compressed page differs", formatNames[format])
		}
	}
}

func TestALargeFamilyThatChanges(t *testing.T) {
	reg := newRegistry(t)
	vec := metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "large"}, []string{"id"}))
	exp := open(t, reg.Path(), exporter.Options{})
	r := rand.New(rand.NewPCG(1, 1))
	values := map[string]float64{}
	set := func(id string) {
		odd := []float64{0, -1, math.NaN(), math.Inf(1), -2.2250738585072014e-308, r.Float64(), float64(r.Int64N(1 << r.IntN(60)))}
		values[id] = odd[r.IntN(len(odd))]
		vec.WithLabelValues(id).Set(values[id])
	}
	remove := func(id string) {
		vec.DeleteLabelValues(id)
		delete(values, id)
	}
	for _, step := range []struct {
		change func(id string)
		every  int
	}{
		{set, 1},
		{set, 1},
		{remove, 97},
		{remove, 89},
		{set, 97},
		{func(id string) { set(id + "/new") }, 50},
		{func(id string) { set(id + strings.Repeat("x", 1000)) }, 40},
		{func(id string) { set("long" + id + strings.Repeat("x", 200)) }, 5},
		{func(id string) { set("longer" + id + strings.Repeat("x", 900)) }, 10},
		{remove, 1},
	} {
		for i := 0; i < largeFamily; i += step.every {
			step.change(largeID(i))
		}
		wantLines(t, exp, "large", values)
	}
}

func TestALargeFamilyOfDefaultGaugesFollowsItsWorkers(t *testing.T) {
	first := newRegistry(t)
	second := testseg.Open(t, first.Path(), metrics.Options{})
	vec := func(reg *metrics.Registry, name string) *metrics.GaugeVec {
		return metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: name}, []string{"id"}))
	}
	kinds := []struct {
		write               func(first, second *metrics.Gauge)
		withBoth, withFirst float64
	}{
		{func(_, b *metrics.Gauge) { b.Set(7) }, 7, 7},
		{func(_, b *metrics.Gauge) { b.Add(2) }, 2, 0},
		{func(a, b *metrics.Gauge) { a.Set(10); a.Add(1); b.Add(2) }, 13, 11},
		{func(a, b *metrics.Gauge) { b.Add(5); a.Sub(1) }, 4, 4}, // a queue, whose shares last
		{func(a, b *metrics.Gauge) { b.Add(5); a.Set(3) }, 3, 3},
	}
	gauges := []*metrics.GaugeVec{vec(first, "large"), vec(second, "large")}
	infos := []*metrics.GaugeVec{vec(first, "large_info"), vec(second, "large_info")}
	withBoth := map[string]float64{}
	withFirst := map[string]float64{}
	infosOfFirst := map[string]float64{}
	for i := range largeFamily {
		id := largeID(i)
		kind := kinds[i%len(kinds)]
		kind.write(gauges[0].WithLabelValues(id), gauges[1].WithLabelValues(id))
		withBoth[id] = kind.withBoth
		withFirst[id] = kind.withFirst
		infos[i%2].WithLabelValues(id).Set(1)
		if i%2 == 0 {
			infosOfFirst[id] = 1
		}
	}
	exp := open(t, first.Path(), exporter.Options{ReadOnly: true})

	wantLines(t, exp, "large", withBoth)
	testseg.NoError(t, second.Close())
	wantLines(t, exp, "large", withFirst)
	wantLines(t, exp, "large_info", infosOfFirst)
	testseg.Sweep(t, first.Path(), 0)
	wantLines(t, exp, "large", withFirst)
}

// For gzip, such a family is never printed.
func TestALargeFamilyOfHistogramsIsTheSameCompressed(t *testing.T) {
	for name, buckets := range map[string][]float64{
		"usual":          nil,
		"one bound":      {1},
		"only +Inf":      {math.Inf(1)},
		"negative bound": {-1, 0, 1, 2},
	} {
		t.Run(name, func(t *testing.T) {
			reg := newRegistry(t)
			vec := metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{Name: "large", Buckets: buckets}, []string{"id"}))
			r := rand.New(rand.NewPCG(1, 1))
			for i := range 1600 {
				h := vec.WithLabelValues(largeID(i) + []string{"", "\"", "\\\n", "é"}[r.IntN(4)])
				for range r.IntN(1 << r.IntN(8)) {
					h.Observe(r.ExpFloat64())
				}
			}
			for length := 150; length < 250; length += 5 {
				vec.WithLabelValues(largeID(400) + strings.Repeat("x", length)).Observe(math.NaN())
			}
			vec.WithLabelValues(largeID(900)).ObserveWithExemplar(0.5, metrics.Labels{"trace": "abc"})
			exp := open(t, reg.Path(), exporter.Options{CreatedLines: name == "usual"})
			for _, format := range []exporter.Format{exporter.Text, exporter.OpenMetrics} {
				compressed := gzipScrape(t, exp, format, "large").plain()
				expect.DeepEqual(t, strings.Split(string(compressed), "\n"), strings.Split(string(render(t, exp, format, "large")), "\n"))
			}
		})
	}
}

func TestAnExemplarInALargeFamily(t *testing.T) {
	reg := newRegistry(t)
	vec := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "large_total"}, []string{"id"}))
	for i := range largeFamily {
		vec.WithLabelValues(largeID(i)).Inc()
	}
	vec.WithLabelValues(largeID(1234)).AddWithExemplar(2, metrics.Labels{"trace": "abc"})
	exp := open(t, reg.Path(), exporter.Options{})

	page := string(gzipScrape(t, exp, exporter.OpenMetrics, "large_total").plain())

	expect.Equal(t, strings.Count(page, "} 1\n"), largeFamily-1)
	expect.Contains(t, page, largeID(1234)+`"} 3 # {trace="abc"} 2 `)
	expect.Contains(t, string(gzipScrape(t, exp, exporter.Text, "large_total").plain()), largeID(1234)+"\"} 3\n")
}

// A template of other lines than a scrape's would fail the stream's checksum.
func TestCompressedScrapesDuringChurn(t *testing.T) {
	reg := newRegistry(t)
	vec := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "large_total"}, []string{"id"}))
	for i := range largeFamily {
		vec.WithLabelValues(largeID(i)).Inc()
	}
	exp := open(t, reg.Path(), exporter.Options{})
	responses := make([][]response, 3)
	var scrapers sync.WaitGroup
	for scraper := range responses {
		scrapers.Go(func() {
			for range testseg.Scale(30, 1000) {
				vec.WithLabelValues(largeID(rand.IntN(largeFamily)) + "/other").Add(rand.Float64())
				vec.DeleteLabelValues(largeID(rand.IntN(largeFamily)) + "/other")
				vec.DeleteLabelValues(largeID(rand.IntN(largeFamily/2) * 2))
				responses[scraper] = append(responses[scraper], gzipScrape(t, exp, exporter.Text, "large_total"))
			}
		})
	}
	scrapers.Wait()
	for _, r := range slices.Concat(responses...) {
		expect.Equal(t, bytes.Count(r.plain(), []byte("route1\"} 1\n")), largeFamily/10)
	}
}
