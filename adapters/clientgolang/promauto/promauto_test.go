package promauto

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	original "github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/gatherer"
	"github.com/shmetrics/shmetrics/adapters/clientgolang/mirror"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// A worker is one process's state.
type worker struct {
	Factory
	t     *testing.T
	local *prometheus.Registry
	reg   *metrics.Registry
}

func newWorker(t *testing.T, path string) worker {
	local := prometheus.NewPedanticRegistry()
	return worker{Factory{local, new(process)}, t, local, testseg.Open(t, path, metrics.Options{Size: 1 << 20})}
}

func setup(t *testing.T) (worker, *testseg.Exporter) {
	w := newWorker(t, testseg.Path(t))
	return w, testseg.Export(t, w.reg.Path())
}

func (w worker) attach(modes map[string]metrics.GaugeMode) worker {
	w.t.Helper()
	return w.attachWith(Options{GaugeModes: modes})
}

func (w worker) attachWith(opts Options) worker {
	w.t.Helper()
	if opts.Logger == nil {
		opts.Logger = testseg.Quiet
	}
	_, err := w.process.attach(w.reg, opts)
	testseg.NoError(w.t, err)
	return w
}

func TestFactoryHasEveryMethodOfTheOriginal(t *testing.T) {
	theirs := reflect.ValueOf(original.Factory{})
	ours := reflect.ValueOf(Factory{})
	for i := range theirs.NumMethod() {
		name := theirs.Type().Method(i).Name
		method := ours.MethodByName(name)
		if !method.IsValid() {
			t.Errorf("%s is missing", name)
		} else if want := theirs.Method(i).Type(); method.Type() != want {
			t.Errorf("%s is a %v, want %v", name, method.Type(), want)
		}
	}
}

type maker interface {
	NewCounter(prometheus.CounterOpts) prometheus.Counter
	NewGaugeVec(prometheus.GaugeOpts, []string) *prometheus.GaugeVec
	NewHistogramVec(prometheus.HistogramOpts, []string) *prometheus.HistogramVec
	NewSummary(prometheus.SummaryOpts) prometheus.Summary
}

// application is code written for client_golang. It returns a round of updates.
func application(f maker) func() {
	c := f.NewCounter(prometheus.CounterOpts{Namespace: "app", Name: "jobs_total", Help: "Jobs.", ConstLabels: prometheus.Labels{"z": "1"}})
	g := f.NewGaugeVec(prometheus.GaugeOpts{Name: "depth", Help: "Depth."}, []string{"queue"})
	h := f.NewHistogramVec(prometheus.HistogramOpts{Name: "wait", Help: "Wait.", Buckets: []float64{1, 2}}, []string{"b", "a"})
	s := f.NewSummary(prometheus.SummaryOpts{Name: "size", Help: "Size."})
	curried := h.MustCurryWith(prometheus.Labels{"a": "x"})
	return func() {
		c.Inc()
		c.Add(0.5)
		g.WithLabelValues("q").Add(3)
		g.With(prometheus.Labels{"queue": "q"}).Dec()
		curried.WithLabelValues("y").Observe(1.5)
		s.Observe(4)
	}
}

func TestThePageIsClientGolangs(t *testing.T) {
	wrapped := func(r prometheus.Registerer) prometheus.Registerer {
		return prometheus.WrapRegistererWithPrefix("p_", prometheus.WrapRegistererWith(prometheus.Labels{"zone": "eu"}, r))
	}
	names := []string{"p_app_jobs_total", "p_depth", "p_wait", "p_size"}
	oracle := prometheus.NewRegistry()
	w, exp := setup(t)
	theirs := application(original.With(wrapped(oracle)))
	ours := application(Factory{wrapped(w.local), w.process})
	compare := func(g prometheus.Gatherer) {
		t.Helper()
		theirs()
		ours()
		want := httptest.NewRecorder()
		promhttp.HandlerFor(oracle, promhttp.HandlerOpts{}).ServeHTTP(want, httptest.NewRequest("GET", "/", nil))
		if err := testutil.GatherAndCompare(g, want.Body, names...); err != nil {
			t.Error(err)
		}
	}
	compare(w.local)
	w.attach(map[string]metrics.GaugeMode{"p_depth": metrics.LiveSum})
	compare(prometheus.Gatherers{w.local, gatherer.New(exp.Exporter)})
}

