package promauto

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	original "github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/mirror"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func wantErrorWith(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error %q lacks %q", err, part)
		}
	}
}

var collidingNames = [][2]string{{"m.b_total", "m_b_total"}, {"m_b_total", "m.b_total"}}

func TestNamesThatCollideAreRefused(t *testing.T) {
	for _, names := range collidingNames {
		w, exp := setup(t)
		w.NewCounter(prometheus.CounterOpts{Name: names[0]}).Add(1)
		w.NewCounter(prometheus.CounterOpts{Name: names[1]}).Add(10)
		_, err := w.process.attach(w.reg, Options{})
		exp.Want(1, "m_b_total")
		wantErrorWith(t, err, names[:]...)
	}
}

func TestANameCollidesBetweenPromautoAndAMirror(t *testing.T) {
	for _, names := range collidingNames {
		for _, mirrorFirst := range []bool{true, false} {
			w, exp := setup(t)
			// The prefix keeps other tests' metrics from claiming the mirrored name.
			prefix := map[bool]string{true: "dotted_", false: "plain_"}[names[0] == "m.b_total"]
			w.NewCounter(prometheus.CounterOpts{Name: prefix + names[0]}).Add(1)
			library := prometheus.NewRegistry()
			original.With(library).NewCounter(prometheus.CounterOpts{Name: prefix + names[1]}).Add(10)
			if !mirrorFirst {
				w.attach(nil)
			}
			m := metrics.Must(mirror.Start(w.reg, library, mirror.Options{Logger: testseg.Quiet}))
			err := m.Close()
			want := 1.0
			if mirrorFirst {
				_, err = w.process.attach(w.reg, Options{})
				want = 10
			}
			exp.Want(want, prefix+"m_b_total")
			wantErrorWith(t, err, names[:]...)
		}
	}
}

func TestLabelsThatCollideAreRefused(t *testing.T) {
	w, exp := setup(t)
	for _, label := range []string{"db.name", "db_name"} {
		f := Factory{prometheus.NewRegistry(), w.process}
		f.NewCounterVec(prometheus.CounterOpts{Name: "c_total"}, []string{label}).WithLabelValues("x").Inc()
	}
	_, err := w.process.attach(w.reg, Options{})
	exp.Want(1, "c_total", "db_name", "x")
	wantErrorWith(t, err, "db.name", "db_name")
}

func TestLimitsByNameAndByDefault(t *testing.T) {
	w, exp := setup(t)
	w.attachWith(Options{
		TTL:             time.Minute,
		TTLByName:       map[string]time.Duration{"a.total": 0},
		MaxSeries:       1,
		MaxSeriesByName: map[string]int{"a_total": 2},
	})
	for _, name := range []string{"a.total", "b.total"} {
		c := w.NewCounterVec(prometheus.CounterOpts{Name: name}, []string{"k"})
		for _, k := range []string{"x", "y", "z"} {
			c.WithLabelValues(k).Inc()
		}
	}
	exp.Want(1, "a_total", "shmetrics_overflow", "true")
	exp.Want(2, "b_total", "shmetrics_overflow", "true")

	testseg.Sweep(t, w.reg.Path(), 0)
	testseg.Sweep(t, w.reg.Path(), 2*time.Minute) // after an hour, a_total would heal
	exp.Want(1, "a_total", "k", "x")
	if _, shown := exp.Page().Value("b_total", "k", "x"); shown {
		t.Error("the default TTL was not applied")
	}
}

func TestMistypedKeysAreLogged(t *testing.T) {
	w, _ := setup(t)
	var log strings.Builder
	w.attachWith(Options{
		GaugeModes:      map[string]metrics.GaugeMode{"mode_typo": metrics.LiveSum, "spelt.well": metrics.LiveSum},
		TTLByName:       map[string]time.Duration{"ttl_typo": time.Hour, "spelt_well": time.Hour},
		MaxSeriesByName: map[string]int{"limit_typo": 1},
		Logger:          slog.New(slog.NewTextHandler(&log, nil)),
	})
	w.NewGauge(prometheus.GaugeOpts{Name: "spelt.well"})
	w.process.reconcile()
	w.process.reconcile()
	for name, want := range map[string]int{"mode_typo": 1, "ttl_typo": 1, "limit_typo": 1, "spelt": 0} {
		if got := strings.Count(log.String(), name); got != want {
			t.Errorf("%s is logged %d times, want %d:\n%s", name, got, want, &log)
		}
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	w, _ := setup(t)
	for want, opts := range map[string]Options{
		"TTL":                  {TTL: -1},
		`MaxSeriesByName["a"]`: {MaxSeriesByName: map[string]int{"a": -1}},
		"two spellings of a_b": {GaugeModes: map[string]metrics.GaugeMode{"a.b": metrics.Shared, "a_b": metrics.LiveSum}},
	} {
		_, err := w.process.attach(w.reg, opts)
		wantErrorWith(t, err, want)
	}
}

func TestAMirrorRefusesAnotherMetricWithPromautosName(t *testing.T) {
	w, exp := setup(t)
	w.attach(nil).NewCounter(prometheus.CounterOpts{Name: "taken_total"}).Add(1)
	library := prometheus.NewRegistry()
	original.With(library).NewCounter(prometheus.CounterOpts{Name: "taken_total"}).Add(10)
	m := metrics.Must(mirror.Start(w.reg, library, mirror.Options{Logger: testseg.Quiet}))
	err := m.Close()
	wantErrorWith(t, err, "taken_total", "promauto has another")
	exp.Want(1, "taken_total")
}

func TestAMirrorSkipsPromautosOwnMetricsWithoutAnError(t *testing.T) {
	w, _ := setup(t)
	wrapped := Factory{prometheus.WrapRegistererWith(prometheus.Labels{"k": "v"}, w.local), w.process}
	application(wrapped)()
	m := metrics.Must(mirror.Start(w.reg, prometheus.Gatherers{w.local}, mirror.Options{}))
	err := m.Close()
	testseg.NoError(t, err)
}

func TestNamesCollideWithThePackageMetrics(t *testing.T) {
	for dotted, c := range map[string]struct{ name, label string }{
		"n.b_total": {"n.b_total", "db_name"},
		"db.name":   {"n_b_total", "db.name"},
	} {
		for _, adapterFirst := range []bool{true, false} {
			w, exp := setup(t)
			w.NewCounterVec(prometheus.CounterOpts{Name: c.name}, []string{c.label}).WithLabelValues("x").Inc()
			if adapterFirst {
				w.attach(nil)
			}
			direct, err := w.reg.NewCounterVec(metrics.CounterOpts{Name: "n_b_total"}, []string{"db_name"})
			if !adapterFirst {
				direct.WithLabelValues("x").Inc()
				_, err = w.process.attach(w.reg, Options{})
			}
			wantErrorWith(t, err, dotted, "rename one")
			exp.Want(1, "n_b_total", "db_name", "x")
		}
	}
}
