package push

import (
	"regexp"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// setSpelling does to every family what a registration from C does to its own.
func setSpelling(r *fixture, spelling schema.BoundSpelling) {
	seg := metrics.Must(shm.OpenSweeper(r.reg.Path()))
	defer seg.Close()
	catalog := metrics.Must(schema.ReadCatalog(r.Context(), seg))
	for _, f := range catalog.Families {
		cells := seg.Cells(f.Record)
		expect.True(r, cells.Update(schema.CellBoundSpelling, func(uint64) uint64 { return uint64(spelling) }))
	}
}

var leLabel = regexp.MustCompile(`le="(.*)"`)

// The spellings are what each library prints, but for the two bounds that nginx-lua-prometheus merges.
func TestAFamilysSpellingHoldsInPagesAndPushes(t *testing.T) {
	bounds := []float64{-1e6, 1e-7, 2e-7, 0.00005, 0.30000000000000004, 1.0 / 3, 1, 1e6, 1048576.5, 1e10, 1e14, 1e16}
	for spelling, want := range map[schema.BoundSpelling]string{
		schema.SpellAsNginxLua:   "-1000000 1e-07 2e-07 5e-05 0.3 0.333333 1 1000000 1048576.5 10000000000 1e+14 1e+16 +Inf",
		schema.SpellAsPython:     "-1000000.0 1e-07 2e-07 5e-05 0.30000000000000004 0.3333333333333333 1.0 1e+06 1.0485765e+06 1e+010 1e+014 1e+16 +Inf",
		schema.SpellAsJavaScript: "-1000000 1e-7 2e-7 0.00005 0.30000000000000004 0.3333333333333333 1 1000000 1048576.5 10000000000 100000000000000 10000000000000000 +Inf",
	} {
		withFixture(t, func(r *fixture) {
			metrics.Must(r.reg.NewHistogram(metrics.HistogramOpts{Name: "h", Buckets: bounds})).Observe(-2e6)
			r.exp.Page() // the exporter knows the family before the change
			setSpelling(r, spelling)

			for _, format := range []exporter.Format{exporter.Text, exporter.OpenMetrics} {
				var got []string
				for _, match := range leLabel.FindAllStringSubmatch(string(r.exp.Bytes(format, "h")), -1) {
					got = append(got, match[1])
				}
				expect.Equal(r, strings.Join(got, " "), want)
			}

			rc := &receiver{}
			r.start(Options{}, rc)
			pushed := []string{"h_count 1", "h_sum -2e+06"}
			for _, le := range strings.Fields(want) {
				pushed = append(pushed, "h_bucket le="+le+" 1")
			}
			rc.want(pushed...)
		})
	}
}