func TestNoUpdateIsLostToAttach(t *testing.T) {
	w, exp := setup(t)
	c := w.NewCounterVec(prometheus.CounterOpts{Name: "c_total"}, []string{"n"})
	h := w.NewHistogram(prometheus.HistogramOpts{Name: "h", NativeHistogramBucketFactor: 1.1})
	var wg sync.WaitGroup
	begun := make(chan struct{}, 4)
	for range 4 {
		wg.Go(func() {
			for i := range 20_000 {
				c.WithLabelValues(string(rune('a' + i/20))).Inc()
				h.Observe(float64(i%7 - 3))
				if i == 100 {
					begun <- struct{}{}
				}
			}
		})
	}
	<-begun
	w.attach(nil).process.reconcile()
	wg.Wait()
	page := exp.Proto()
	for _, name := range []string{"c_total", "h_count"} {
		if got := page.Sum(name); got != 80_000 {
			t.Errorf("%s is %v, want 80000", name, got)
		}
	}
}

func TestPromhttpAndExemplars(t *testing.T) {
	w, exp := setup(t)
	w.attach(map[string]metrics.GaugeMode{"busy": metrics.LiveSum})
	c := w.NewCounterVec(prometheus.CounterOpts{Name: "req_total"}, []string{"handler", "code", "method"})
	h := w.NewHistogramVec(prometheus.HistogramOpts{Name: "req_seconds", NativeHistogramBucketFactor: 2}, []string{"method"})
	traced := promhttp.WithExemplarFromRequest(func(*http.Request) prometheus.Labels { return prometheus.Labels{"trace_id": "abc"} })
	handler := promhttp.InstrumentHandlerInFlight(w.NewGauge(prometheus.GaugeOpts{Name: "busy"}),
		promhttp.InstrumentHandlerCounter(c.MustCurryWith(prometheus.Labels{"handler": "api"}),
			promhttp.InstrumentHandlerDuration(h, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { exp.Want(1, "busy") }), traced), traced))
	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", "/", nil))

	exp.Want(0, "busy")
	exp.WantCount(1, "req_total")
	exp.Want(1, "req_total", "handler", "api", "code", "200", "method", "get")
	families := exp.Proto().Families
	native := families["req_seconds"].Metric[0].Histogram
	if native.Schema == nil {
		t.Errorf("the histogram is not native: %v", native)
	}
	if got := native.GetSchema(); got != 0 {
		t.Errorf("the histogram's schema is %d, want 0", got)
	}
	if got := len(native.Exemplars); got != 1 {
		t.Errorf("the histogram has %d exemplars, want 1", got)
	}
	if families["req_total"].Metric[0].Counter.Exemplar == nil {
		t.Error("the counter has no exemplar")
	}
}

func TestDeletingCounters(t *testing.T) {
	w, exp := setup(t)
	c := w.attach(nil).NewCounterVec(prometheus.CounterOpts{Name: "c_total"}, []string{"k"})
	for _, k := range []string{"gone", "again", "kept"} {
		c.WithLabelValues(k).Add(5)
	}
	stale := c.WithLabelValues("gone")
	c.DeleteLabelValues("gone")
	c.DeletePartialMatch(prometheus.Labels{"k": "again"})
	c.WithLabelValues("again").Inc()
	w.process.reconcile()
	stale.Inc()
	exp.WantCount(2, "c_total")
	exp.Want(1, "c_total", "k", "again")
	exp.Want(5, "c_total", "k", "kept")
	c.Reset()
	w.process.reconcile()
	exp.WantCount(0, "c_total")
}

func TestDeletingAGaugeKeepsOtherWorkersShares(t *testing.T) {
	for _, modes := range []map[string]metrics.GaugeMode{nil, {"g": metrics.LiveSum}, {"g": metrics.LiveMax}} {
		a, exp := setup(t)
		b := newWorker(t, a.reg.Path())
		ga := a.attach(modes).NewGaugeVec(prometheus.GaugeOpts{Name: "g"}, []string{"k"})
		gb := b.attach(modes).NewGaugeVec(prometheus.GaugeOpts{Name: "g"}, []string{"k"})
		ga.WithLabelValues("x").Set(5)
		gb.WithLabelValues("x").Inc()
		ga.Reset()
		a.process.reconcile()
		b.process.reconcile()
		exp.WantCount(1, "g")
		if got := exp.Page().Sum("g"); got != 1 {
			t.Errorf("with %v the gauge is %v, want 1", modes, got)
		}
		gb.Reset()
		b.process.reconcile()
		exp.WantCount(0, "g")
	}
}

