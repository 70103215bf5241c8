package exporter_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func namedPage(t *testing.T, exp *exporter.Exporter, format exporter.Format, names ...string) string {
	var page bytes.Buffer
	testseg.NoError(t, exp.WritePage(t.Context(), &page, format, names...))
	return page.String()
}

// registerAs registers and writes a family from a worker of its own, since one worker refuses a conflict.
func registerAs(t *testing.T, path, name string, kind int) {
	reg := testseg.Open(t, path, metrics.Options{})
	switch kind {
	case 0:
		counter(reg, name).Inc()
	case 1:
		gauge(reg, name).Set(2)
	case 2:
		metrics.Must(reg.NewHistogram(metrics.HistogramOpts{Name: name, Buckets: []float64{1}})).Observe(3)
	default:
		metrics.Must(reg.NewSummary(metrics.SummaryOpts{Name: name})).Observe(4)
	}
}

func TestNamedFamiliesArePrintedAsWhenAllAreRead(t *testing.T) {
	// This name makes a scrape read every family. It prints nothing, as no family here has labels or refusals.
	const readAll = "shmetrics_refusals"
	suffixes := []string{"", "", "_total", "_count", "_sum", "_bucket", "_created"}
	random := rand.New(rand.NewPCG(1, 1))
	pick := func() string { return suffixes[random.IntN(len(suffixes))] }
	for range 10 {
		paths := []string{newRegistry(t).Path(), newRegistry(t).Path()}
		exp := openAll(t, map[string]string{"a": paths[0], "b": paths[1]})
		var names []string
		for range 12 {
			name := "x" + pick() + pick()
			names = append(names, name)
			registerAs(t, paths[random.IntN(2)], name, random.IntN(4))
			for _, asked := range names {
				for _, format := range formats {
					expect.Equal(t, namedPage(t, exp, format, asked), namedPage(t, exp, format, asked, readAll))
				}
			}
		}
	}
}

func TestANamedScrapeSeesTheLatestRegistration(t *testing.T) {
	path := newRegistry(t).Path()
	exp := open(t, path, exporter.Options{})
	registerAs(t, path, "x_count", 1)
	expect.Contains(t, namedPage(t, exp, exporter.Text, "x_count"), "x_count 2\n")

	registerAs(t, path, "x", 3)
	expect.Equal(t, namedPage(t, exp, exporter.Text, "x_count"), "")
	expect.Contains(t, namedPage(t, exp, exporter.Text, "shmetrics_conflicts"), "shmetrics_conflicts 1\n")

	registerAs(t, path, "x_count", 1) // adds no key
	expect.Contains(t, namedPage(t, exp, exporter.Text, "x_count"), "x_count 2\n")
}

func TestANamedScrapeDoesNoWorkForOtherFamilies(t *testing.T) {
	allocationsAmong := func(families int) float64 {
		reg := newRegistry(t)
		for i := range families {
			counter(reg, fmt.Sprintf("c%d_total", i)).Inc()
		}
		exp := open(t, reg.Path(), exporter.Options{ReadOnly: true})
		return testing.AllocsPerRun(10, func() {
			testseg.NoError(t, exp.WritePage(t.Context(), io.Discard, exporter.OpenMetrics, "c0_total"))
		})
	}
	few := allocationsAmong(1)
	many := allocationsAmong(1000)
	if many > few+100 {
		t.Errorf("%v allocations among 1,000 families, and %v alone", many, few)
	}
}
