package gauge

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// A worker has one gauge, with the label k.
type worker interface {
	lookUp(key string)
	add(key string, step float64)
	set(key string, value float64)
	withdraw(key string)
	delete(key string)
	reset()
	keepUp()
	value(key string) float64
	kill()
}

// A server is one segment, and the gauge that its workers declare.
type server struct {
	*testseg.Exporter
	t       *testing.T
	path    string
	gauge   metrics.GaugeOpts
	inC     []bool // for each worker in turn
	started int
}

func inEveryHost(t *testing.T, gauge metrics.GaugeOpts, test func(t *testing.T, s *server)) {
	for name, inC := range map[string][]bool{"Go": {false}, "C": {true}, "mixed": {true, false}} {
		t.Run(name, func(t *testing.T) {
			testseg.StopBackground(t)
			path := testseg.Path(t)
			test(t, &server{Exporter: testseg.Export(t, path), t: t, path: path, gauge: gauge, inC: inC})
		})
	}
}

func (s *server) start(program string) worker { return s.startWith(metrics.Options{Program: program}) }

func (s *server) startWith(opts metrics.Options) worker {
	s.t.Helper()
	opts.Size = 256 << 10
	inC := s.inC[s.started%len(s.inC)]
	s.started++
	if !inC {
		reg := testseg.Open(s.t, s.path, opts)
		return goWorker{s.t, reg, metrics.Must(reg.NewGaugeVec(s.gauge, []string{"k"}))}
	}
	w := cWorker{ctest.Start(s.t), s.gauge.Name}
	w.Do("open path=%s size=%d program=%s run=%d clear=%d", ctest.List(s.path), opts.Size, opts.Program, opts.Run, opts.ClearOnRestart+1)
	w.Do("declare %s gauge k mode=%d max=%d ttl=%g", w.name, s.gauge.Mode, s.gauge.MaxSeries, s.gauge.TTL.Seconds())
	return w
}

// want checks a series on the page, before a sweep and after it.
func (s *server) want(value float64, key string) {
	s.t.Helper()
	s.Want(value, s.gauge.Name, "k", key)
	s.sweep()
	s.Want(value, s.gauge.Name, "k", key)
}

// wantSeries checks how many series the page shows, and that a sweep leaves no more.
func (s *server) wantSeries(count int) {
	s.t.Helper()
	s.WantCount(count, s.gauge.Name)
	s.sweep()
	s.WantCount(count, s.gauge.Name)
	s.Want(float64(count), "shmetrics_family_series", "family", s.gauge.Name)
}

func (s *server) sweep() { testseg.Sweep(s.t, s.path, 0) }

// locksMayBeLost is true where the temporary folder is in a container's overlay.
func (s *server) locksMayBeLost() bool {
	seg := metrics.Must(shm.OpenReader(s.path))
	defer seg.Close()
	return seg.LocksMayBeLost()
}

func (s *server) removeFile() { expect.NoError(s.t, os.Remove(s.path)) }

type goWorker struct {
	t   *testing.T
	reg *metrics.Registry
	vec *metrics.GaugeVec
}

func (w goWorker) lookUp(key string)             { w.vec.WithLabelValues(key) }
func (w goWorker) add(key string, step float64)  { w.vec.WithLabelValues(key).Add(step) }
func (w goWorker) set(key string, value float64) { w.vec.WithLabelValues(key).Set(value) }
func (w goWorker) withdraw(key string)           { w.vec.WithLabelValues(key).Withdraw() }
func (w goWorker) delete(key string)             { w.vec.DeleteLabelValues(key) }
func (w goWorker) reset()                        { w.vec.Reset() }
func (w goWorker) keepUp()                       { (*writer.Worker)(w.reg).KeepUp() }
func (w goWorker) value(key string) float64      { return w.vec.WithLabelValues(key).Value() }
func (w goWorker) kill()                         { expect.NoError(w.t, w.reg.Close()) }

type cWorker struct {
	*ctest.Worker
	name string
}

func (w cWorker) lookUp(key string)             { w.Do("bind %s %s", w.name, key) }
func (w cWorker) add(key string, step float64)  { w.Do("add %s %s %v", w.name, key, step) }
func (w cWorker) set(key string, value float64) { w.Do("set %s %s %v", w.name, key, value) }
func (w cWorker) withdraw(key string)           { w.Do("withdraw %s %s", w.name, key) }
func (w cWorker) delete(key string)             { w.Do("delete %s %s", w.name, key) }
func (w cWorker) reset()                        { w.Do("reset %s", w.name) }
func (w cWorker) keepUp()                       { w.Do("keepup") }
func (w cWorker) kill()                         { w.Kill() }

func (w cWorker) value(key string) (value float64) {
	metrics.Must(fmt.Fscanf(strings.NewReader(w.Ask("read %s %s", w.name, key)), "value=%g", &value))
	return value
}
