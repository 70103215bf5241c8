package promauto

import (
	"testing"
	"unsafe"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// A buffer hands out strings as Fiber does: the next one overwrites the last.
type buffer [16]byte

func (b *buffer) string(s string) string { return unsafe.String(&b[0], copy(b[:], s)) }

func (w worker) hits() *prometheus.CounterVec {
	return w.NewCounterVec(prometheus.CounterOpts{Name: "hits_total"}, []string{"path"})
}

// afterReload returns a new worker on a segment in which an earlier one counted 100 for /a and for /b.
func afterReload(t *testing.T) (worker, *testseg.Exporter) {
	earlier, exp := setup(t)
	hits := earlier.attach(nil).hits()
	hits.WithLabelValues("/a").Add(100)
	hits.WithLabelValues("/b").Add(100)
	testseg.NoError(t, earlier.reg.Close())
	return newWorker(t, earlier.reg.Path()).attach(nil), exp
}

func TestReusedStringsDeleteNothing(t *testing.T) {
	w, exp := afterReload(t)
	hits := w.hits()
	var buffers [3]buffer
	for i := range 1000 {
		hits.WithLabelValues(buffers[i%3].string([]string{"/a", "/b"}[i%2])).Inc()
	}
	w.process.reconcile()
	exp.Want(600, "hits_total", "path", "/a")
	exp.Want(600, "hits_total", "path", "/b")
	if n := testutil.CollectAndCount(hits); n != 2 {
		t.Errorf("the vector has %d children, want 2", n)
	}
}

func TestADeletionJustBeforeCloseIsCarriedOut(t *testing.T) {
	w, exp := setup(t)
	hits := w.attach(nil).hits()
	hits.WithLabelValues("/a").Inc()
	hits.DeleteLabelValues("/a")
	testseg.NoError(t, w.reg.Close())
	exp.WantCount(0, "hits_total")
}

func TestResetRemovesAnEarlierWorkersSeries(t *testing.T) {
	w, exp := afterReload(t)
	w.hits().Reset()
	w.process.reconcile()
	exp.WantCount(0, "hits_total")
}

func TestASeriesUsedAfterResetStartsFromZero(t *testing.T) {
	w, exp := afterReload(t)
	hits := w.hits()
	hits.Reset()
	hits.WithLabelValues("/a").Inc()
	w.process.reconcile()
	exp.WantCount(1, "hits_total")
	exp.Want(1, "hits_total", "path", "/a")
	if got := testutil.ToFloat64(hits); got != 1 {
		t.Errorf("the vector reads %v, want 1", got)
	}
}

func TestDeletingTheOnlyChildIsNoReset(t *testing.T) {
	w, exp := afterReload(t)
	hits := w.hits()
	hits.WithLabelValues("/a").Inc()
	hits.DeletePartialMatch(prometheus.Labels{"path": "/a"})
	w.process.reconcile()
	exp.WantCount(1, "hits_total")
	exp.Want(100, "hits_total", "path", "/b")
}

func TestResetSparesOtherConstantLabels(t *testing.T) {
	w, exp := setup(t)
	w.attach(nil)
	inZone := func(zone string) *prometheus.CounterVec {
		return w.NewCounterVec(prometheus.CounterOpts{Name: "c_total", ConstLabels: prometheus.Labels{"zone": zone}}, []string{"k"})
	}
	inZone("eu").WithLabelValues("x").Inc()
	inZone("us").Reset()
	w.process.reconcile()
	exp.Want(1, "c_total", "zone", "eu", "k", "x")
}

func TestResetRemovesAnEarlierWorkersGauges(t *testing.T) {
	for _, mode := range []metrics.GaugeMode{metrics.Shared, metrics.LiveSum} {
		path := testseg.Path(t)
		for _, version := range []string{"1", "2"} {
			w := newWorker(t, path).attach(map[string]metrics.GaugeMode{"build": mode})
			build := w.NewGaugeVec(prometheus.GaugeOpts{Name: "build"}, []string{"version"})
			build.Reset()
			build.WithLabelValues(version).Set(1)
			testseg.NoError(t, w.reg.Close())
		}
		testseg.Export(t, path).WantCount(1, "build")
	}
}

func TestTheDeletingFunctionsReachAnEarlierWorkersSeries(t *testing.T) {
	w, exp := afterReload(t)
	hits := w.hits()
	stale := hits.WithLabelValues("/c")
	for _, c := range []struct {
		labels prometheus.Labels
		want   int
	}{
		{prometheus.Labels{"route": "/a"}, 0},
		{prometheus.Labels{"path": "/a"}, 1},
		{prometheus.Labels{"path": "/c"}, 1},
	} {
		if got := w.process.deletePartialMatch(hits, c.labels); got != c.want {
			t.Errorf("deleting %v removed %d series, want %d", c.labels, got, c.want)
		}
	}
	stale.Inc()
	exp.WantCount(1, "hits_total")
	exp.Want(100, "hits_total", "path", "/b")

	w.process.reset(hits.MustCurryWith(prometheus.Labels{"path": "/z"}))
	exp.WantCount(0, "hits_total")
}

func TestAttachSaysIfResetCannotBeNoticed(t *testing.T) {
	trial := canNoticeReset
	t.Cleanup(func() { canNoticeReset = trial })
	canNoticeReset = func() bool { return false }
	w, exp := setup(t)
	w.NewCounter(prometheus.CounterOpts{Name: "c_total"}).Inc()
	_, err := w.process.attach(w.reg, Options{})
	wantErrorWith(t, err, "promauto.Reset")
	exp.Want(1, "c_total")
}
