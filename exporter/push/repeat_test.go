package push

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/exporter/internal/remotewrite"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// A pass looks for repeated series only where it expects them. In these tests
// the receiver fails on one that is missed, since its timestamp does not rise.

func TestExternalLabelsRepeatNoSeries(t *testing.T) {
	// Each label is given a value that some series has already.
	for name, c := range map[string]struct {
		value  string
		merged int
	}{
		"unrelated": {"x", 0}, "a": {"1", 2 * (1 + 1 + 5)}, "g": {"1", 1}, "shmetrics_overflow": {"true", 2},
		"shmetrics_segment": {"one", 0}, "worker": {"0", 0}, "le": {"1.0", 0},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(r *fixture) {
				second := testseg.Open(r, testseg.Path(r), metrics.Options{Size: 1 << 20})
				for _, reg := range []*metrics.Registry{r.reg, second} {
					few := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "few", MaxSeries: 1}, []string{"b"}))
					each := metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "each", Mode: metrics.PerWorker}, []string{"a"}))
					h := metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{Name: "h", Buckets: []float64{1}, NativeHistogramBucketFactor: 2}, []string{"a"}))
					plain := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "plain"}, []string{"a"}))
					for _, value := range []string{"", "1"} {
						few.WithLabelValues(value).Inc()
						each.WithLabelValues(value).Set(1)
						h.WithLabelValues(value).Observe(1)
						plain.WithLabelValues(value).Inc()
					}
				}
				var err error
				r.other, err = exporter.OpenAll(map[string]string{"one": r.reg.Path(), "two": second.Path()}, exporter.Options{ReadOnly: true, Logger: testseg.Quiet})
				testseg.NoError(r, err)
				r.Cleanup(func() { _ = r.other.Close() })
				gathered := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "gathered"}, []string{"g"})
				reg := prometheus.NewRegistry()
				reg.MustRegister(gathered)
				gathered.WithLabelValues("").Set(1)
				gathered.WithLabelValues("1").Set(1)
				testseg.NoError(r, r.other.AddGatherer("g", reg))

				rc := &receiver{}
				r.start(Options{Labels: map[string]string{name: c.value}}, rc)
				r.wait(2 * interval)
				const all = 2*2*(1+1+5+1) + 2
				if got := rc.live(); len(got) != all-c.merged {
					r.Errorf("want %d series, got %d: %q", all-c.merged, len(got), got)
				}
			})
		})
	}
}

func TestSeriesThatChangeDuringAPush(t *testing.T) {
	for _, resumed := range []bool{false, true} {
		withFixture(t, func(r *fixture) {
			const n = 1500 // three requests
			c := r.counters("c", "a")
			value := func(i int) string { return fmt.Sprintf("%01000d", i) }
			for i := range n {
				c.WithLabelValues(value(i)).Inc()
			}
			rc := &receiver{}
			r.start(Options{Shards: 1}, rc)
			var requests atomic.Int32
			rc.answerWith(func(w http.ResponseWriter, _ *http.Request, _ remotewrite.Kind) {
				if requests.Add(1) != 2 {
					return
				}
				for _, i := range []int{0, n - 2} { // one has been sent, and one has yet to be read
					c.DeleteLabelValues(value(i))
					c.WithLabelValues(value(i)).Add(7)
					c.DeleteLabelValues(value(i + 1))
				}
				if resumed {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
			})
			r.wait(2*interval + time.Second)
			for i := range n {
				got := rc.get("__name__=c a=" + value(i))
				ok := got.value == 1 && got.samples == 3
				switch i {
				case 0, n - 2:
					ok = got.value == 7
				case 1, n - 1:
					ok = got.stale() && got.markers == 1
				}
				if !ok {
					r.Fatalf("resumed: %v, series %d: %+v", resumed, i, got)
				}
			}
		})
	}
}

func TestTwoSetsOfLabelsRepeatNoSeries(t *testing.T) {
	withFixture(t, func(r *fixture) {
		other := testseg.Open(r, r.reg.Path(), metrics.Options{})
		wide := metrics.Must(other.NewCounterVec(metrics.CounterOpts{Name: "c"}, []string{"kind", "zone"}))
		r.counters("c", "kind").WithLabelValues("twin").Add(1)
		wide.WithLabelValues("twin", "").Add(2)
		wide.WithLabelValues("twin", "us").Add(4)
		// The external label makes these two the same.
		r.counters("c", "kind").WithLabelValues("same").Add(8)
		wide.WithLabelValues("same", "eu").Add(8)
		rc := &receiver{}

		r.start(Options{Labels: map[string]string{"job": "", "instance": "", "zone": "eu"}}, rc)

		rc.want("c kind=same zone=eu 8", "c kind=twin zone=eu 3", "c kind=twin zone=us 4")
	})
}
