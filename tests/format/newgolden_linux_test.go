package format

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/shmetrics/shmetrics/internal/operator"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/rawseg"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

var newGolden = flag.String("new-golden", "", "write testdata/segments/`NAME`.segment, and its pages as .jsonl and .txt")

func TestWriteANewGoldenSegment(t *testing.T) {
	if *newGolden == "" {
		t.Skip("only with -new-golden") //nolint:forbidigo // a generator, not a check
	}
	stem := filepath.Join(goldenDir, *newGolden)
	if _, err := os.Stat(stem + ".segment"); err == nil {
		t.Fatal("a golden segment is never made again")
	}
	file, reg, c := carryIntoANewFile(t)
	op := metrics.Must(operator.Open(file.Path))
	defer op.Close()
	ctest.Start(t).PauseAt("start/before-running", "open path="+ctest.List(file.Path))
	expect.NoError(t, op.RaiseSize(3*shm.MinSize))
	expect.NoError(t, schema.SetLimit(op.Segment, "limited_total", schema.Limit{MaxSeries: 2, HasMaxSeries: true, TTL: tenYears, HasTTL: true}))
	writeFromBoth(t, file, reg, c)

	old := testseg.Open(t, file.Path, metrics.Options{})
	metrics.Must(old.NewCounter(metrics.CounterOpts{Name: "reshaped"})).Inc()
	metrics.Must(reg.NewGauge(metrics.GaugeOpts{Name: "reshaped"})).Set(7)
	metrics.Must(old.NewCounter(metrics.CounterOpts{Name: "unused_total"})).Inc()
	expect.NoError(t, old.Close())
	churn := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "churn_total"}, nil))
	for range 200 { // more than a lap of the ring
		churn.WithLabelValues().Inc()
		churn.DeleteLabelValues()
	}
	exercise(reg)
	writeAsShop(t, file)
	testseg.Sweep(t, file.Path, 0) // leaves idle marks
	churn.WithLabelValues().Inc()
	churn.DeleteLabelValues() // leaves a dead record

	copyDuringAnExpiry(t, op, file.Series("expiring_total", "named").Key, stem+".segment")
	rawseg.At(t, stem+".segment").SetWord(10, 1) // of another boot, on every machine

	golden := rawseg.Golden(t, *newGolden)
	exp := testseg.Export(t, golden.Path)
	expect.NoError(t, os.WriteFile(stem+".jsonl", describe(t, exp.Proto()), 0o644))
	golden.Revive(everySlot...)
	expect.NoError(t, os.WriteFile(stem+".txt", pageOfLiveWorkers(t, golden), 0o644))
}

// carryIntoANewFile returns a worker of each kind that has moved from an earlier file.
func carryIntoANewFile(t *testing.T) (rawseg.File, *metrics.Registry, *ctest.Worker) {
	file := rawseg.Earlier(t)
	reg := testseg.Open(t, file.Path, metrics.Options{Size: shm.MinSize})
	metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "carried"}, []string{"by"})).WithLabelValues("go").Add(5)
	c := ctest.Start(t)
	c.Do("open path=%s run=4242; declare carried gauge by; add carried c 6", ctest.List(file.Path))
	expect.NoError(t, os.Remove(file.Path))
	exp := testseg.Export(t, file.Path)
	proctest.Eventually(t, func() error {
		if exp.Page().Sum("carried") != 5 {
			return errors.New("the worker in Go has not moved")
		}
		return nil
	})
	c.Do("keepup")
	return file, reg, c
}

// writeFromBoth makes what the golden segment v1 lacks.
func writeFromBoth(t *testing.T, file rawseg.File, reg *metrics.Registry, c *ctest.Worker) {
	metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "ordered_by_go_total"}, []string{"zone", "app"})).WithLabelValues("eu", "shop").Inc()
	c.Do("declare ordered_by_go_total counter app,zone; add ordered_by_go_total shop,eu 2")
	c.Do("declare ordered_by_c_total counter zone,app; add ordered_by_c_total eu,shop 4")
	metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "ordered_by_c_total"}, []string{"app", "zone"})).WithLabelValues("shop", "eu").Inc()

	metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "limited_total", MaxSeries: 100}, []string{"by"})).WithLabelValues("go").Inc()
	c.Do("declare limited_total counter by max=100; add limited_total c 1")
	expiring := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "expiring_total", TTL: tenYears}, []string{"k"}))
	expiring.WithLabelValues("named").Inc()
	expiring.WithLabelValues("other").Inc()

	c.Do("declare as_lua_seconds histogram - bounds=1,1000000 le=1; add as_lua_seconds - 2")
	c.Do("declare as_python_seconds histogram - bounds=1,1000000 le=2; add as_python_seconds - 2")
	c.Do("declare per_process gauge - mode=5; set per_process - 8")
	c.Do("declare large_total counter k; flood large_total 8 7000") // makes the heap grow
	second := ctest.Start(t)
	second.Do("open path=%s run=4242; declare per_process gauge - mode=5; set per_process - 9", ctest.List(file.Path))
}

// copyDuringAnExpiry copies the file as a sweeper would leave it that is killed just before it expires a record.
func copyDuringAnExpiry(t *testing.T, op *operator.Operator, key, to string) {
	record := metrics.Must(op.Lookup([]byte(key)))
	expect.NoError(t, op.Sweep(t.Context(), func(pass *shm.Pass) (err error) {
		pass.ExpireIf(record, func() bool {
			err = os.WriteFile(to, metrics.Must(os.ReadFile(op.Path())), 0o644)
			return false
		})
		return err
	}))
}
