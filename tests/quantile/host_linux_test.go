package quantile

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

// A worker has the summary "s", with the label k.
type worker interface {
	observe(key string, values ...float64)
	repeat(key string, value float64, times int)
	delete(key string)
	keepUp()
	kill()
}

// A server is one segment. Its test runs under a fake clock, which starts at a whole hour.
type server struct {
	t       *testing.T
	path    string
	size    int64
	inC     []bool // for each worker in turn
	started int
	spare   []*ctest.Worker // processes cannot start under the fake clock
}

func inEveryHost(t *testing.T, workers int, test func(t *testing.T, s *server)) {
	for name, inC := range map[string][]bool{"Go": {false}, "C": {true}, "mixed": {true, false}} {
		if name == "mixed" && workers == 1 {
			continue
		}
		t.Run(name, func(t *testing.T) {
			s := newServer(t, inC, workers)
			synctest.Test(t, func(t *testing.T) {
				s.t = t
				test(t, s)
			})
		})
	}
}

func newServer(t *testing.T, inC []bool, workers int) *server {
	testseg.StopBackground(t)
	s := &server{t: t, path: testseg.Path(t), size: 4 << 20, inC: inC}
	for i := range workers {
		if inC[i%len(inC)] {
			s.spare = append(s.spare, ctest.Start(t))
		}
	}
	return s
}

// summary returns options with these ranks.
func summary(ranks ...float64) metrics.SummaryOpts {
	opts := metrics.SummaryOpts{Name: "s", Objectives: map[float64]float64{}}
	for _, rank := range ranks {
		opts.Objectives[rank] = 0.01
	}
	return opts
}

func (s *server) start(opts metrics.SummaryOpts) worker {
	s.t.Helper()
	inC := s.inC[s.started%len(s.inC)]
	s.started++
	if !inC {
		reg := testseg.Open(s.t, s.path, metrics.Options{Size: s.size, MaxSize: s.size})
		return goWorker{s.t, reg, metrics.Must(reg.NewSummaryVec(opts, []string{"k"}))}
	}
	w := cWorker{s.spare[0]}
	s.spare = s.spare[1:]
	w.Do("open path=%s size=%d max_size=%d", ctest.List(s.path), s.size, s.size)
	w.Do("declare s summary k max=%d %s", opts.MaxSeries, optionsInC(opts))
	return w
}

func optionsInC(opts metrics.SummaryOpts) string {
	text := fmt.Sprintf("max_age=%v age_buckets=%d", opts.MaxAge.Seconds(), opts.AgeBuckets)
	var ranks []string
	for rank := range opts.Objectives {
		ranks = append(ranks, fmt.Sprint(rank))
	}
	if len(ranks) > 0 {
		text += " quantiles=" + strings.Join(ranks, ",")
	}
	return text
}

// page returns the page of a new exporter.
func (s *server) page() pagetest.Page {
	s.t.Helper()
	exp := testseg.Export(s.t, s.path)
	defer exp.Close()
	return exp.Page()
}

// shown returns a series' quantiles as "rank=value rank=value".
func (s *server) shown(key string) string {
	s.t.Helper()
	var texts []string
	for _, sample := range s.page().Samples("s") {
		if sample.Labels["k"] == key {
			texts = append(texts, sample.Labels["quantile"]+"="+strconv.FormatFloat(sample.Value, 'g', -1, 64))
		}
	}
	return strings.Join(texts, " ")
}

// want checks a series' quantiles, before a sweep and after it.
func (s *server) want(key, quantiles string) {
	s.t.Helper()
	expect.Equal(s.t, s.shown(key), quantiles)
	s.sweep()
	expect.Equal(s.t, s.shown(key), quantiles)
}

func (s *server) value(name string, labelPairs ...string) float64 {
	s.t.Helper()
	if value, found := s.page().Value(name, labelPairs...); found {
		return value
	}
	return math.Inf(-1)
}

func (s *server) sweep() (used int64) { return testseg.Sweep(s.t, s.path, 0) }

type goWorker struct {
	t   *testing.T
	reg *metrics.Registry
	vec *metrics.SummaryVec
}

func (w goWorker) observe(key string, values ...float64) {
	for _, value := range values {
		w.vec.WithLabelValues(key).Observe(value)
	}
}

func (w goWorker) repeat(key string, value float64, times int) {
	for range times {
		w.observe(key, value)
	}
}

func (w goWorker) delete(key string) { w.vec.DeleteLabelValues(key) }
func (w goWorker) keepUp()           { (*writer.Worker)(w.reg).KeepUp() }
func (w goWorker) kill()             { expect.NoError(w.t, w.reg.Close()) }

type cWorker struct{ *ctest.Worker }

// followClock returns the command that puts the worker's clock within a second of the test's.
func followClock() string {
	var machine unix.Timespec
	metrics.Must(0, unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &machine))
	return fmt.Sprint("shift-clock ", time.Now().Unix()-machine.Sec)
}

func (w cWorker) observe(key string, values ...float64) {
	commands := []string{followClock()}
	for _, value := range values {
		commands = append(commands, fmt.Sprintf("add s %s %v", key, value))
	}
	w.Do("%s", strings.Join(commands, "; "))
}

func (w cWorker) repeat(key string, value float64, times int) {
	w.Do("%s; repeat s %s %v %d", followClock(), key, value, times)
}

func (w cWorker) delete(key string) { w.Do("delete s %s", key) }
func (w cWorker) keepUp()           { w.Do("keepup") }
func (w cWorker) kill()             { w.Kill() }

// pass moves the test's clock forward, and lets the timers run that are due.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
