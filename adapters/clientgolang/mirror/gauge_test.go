package mirror_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/mirror"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func inMode(mode metrics.GaugeMode) mirror.Options {
	return mirror.Options{GaugeModes: map[string]metrics.GaugeMode{"g": mode}}
}

func TestASharedGaugeShowsTheLatestChange(t *testing.T) {
	path := testseg.Path(t)
	exp := testseg.Export(t, path)
	var workers []func(page string) error
	for range 3 {
		workers = append(workers, scripted(t, path, inMode(metrics.Shared)))
	}
	for i, step := range []struct {
		worker int
		page   string
		want   float64
	}{
		{0, "g 0", 0},
		{0, "g 1700", 1700},
		{1, "g 0", 1700}, // only declared
		{1, "g 1800", 1800},
		{0, "g 1700", 1800}, // unchanged
		{2, "g 0", 1800},    // a later run
		{2, "", 1800},       // which drops its gauge
		{0, "g 0", 0},       // set to zero
		{1, "g 1800", 0},
	} {
		testseg.NoError(t, workers[step.worker](step.page))
		if got, shown := exp.Page().Value("g"); !shown || got != step.want {
			t.Errorf("after step %d the gauge is %v (on the page: %v), want %v", i, got, shown, step.want)
		}
	}
}

func TestASharedGaugeThatWorkersRaiseAndLowerEndsAtZero(t *testing.T) {
	path := testseg.Path(t)
	a := scripted(t, path, inMode(metrics.Shared))
	b := scripted(t, path, inMode(metrics.Shared))
	testseg.NoError(t, errors.Join(a("g 1"), b("g 2"), a("g 0"), b("g 1"), b("g 0")))
	testseg.Export(t, path).Want(0, "g")
}

func TestASharedGaugeOutlivesAFailedGathering(t *testing.T) {
	path := testseg.Path(t)
	local := prometheus.NewRegistry()
	promauto.With(local).NewGauge(prometheus.GaugeOpts{Name: "g"}).Set(1700)
	var failure error
	m, _ := start(t, path, prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		if failure != nil {
			return nil, failure
		}
		return local.Gather()
	}), inMode(metrics.Shared))
	failure = errors.New("the collector has failed")
	if err := m.Close(); !errors.Is(err, failure) {
		t.Errorf("closing gave %v", err)
	}
	testseg.Export(t, path).Want(1700, "g")
}

func TestADeclaredGaugeChangesNoValue(t *testing.T) {
	for _, mode := range []metrics.GaugeMode{metrics.Shared, metrics.LiveSum, metrics.LiveMax, metrics.LiveMin, metrics.PerWorker} {
		for _, value := range []float64{50, -50} {
			path := testseg.Path(t)
			exp := testseg.Export(t, path)
			idle := scripted(t, path, inMode(mode))
			setter := scripted(t, path, inMode(mode))
			testseg.NoError(t, idle("g 0"))
			exp.WantCount(1, "g")
			for i, copyOnce := range []func() error{
				func() error { return setter(fmt.Sprint("g ", value)) },
				func() error { return idle("g 0") },
				func() error { return idle("") },
			} {
				testseg.NoError(t, copyOnce())
				if got := exp.Page().Sum("g"); got != value {
					t.Errorf("in mode %d, after copy %d, the gauge is %v, want %v", mode, i, got, value)
				}
			}
		}
	}
}

func TestAGaugeThatFallsToZeroIsTheMinimum(t *testing.T) {
	path := testseg.Path(t)
	a := scripted(t, path, inMode(metrics.LiveMin))
	b := scripted(t, path, inMode(metrics.LiveMin))
	testseg.NoError(t, errors.Join(a("g 50"), b("g 7"), b("g 0"), a("g 50")))
	testseg.Export(t, path).Want(0, "g")
}

func TestClosingTheRegistryCopiesALastTime(t *testing.T) {
	path := testseg.Path(t)
	local := prometheus.NewRegistry()
	gauges := promauto.With(local).NewGaugeVec(prometheus.GaugeOpts{Name: "g"}, []string{"k"})
	gauges.WithLabelValues("x").Set(1)
	_, reg := start(t, path, local, inMode(metrics.Shared))
	gauges.DeleteLabelValues("x")
	testseg.NoError(t, reg.Close())
	testseg.Export(t, path).WantCount(0, "g")
}

func TestASharedValueOutlivesItsWorkerWhenLabelsAreAdded(t *testing.T) {
	path := testseg.Path(t)
	local := prometheus.NewRegistry()
	promauto.With(local).NewGaugeVec(prometheus.GaugeOpts{Name: "g"}, []string{"a"}).WithLabelValues("x").Set(1700)
	_, reg := start(t, path, local, inMode(metrics.Shared))
	testseg.NoError(t, reg.Close())
	later := scripted(t, path, inMode(metrics.Shared))
	testseg.NoError(t, later(`g{a="y",b="z"} 5`))
	testseg.Export(t, path).Want(1700, "g", "a", "x")
}

func TestASharedValueIsRemovedWhenItVanishesBesideOtherLabels(t *testing.T) {
	for _, next := range []string{"", `g{b="z"} 5`} {
		path := testseg.Path(t)
		owner := scripted(t, path, inMode(metrics.Shared))
		other := scripted(t, path, inMode(metrics.Shared))
		testseg.NoError(t, owner(`g{a="x"} 1700`))
		testseg.NoError(t, other(`g{b="z"} 5`))
		testseg.NoError(t, owner(next))
		testseg.Export(t, path).WantCount(1, "g")
	}
}

func TestAZeroCountsIfTheOptionsSayThatItWasSet(t *testing.T) {
	for mode, other := range map[metrics.GaugeMode]string{metrics.Shared: "g 1", metrics.LiveMin: "g 1", metrics.LiveMax: "g -1"} {
		path := testseg.Path(t)
		opts := inMode(mode)
		opts.ZeroIsSet = func(name string) bool { return name == "g" }
		a := scripted(t, path, opts)
		b := scripted(t, path, opts)
		testseg.NoError(t, errors.Join(a(other), b("g 0"), a(other), b("g 0")))
		testseg.Export(t, path).Want(0, "g")
	}
}

func TestClosingTheRegistryCopiesTheFirstMetric(t *testing.T) {
	path := testseg.Path(t)
	local := prometheus.NewRegistry()
	_, reg := start(t, path, local, mirror.Options{})
	promauto.With(local).NewCounter(prometheus.CounterOpts{Name: "c_total"}).Inc()
	testseg.NoError(t, reg.Close())
	testseg.Export(t, path).Want(1, "c_total")
}

func TestATimestampOutlivesItsWorkerAndHasNoFalseZero(t *testing.T) {
	const name = "backup_timestamp_seconds"
	path := testseg.Path(t)
	local := prometheus.NewRegistry()
	promauto.With(local).NewGauge(prometheus.GaugeOpts{Name: name}).Set(1700)
	_, setter := start(t, path, local, mirror.Options{})
	testseg.NoError(t, setter.Close())
	testseg.NoError(t, scripted(t, path, mirror.Options{})(name+" 0"))
	exp := testseg.Export(t, path)
	exp.WantCount(1, name)
	exp.Want(1700, name)
}
