package writer_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

// loggingWorker returns a worker, and a function that has it keep up and returns what it has logged.
func loggingWorker(t *testing.T, path string) (*metrics.Registry, func() string) {
	var log strings.Builder
	reg := testseg.Open(t, path, metrics.Options{Size: 1 << 20, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	return reg, func() string {
		defer log.Reset()
		(*writer.Worker)(reg).KeepUp()
		return log.String()
	}
}

func TestTheLoserOfAConflictLogsBothDefinitionsOnce(t *testing.T) {
	testseg.StopBackground(t)
	path := testseg.Path(t)
	loser, losersLog := loggingWorker(t, path)
	winner, winnersLog := loggingWorker(t, path)
	metrics.Must(loser.NewHistogramVec(metrics.HistogramOpts{Name: "x", Buckets: []float64{0.5, 2}}, []string{"a", "b"}))
	metrics.Must(winner.NewGauge(metrics.GaugeOpts{Name: "x", Mode: metrics.LiveMax}))

	testseg.Sweep(t, path, 0)

	expect.Contains(t, losersLog(), `hidden="histogram x{a,b}, buckets 0.5 2" shown="gauge x{}, mode live max"`)
	expect.Equal(t, losersLog(), "")
	expect.Equal(t, winnersLog(), "")
}

func TestAConflictNamesNoModeForADefaultGauge(t *testing.T) {
	testseg.StopBackground(t)
	path := testseg.Path(t)
	loser, log := loggingWorker(t, path)
	metrics.Must(loser.NewGauge(metrics.GaugeOpts{Name: "x"}))
	metrics.Must(testseg.Open(t, path, metrics.Options{}).NewCounter(metrics.CounterOpts{Name: "x"}))

	testseg.Sweep(t, path, 0)

	expect.Contains(t, log(), `hidden="gauge x{}" shown="counter x{}"`)
}

func TestNoConflictIsLoggedForOtherLabelsOrOnceItIsWonBack(t *testing.T) {
	testseg.StopBackground(t)
	path := testseg.Path(t)
	reg, log := loggingWorker(t, path)
	other := testseg.Open(t, path, metrics.Options{})
	metrics.Must(reg.NewCounter(metrics.CounterOpts{Name: "labelled_total"}))
	metrics.Must(other.NewCounterVec(metrics.CounterOpts{Name: "labelled_total"}, []string{"k"}))
	metrics.Must(reg.NewCounter(metrics.CounterOpts{Name: "x"}))
	metrics.Must(other.NewGauge(metrics.GaugeOpts{Name: "x"}))
	testseg.Sweep(t, path, 0)

	metrics.Must(reg.NewCounter(metrics.CounterOpts{Name: "x"}))

	expect.Equal(t, log(), "")
}
