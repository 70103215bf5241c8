package promauto

import (
	"log/slog"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

var deletionsOfA = map[string]func(*prometheus.CounterVec) bool{
	"Delete":            func(v *prometheus.CounterVec) bool { return v.Delete(prometheus.Labels{"path": "/a"}) },
	"DeleteLabelValues": func(v *prometheus.CounterVec) bool { return v.DeleteLabelValues("/a") },
	"DeletePartialMatch": func(v *prometheus.CounterVec) bool {
		return v.DeletePartialMatch(prometheus.Labels{"path": "/a"}) == 1
	},
	"curried": func(v *prometheus.CounterVec) bool {
		return v.MustCurryWith(prometheus.Labels{"path": "/a"}).DeleteLabelValues()
	},
}

func TestADeletionAfterARestartRemovesTheEarlierRunsSeries(t *testing.T) {
	for name, deleteA := range deletionsOfA {
		t.Run(name, func(t *testing.T) {
			w, exp := afterReload(t)
			existed := deleteA(w.hits())
			w.process.reconcile()
			expect.Equal(t, existed, true)
			exp.WantCount(1, "hits_total")
			exp.Want(100, "hits_total", "path", "/b")
		})
	}
}

func TestADeletionRemovesWhatAnotherWorkerHasMadeSince(t *testing.T) {
	w, exp := setup(t)
	hits := w.hits()
	w.attach(nil).process.reconcile()
	newWorker(t, w.reg.Path()).attach(nil).hits().WithLabelValues("/a").Inc()
	w.process.reconcile()
	hits.DeleteLabelValues("/a")
	w.process.reconcile()
	exp.WantCount(0, "hits_total")
}

func TestAnEarlierRunsSeriesStartsFromZeroAfterItsDeletion(t *testing.T) {
	w, exp := afterReload(t)
	hits := w.hits()
	hits.DeleteLabelValues("/a")
	hits.WithLabelValues("/a").Inc()
	hits.WithLabelValues("/b").Inc()
	w.process.reconcile()
	exp.Want(1, "hits_total", "path", "/a")
	exp.Want(101, "hits_total", "path", "/b")
}

func TestEveryVectorOfARestartedProgramCanDelete(t *testing.T) {
	path := testseg.Path(t)
	var vectors []*prometheus.GaugeVec
	var w worker
	for run := range 2 {
		w = newWorker(t, path).attach(map[string]metrics.GaugeMode{"a": metrics.Shared, "b": metrics.Shared})
		vectors = nil
		for _, name := range []string{"a", "b"} {
			for _, zone := range []string{"eu", "us"} {
				vectors = append(vectors, w.NewGaugeVec(prometheus.GaugeOpts{Name: name, ConstLabels: prometheus.Labels{"zone": zone}}, []string{"k"}))
				if run == 0 {
					vectors[len(vectors)-1].WithLabelValues("x").Set(7)
				}
			}
		}
	}
	for _, v := range vectors[1:] {
		v.DeleteLabelValues("x")
	}
	w.process.reconcile()
	exp := testseg.Export(t, path)
	exp.WantCount(1, "a")
	exp.Want(7, "a", "zone", "eu", "k", "x")
	exp.WantCount(0, "b")
}

func TestOthersSeriesLeaveTheVectorWithTheSegment(t *testing.T) {
	w, exp := afterReload(t)
	hits := w.hits()
	held := hits.WithLabelValues("/a")
	other := newWorker(t, w.reg.Path()).attach(nil)
	other.process.reset(other.hits())
	w.process.reconcile()
	expect.Equal(t, testutil.CollectAndCount(hits), 0)
	exp.WantCount(0, "hits_total")

	held.Inc()
	w.process.reconcile()
	w.process.reconcile()
	exp.Want(1, "hits_total", "path", "/a")
}

func TestAFloodIsNotCopiedIntoEveryWorker(t *testing.T) {
	reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 8 << 20})
	flood := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "hits_total"}, []string{"path"}))
	for i := range maxAdopted + 1 {
		flood.WithLabelValues(strconv.Itoa(i))
	}
	var log strings.Builder
	w := newWorker(t, reg.Path()).attachWith(Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	hits := w.hits()
	w.process.reconcile()
	expect.Equal(t, testutil.CollectAndCount(hits), 0)
	expect.Equal(t, strings.Count(log.String(), "metric=hits_total"), 1)
}
