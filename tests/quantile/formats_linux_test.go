package quantile

import (
	"testing"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestEveryFormatHasTheQuantiles(t *testing.T) {
	reg, exp := testseg.New(t)
	v := metrics.Must(reg.NewSummaryVec(summary(0, 0.5, 1), []string{"k"}))
	for _, value := range []float64{0.25, 2, 3} {
		v.WithLabelValues("a").Observe(value)
	}
	expect.Equal(t, string(exp.Bytes(exporter.Text, "s")), `# TYPE s summary
s{k="a",quantile="0"} 0.25
s{k="a",quantile="0.5"} 2
s{k="a",quantile="1"} 3
s_sum{k="a"} 5.25
s_count{k="a"} 3
`)
	expect.Equal(t, string(exp.Bytes(exporter.OpenMetrics, "s")), `# TYPE s summary
s{k="a",quantile="0.0"} 0.25
s{k="a",quantile="0.5"} 2
s{k="a",quantile="1.0"} 3
s_sum{k="a"} 5.25
s_count{k="a"} 3
# EOF
`)
	expect.DeepEqual(t, exp.Proto().Samples("s"), exp.Page().Samples("s"))
}

func TestASummaryThatOpenMetricsCannotTypeKeepsItsQuantiles(t *testing.T) {
	reg, exp := testseg.New(t)
	metrics.Must(reg.NewSummary(summary(0.5))).Observe(2)
	metrics.Must(reg.NewGauge(metrics.GaugeOpts{Name: "s_created"}))
	expect.Equal(t, string(exp.Bytes(exporter.OpenMetrics, "s")), `# TYPE s unknown
s{quantile="0.5"} 2
# TYPE s_sum unknown
s_sum 2
# TYPE s_count unknown
s_count 1
# EOF
`)
}

func TestARankIsSpelledAsItsLibrarySpellsIt(t *testing.T) {
	reg, exp := testseg.New(t)
	w := ctest.Start(t)
	w.Do("open path=%s; declare lua summary - quantiles=1 le=1; declare python summary - quantiles=1 le=2", ctest.List(reg.Path()))
	w.Do("add lua - 2; add python - 2")
	for _, format := range []exporter.Format{exporter.Text, exporter.OpenMetrics} {
		page := string(exp.Bytes(format))
		expect.Contains(t, page, `lua{quantile="1"} 2`)
		expect.Contains(t, page, `python{quantile="1.0"} 2`)
	}
}

func TestTwinsShareOneWindow(t *testing.T) {
	reg, exp := testseg.New(t)
	metrics.Must(reg.NewSummary(summary(0, 1))).Observe(1)
	relabelled := testseg.Open(t, reg.Path(), metrics.Options{})
	metrics.Must(relabelled.NewSummaryVec(summary(0, 1), []string{"k"})).WithLabelValues("").Observe(20)
	exp.Want(1, "s", "quantile", "0")
	exp.Want(20, "s", "quantile", "1")
}
