package push

import (
	"testing"

	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestQuantilesArePushed(t *testing.T) {
	withFixture(t, func(r *fixture) {
		v := metrics.Must(r.reg.NewSummaryVec(metrics.SummaryOpts{Name: "s", Objectives: map[float64]float64{0.5: 0, 1: 0}}, []string{"k"}))
		v.WithLabelValues("busy").Observe(2)
		v.WithLabelValues("busy").Observe(3)
		v.WithLabelValues("empty")
		for source := range uint16(2) {
			(*writer.Series)(v.WithLabelValues("mirrored")).SetSourceQuantiles(source, []float64{1}, func(float64) float64 { return 1 })
		}
		rc := &receiver{}
		r.start(Options{}, rc)
		rc.want("s k=busy quantile=0.5 2", "s k=busy quantile=1.0 3", "s_sum k=busy 5", "s_count k=busy 2",
			"s k=empty quantile=0.5 NaN", "s k=empty quantile=1.0 NaN", "s_sum k=empty 0", "s_count k=empty 0",
			"s_sum k=mirrored 0", "s_count k=mirrored 0")
	})
}
