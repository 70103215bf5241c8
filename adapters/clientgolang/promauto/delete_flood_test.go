package promauto

import (
	"strconv"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestTheDeletingFunctionReachesANewSeriesInAFlood(t *testing.T) {
	reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 8 << 20})
	flood := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "hits_total"}, []string{"path"}))
	for i := range maxAdopted + 1 {
		flood.WithLabelValues(strconv.Itoa(i)).Inc()
	}
	w := newWorker(t, reg.Path()).attachWith(Options{Logger: testseg.Quiet})
	hits := w.hits()
	expect.Equal(t, w.process.deletePartialMatch(hits, prometheus.Labels{"path": "7"}), 1)
	flood.WithLabelValues("new").Inc()

	deleted := w.process.deletePartialMatch(hits, prometheus.Labels{"path": "new"})

	expect.Equal(t, deleted, 1)
	testseg.Export(t, reg.Path()).WantCount(maxAdopted, "hits_total")
}