func TestWorkersShareCountersAndSharedGauges(t *testing.T) {
	path := testseg.Path(t)
	for i := range 3 {
		w := newWorker(t, path)
		c := w.NewCounter(prometheus.CounterOpts{Name: "c.total"})
		g := w.NewGauge(prometheus.GaugeOpts{Name: "g"})
		c.Inc()
		g.Add(2)
		w.attach(map[string]metrics.GaugeMode{"g": metrics.Shared})
		workers := float64(i + 1)
		if got := testutil.ToFloat64(c); got != workers {
			t.Errorf("worker %d reads the counter as %v", i, got)
		}
		if got := testutil.ToFloat64(g); got != 2*workers {
			t.Errorf("worker %d reads the gauge as %v", i, got)
		}
		testseg.NoError(t, w.reg.Close())
	}
	testseg.Export(t, path).Want(3, "c_total")
}

func TestAMirrorCopiesFuncsAndNothingTwice(t *testing.T) {
	w, exp := setup(t)
	c := w.NewCounter(prometheus.CounterOpts{Name: "direct_total"})
	w.NewCounterFunc(prometheus.CounterOpts{Name: "func_total"}, func() float64 { return 7 })
	c.Inc()
	second := prometheus.NewRegistry()
	second.MustRegister(c)
	for _, g := range []prometheus.Gatherer{w.local, second} {
		m, err := mirror.Start(w.reg, g, mirror.Options{})
		testseg.NoError(t, err)
		defer func() {
			testseg.NoError(t, m.Close())
			exp.Want(1, "direct_total")
			exp.Want(7, "func_total")
		}()
	}
	w.attach(nil)
}

func TestARefusedMetricStaysInTheProcess(t *testing.T) {
	w, exp := setup(t)
	w.NewCounter(prometheus.CounterOpts{Name: "shmetrics_mine_total"}).Inc()
	w.NewCounter(prometheus.CounterOpts{Name: "fine_total"}).Inc()
	_, err := w.process.attach(w.reg, Options{})
	wantErrorWith(t, err, "shmetrics_mine_total")
	_, err = w.process.attach(w.reg, Options{})
	wantErrorWith(t, err, "already")
	exp.Want(1, "fine_total")
	if n, err := testutil.GatherAndCount(w.local); n != 1 {
		t.Errorf("the Registerer has %d series (%v)", n, err)
	}
}

// A replacer lets a later collector take the place of an earlier one.
type replacer struct{ *prometheus.Registry }

func (r replacer) Register(c prometheus.Collector) error {
	r.Unregister(c)
	return r.Registry.Register(c)
}

func TestUnusualRegisterersKeepTheirMetrics(t *testing.T) {
	w, exp := setup(t)
	w.attach(nil)
	for _, r := range []prometheus.Registerer{nil, prometheus.WrapRegistererWithPrefix("", nil), replacer{w.local}} {
		c := Factory{r, w.process}.NewCounter(prometheus.CounterOpts{Name: "c_total", Help: "C."})
		c.Inc()
		if testutil.ToFloat64(c) != 1 {
			t.Errorf("with %T the counter is %v", r, testutil.ToFloat64(c))
		}
	}
	exp.WantCount(0, "c_total")
	testseg.NoError(t, testutil.GatherAndCompare(w.local, strings.NewReader("# HELP c_total C.\n# TYPE c_total counter\nc_total 1\n")))
}

func TestDuplicatesPanic(t *testing.T) {
	w, _ := setup(t)
	w.attach(nil)
	w.local.Unregister(w.NewCounter(prometheus.CounterOpts{Name: "c_total"}))
	w.NewCounter(prometheus.CounterOpts{Name: "c_total"})
	defer func() {
		if _, ok := recover().(prometheus.AlreadyRegisteredError); !ok {
			t.Error("a duplicate was accepted")
		}
	}()
	w.NewCounter(prometheus.CounterOpts{Name: "c_total"})
}

func TestUpdatesDoNotAllocate(t *testing.T) {
	w, _ := setup(t)
	w.attach(nil)
	c := w.NewCounter(prometheus.CounterOpts{Name: "c"})
	g := w.NewGauge(prometheus.GaugeOpts{Name: "g"})
	h := w.NewHistogram(prometheus.HistogramOpts{Name: "h"})
	if n := testing.AllocsPerRun(100, func() { c.Inc(); c.Add(2); g.Inc(); h.Observe(1) }); n > 0 {
		t.Errorf("updates allocate %v times", n)
	}
}

func TestWritersDoNotLinkTheExporter(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".", "../mirror", "../../httpmetrics", "../../fasthttpmetrics").Output()
	testseg.NoError(t, err)
	deps := string(out)
	if !strings.Contains(deps, "shmetrics/metrics") {
		t.Fatalf("these are not the adapters' dependencies:\n%s", deps)
	}
	if strings.Contains(deps, "shmetrics/exporter") {
		t.Errorf("the exporter is among the dependencies:\n%s", deps)
	}
}
