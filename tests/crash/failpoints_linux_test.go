//go:build failpoints

package crash

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/operator"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// A world is one worker's metrics.
type world struct {
	reg               *metrics.Registry
	counter, expiring *metrics.CounterVec
	gauge, live       *metrics.GaugeVec
	classic, native   *metrics.HistogramVec
	ranked            *metrics.SummaryVec
}

const ttl = time.Hour

func newWorld(path, help string) *world {
	reg := open(path, 256<<10)
	k := []string{"k"}
	return &world{
		reg:      reg,
		counter:  metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "c_total", Help: help}, k)),
		expiring: metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "t_total", TTL: ttl}, k)),
		gauge:    metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "g"}, k)),
		live:     metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "live", Mode: metrics.LiveSum}, k)),
		classic:  metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{Name: "h", Buckets: []float64{1}}, k)),
		native:   metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{Name: "n", NativeHistogramBucketFactor: 2}, k)),
		ranked:   metrics.Must(reg.NewSummaryVec(metrics.SummaryOpts{Name: "q", Objectives: map[float64]float64{0: 0, 1: 0}, MaxAge: ttl}, k)),
	}
}

var samples = []string{"c_total", "t_total", "g", "live", "h_count", "h_sum", "n_count", "n_sum", "q_count", "q_sum"}

// write adds one to each of samples.
func (w *world) write(k string) {
	w.counter.WithLabelValues(k).AddWithExemplar(1, metrics.Labels{"of": k})
	w.expiring.WithLabelValues(k).Inc()
	w.gauge.WithLabelValues(k).Inc()
	w.live.WithLabelValues(k).Inc()
	w.classic.WithLabelValues(k).Observe(1)
	w.native.WithLabelValues(k).Observe(1)
	w.ranked.WithLabelValues(k).Observe(1)
}

func (w *world) reset() {
	for _, v := range []interface{ Reset() }{w.counter, w.expiring, w.gauge, w.live, w.classic, w.native, w.ranked} {
		v.Reset()
	}
}

// sweep makes a pass as if it were later, unless another process holds the lock.
func (w *world) sweep(later time.Duration) {
	seg := metrics.Must(shm.OpenSweeper(w.reg.Path()))
	defer seg.Close()
	s := sweep.New(seg)
	s.Now = func() time.Time { return time.Now().Add(later) }
	if _, err := s.Run(context.Background()); err != nil && !errors.Is(err, shm.ErrBusy) {
		panic(err)
	}
}

// deleteVictim does what "privileged delete NAME k=victim" does.
func (w *world) deleteVictim(name string) {
	op := metrics.Must(operator.Open(w.reg.Path()))
	op.Patience = proctest.Timeout
	isVictim := func(_ *schema.Family, values []byte) bool { return strings.HasPrefix(string(values), "victim") }
	metrics.Must(op.Delete(context.Background(), operator.Selection{Families: testseg.Families(op.Segment, name), Match: isVictim}))
	metrics.Must(0, op.Free(context.Background()))
}

// A step is what an actor is doing when it is killed or stopped.
type step struct {
	prepare, act func(*world)
	// sample is what act adds one to, for the series "victim"; before is its value until then.
	sample string
	before float64
}

func writeVictim(w *world) { w.write("victim") }

// leaveLastingShares gives the live gauge the shares of two workers that never were. Only C writes real ones.
func (w *world) leaveLastingShares(program schema.Program) {
	series := w.live.WithLabelValues("victim")
	series.Add(0)
	seg := (*writer.Series)(series).Family().Worker().Segment()
	record := metrics.Must(seg.Lookup(schema.AppendValues(slices.Clone(testseg.Families(seg, "live")[0].ID[:]), "victim")))
	share := shm.Spec{Cells: schema.LastingShareCells, Init: []uint64{schema.CellShareProgram: uint64(program)}}
	for id := range uint64(2) {
		_, _, err := seg.Extend(record, schema.KindShare, 1<<20+id, share)
		metrics.Must(0, err)
	}
}

var steps = map[string]step{
	"attach": {act: func(w *world) {
		metrics.Must(newWorld(w.reg.Path(), "Other help.").reg.NewCounterVec(metrics.CounterOpts{Name: "new_total", Help: "New."}, []string{"k"}))
	}},
	"restart": {act: func(w *world) {
		// A file of its own, since the others are alive in theirs.
		path := w.reg.Path() + ".own"
		earlier := newWorld(path, "")
		earlier.leaveLastingShares(schema.ProgramNamed("shop"))
		metrics.Must(0, earlier.reg.Close())
		metrics.Must(metrics.Open(path, metrics.Options{Program: "shop", ClearOnRestart: metrics.ClearAll, Run: 1}))
	}},
	"limit": {act: func(w *world) {
		seg := testseg.FamilyOf(w.counter).Worker().Segment()
		// It is gone if this actor was stopped for long.
		_ = schema.SetLimit(seg, "c_total", schema.Limit{MaxSeries: 1000, HasMaxSeries: true})
	}},
	"operator-delete": {prepare: writeVictim, act: func(w *world) { w.deleteVictim("c_total") }},
	"operator-gauge":  {prepare: func(w *world) { w.live.WithLabelValues("victim").Add(0) }, act: func(w *world) { w.deleteVictim("live") }},
	"operator-unused": {prepare: func(w *world) {
		gone := open(w.reg.Path(), 0)
		counters(gone, metrics.CounterOpts{Name: "unused_total", TTL: time.Minute}).WithLabelValues("victim").Inc()
		metrics.Must(0, gone.Close())
	}, act: func(w *world) {
		op := metrics.Must(operator.Open(w.reg.Path()))
		op.Patience = proctest.Timeout
		metrics.Must(op.DeleteUnused(context.Background()))
	}},
	"operator-clear": {prepare: func(w *world) {
		metrics.Must(0, schema.SetLimit(testseg.FamilyOf(w.counter).Worker().Segment(), "c_total", schema.Limit{HasTTL: true}))
	}, act: func(w *world) { schema.ClearLimit(metrics.Must(operator.Open(w.reg.Path())).Segment, "c_total") }},
	"grow": {act: func(w *world) {
		seg := testseg.FamilyOf(w.counter).Worker().Segment()
		metrics.Must(0, seg.RaiseSize(1<<20))
		for i := 0; i < 40; i++ {
			w.counter.WithLabelValues(fmt.Sprintf("%08000d", i)).Inc()
		}
	}},
	"hole": {prepare: func(w *world) {
		// A large file of its own on a tmpfs. It loses its name at once, since this actor may be killed.
		folder := metrics.Must(os.MkdirTemp("/dev/shm", "shmetrics-test"))
		w.counter = counters(open(filepath.Join(folder, "segment"), 33<<20), metrics.CounterOpts{Name: "c_total"})
		metrics.Must(0, os.RemoveAll(folder))
	}, act: func(w *world) {
		for i := range 5 {
			w.counter.WithLabelValues(strconv.Itoa(i)).Inc()
		}
	}},
	"order": {act: func(w *world) {
		metrics.Must(w.reg.NewCounterVec(metrics.CounterOpts{Name: "two_total"}, []string{"k", "other"}))
	}},
	"rename": {prepare: func(w *world) {
		// A reload changes a definition, and fails.
		metrics.Must(w.reg.NewCounterVec(metrics.CounterOpts{Name: "r_total"}, []string{"old"}))
		failed := open(w.reg.Path(), 0)
		metrics.Must(failed.NewGaugeVec(metrics.GaugeOpts{Name: "r_total"}, []string{"old"}))
		metrics.Must(0, failed.Close())
		w.sweep(-2 * sweep.Abandoned)
	}, act: func(w *world) { w.sweep(0) }},
	"move": {prepare: func(w *world) {
		// The actor starts in a file of its own, which the others' file then replaces.
		shared := w.reg.Path()
		*w = *newWorld(shared+".own", "")
		writeVictim(w)
		w.gauge.WithLabelValues("only set").Set(1)
		w.gauge.WithLabelValues("level").Dec()
		metrics.Must(0, os.Remove(w.reg.Path()))
		metrics.Must(0, os.Link(shared, w.reg.Path()))
	}, act: func(w *world) { testseg.FamilyOf(w.gauge).Worker().KeepUp() }},
	"create":   {act: func(w *world) { w.counter.WithLabelValues("victim").Inc() }, sample: "c_total"},
	"share":    {act: func(w *world) { w.live.WithLabelValues("victim").Inc() }, sample: "live"},
	"step":     {act: func(w *world) { w.gauge.WithLabelValues("victim").Inc() }, sample: "g"},
	"level":    {prepare: writeVictim, act: func(w *world) { w.gauge.WithLabelValues("victim").Sub(3) }},
	"withdraw": {prepare: writeVictim, act: func(w *world) { w.live.WithLabelValues("victim").Withdraw() }},
	"chunk":    {act: func(w *world) { w.native.WithLabelValues("victim").Observe(1) }, sample: "n_count"},
	"window":   {act: func(w *world) { w.ranked.WithLabelValues("victim").Observe(1) }, sample: "q_count"},
	"ranks": {act: func(w *world) {
		metrics.Must(w.reg.NewSummaryVec(metrics.SummaryOpts{Name: "q", Objectives: map[float64]float64{0: 0, 1: 0}, MaxAge: 2 * ttl}, []string{"k"}))
	}},
	"gap": {prepare: func(w *world) {
		// A file of its own, which has no room left for a chunk.
		opts := metrics.SummaryOpts{Name: "q", Objectives: map[float64]float64{1: 0}}
		w.ranked = metrics.Must(open(w.reg.Path()+".own", shm.MinSize).NewSummaryVec(opts, []string{"k"}))
		w.ranked.WithLabelValues("full")
		for i := range 1000 {
			w.ranked.WithLabelValues(strconv.Itoa(i)).Observe(1)
		}
		for exponent := range 60 {
			w.ranked.WithLabelValues("full").Observe(float64(int64(1) << exponent))
		}
	}, act: func(w *world) { w.ranked.WithLabelValues("full").Observe(0) }},
	"source": {prepare: func(w *world) { w.ranked.WithLabelValues("mirrored") }, act: func(w *world) {
		(*writer.Series)(w.ranked.WithLabelValues("mirrored")).SetSourceQuantiles(1, []float64{1}, func(float64) float64 { return 1 })
	}},
	"old chunks": {prepare: func(w *world) {
		// A summary loses its quantiles, which puts all its chunks outside the window.
		opts := metrics.SummaryOpts{Name: "unranked", TTL: time.Minute, Objectives: map[float64]float64{1: 0}}
		metrics.Must(w.reg.NewSummary(opts)).Observe(1)
		opts.Objectives = nil
		metrics.Must(w.reg.NewSummary(opts))
	}, act: func(w *world) { w.sweep(0) }},
	"increment": {writeVictim, func(w *world) { w.expiring.WithLabelValues("victim").Inc() }, "t_total", 1},
	"observe":   {writeVictim, func(w *world) { w.classic.WithLabelValues("victim").Observe(1) }, "h_count", 1},
	"native":    {writeVictim, func(w *world) { w.native.WithLabelValues("victim").Observe(1) }, "n_count", 1},
	"exemplar": {writeVictim, func(w *world) {
		w.counter.WithLabelValues("victim").AddWithExemplar(1, metrics.Labels{"of": "victim", "second": "one"})
	}, "c_total", 1},
	"stripe": {writeVictim, func(w *world) {
		c := w.counter.WithLabelValues("victim")
		testseg.Stripe(c)
		c.Inc()
	}, "c_total", 1},
	"overflow": {act: func(w *world) {
		capped := metrics.Must(w.reg.NewCounterVec(metrics.CounterOpts{Name: "capped_total", MaxSeries: 1, TTL: time.Minute}, []string{"k"}))
		capped.WithLabelValues("in").Inc()
		capped.WithLabelValues("out").Inc()
	}},
	"merge": {writeVictim, func(w *world) {
		(*writer.Series)(w.native.WithLabelValues("victim")).Merge([]uint64{1}, 1, []writer.NativeCount{{Value: 1, Count: 1}})
	}, "n_count", 1},
	"labels vary": {act: func(w *world) {
		d := writer.Declaration{Name: "w_total", Type: schema.Counter, Labels: []string{"k"}, LabelsVary: true}
		metrics.Must((*writer.Worker)(w.reg).Declare(d))
	}},
	"set":    {prepare: writeVictim, act: func(w *world) { w.gauge.WithLabelValues("victim").Set(77) }},
	"delete": {prepare: writeVictim, act: func(w *world) { w.counter.DeleteLabelValues("victim") }},
	"touch": {func(w *world) { writeVictim(w); w.sweep(0) },
		func(w *world) { w.expiring.WithLabelValues("victim").Inc() }, "t_total", 1},
	"mark":   {prepare: writeVictim, act: func(w *world) { w.sweep(0) }},
	"expire": {prepare: func(w *world) { writeVictim(w); w.sweep(-2 * ttl) }, act: func(w *world) { w.sweep(0) }},
	"fold":   {prepare: func(w *world) { w.leaveLastingShares(0) }, act: func(w *world) { w.sweep(0) }},
	"sweep": {prepare: func(w *world) {
		// Two dead workers leave shares, of which one is not at its list's head.
		for _, other := range []*world{newWorld(w.reg.Path(), ""), newWorld(w.reg.Path(), "")} {
			other.write("keeper")
			w.live.WithLabelValues("keeper").Add(0)
			metrics.Must(0, other.reg.Close())
		}
		writeVictim(w)
		w.counter.DeleteLabelValues("victim")
	}, act: func(w *world) { w.sweep(0) }},
}

func init() {
	roles["step"] = func(args []string) {
		writer.Background = false // or it might take the step itself
		w := newWorld(args[0], "")
		s := steps[args[1]]
		point := args[2]
		fate := args[3]
		if s.prepare != nil {
			s.prepare(w)
		}
		if fate == "traced" {
			failpoint.Each(func(name string) { fmt.Println(name) })
		} else {
			failpoint.Once(point, func() { meetFate(fate) })
		}
		s.act(w)
	}
}

// meetFate says that the actor has reached its failpoint, and kills or stops it.
func meetFate(fate string) {
	fmt.Println("reached")
	if fate == "killed" {
		_ = unix.Kill(os.Getpid(), unix.SIGKILL)
		select {}
	}
	// Sent to this thread, the signal stops it before the call returns. A goroutine
	// that has moved to another thread would run on, and could end the process first.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), unix.SIGSTOP)
}

func awaitFate(t *testing.T, p *proctest.Process, fate string) {
	p.WaitLog("reached")
	if fate == "killed" {
		_ = p.Wait()
	} else {
		waitStopped(t, p.PID())
	}
}

var failpointCall = regexp.MustCompile(`(?:failpoint\.Here|FAILPOINT)\("(.+)"\)`)

// declared returns the failpoints of the whole checkout, so that moving a package hides none.
func declared(t *testing.T, extension string) map[string]bool {
	points := map[string]bool{}
	err := filepath.WalkDir(metrics.Must(proctest.Root()), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != extension || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		for _, call := range failpointCall.FindAllSubmatch(source, -1) {
			points[string(call[1])] = true
		}
		return err
	})
	testseg.NoError(t, err)
	if len(points) == 0 {
		t.Fatal("the source has no failpoints")
	}
	return points
}

// A process is killed at each failpoint. Another is stopped there, and resumed after its
// memory has been reused. The others must keep exact totals, and every byte must come back.
func TestEveryFailpoint(t *testing.T) {
	unreached := declared(t, ".go")
	// A rebuild needs a segment with no worker, and so has a test of its own.
	for _, point := range rebuildPoints {
		delete(unreached, point)
	}
	path := testseg.Path(t)
	testseg.NoError(t, newWorld(path, "").reg.Close())
	seed := metrics.Must(os.ReadFile(path))
	empty := drain(t, path)
	for name := range steps {
		trace, err := actor("step", stage(t, seed).reg.Path(), name, "", "traced").CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", name, err, trace)
		}
		for _, point := range slices.Compact(slices.Sorted(strings.FieldsSeq(string(trace)))) {
			delete(unreached, point)
			for _, fate := range []string{"killed", "stopped"} {
				t.Run(name+"/"+point+"/"+fate, func(t *testing.T) {
					t.Parallel()
					interrupt(t, stage(t, seed), steps[name], empty, func(path string) func() {
						return haltGoActor(t, path, name, point, fate)
					})
				})
			}
		}
	}
	t.Run("all are reached", func(t *testing.T) {
		if len(unreached) > 0 {
			t.Errorf("no step reaches %v", slices.Sorted(maps.Keys(unreached)))
		}
	})
}

// stage returns a world in a copy of seed. Copies share a salt, so the keys
// that collide in a trace collide again, and lead to the same failpoints.
func stage(t *testing.T, seed []byte) *world {
	path := testseg.Path(t)
	testseg.NoError(t, os.WriteFile(path, seed, 0o600))
	w := newWorld(path, "")
	t.Cleanup(func() { _ = w.reg.Close() })
	return w
}

// haltGoActor has an actor meet its fate in a step, and returns how to let it finish.
func haltGoActor(t *testing.T, path, name, point, fate string) (resume func()) {
	p := start(t, "step", path, name, point, fate)
	awaitFate(t, p, fate)
	return func() {
		if fate != "stopped" {
			return
		}
		p.Signal(unix.SIGCONT)
		if err := p.Wait(); err != nil {
			t.Fatalf("the actor: %v\n%s", err, p.Log())
		}
	}
}

func interrupt(t *testing.T, w *world, s step, empty int64, halt func(path string) (resume func())) {
	path := w.reg.Path()
	exp := testseg.Export(t, path)
	exp.Page()
	resume := halt(path)

	// Others carry on, in the very series that the actor was at, and their counts are exact.
	before := exp.Proto()
	if got, _ := before.Value(s.sample, "k", "victim"); s.sample != "" && got != s.before && got != s.before+1 {
		t.Errorf("%s = %v, and was %v", s.sample, got, s.before)
	}
	w.write("victim")
	w.write("keeper")
	after := exp.Proto()
	for _, sample := range samples {
		for _, k := range []string{"victim", "keeper"} {
			was, shown := before.Value(sample, "k", k)
			// An actor's series that was not yet logged shows only now, but has no count.
			if got, _ := after.Value(sample, "k", k); got != was+1 {
				t.Errorf("%s{%s} went from %v (shown: %v) to %v", sample, k, was, shown, got)
			}
		}
	}
	for _, rank := range []string{"0", "1"} {
		got, _ := after.Value("q", "k", "victim", "quantile", rank)
		expect.Equal(t, got, 1)
	}
	testseg.Check(t, path)

	// The actor's memory goes to series of the same shapes and values, and it wakes up.
	w.reset()
	w.sweep(0)
	for i := range 20 {
		w.write(fmt.Sprintf("next%02d", i))
	}
	untouched := successors(exp.Proto())
	resume()
	got := successors(exp.Proto())
	expect.Equal(t, len(got), 20*7)
	expect.DeepEqual(t, got, untouched)

	w.reset()
	schema.ClearLimit(testseg.FamilyOf(w.counter).Worker().Segment(), "c_total")
	testseg.NoError(t, w.reg.Close())
	if used := drain(t, path); used != empty {
		t.Errorf("%d bytes are in use, and %d in a segment with no history", used, empty)
	}
}

// successors returns the "next" series in full, exemplars and buckets included.
func successors(page pagetest.Page) (series []string) {
	for _, name := range []string{"c_total", "t_total", "g", "live", "h", "n", "q"} {
		for _, m := range page.Families[name].GetMetric() {
			if strings.HasPrefix(m.Label[0].GetValue(), "next") {
				series = append(series, name+m.String())
			}
		}
	}
	return series
}

// drain sweeps a segment without workers until all that can expire has.
func drain(t *testing.T, path string) (used int64) {
	for i := range time.Duration(5) {
		used = testseg.Sweep(t, path, i*2*sweep.Grace)
	}
	if garbage := testseg.Check(t, path).Garbage; garbage != 0 {
		t.Errorf("%d bytes of garbage are left", garbage)
	}
	return used
}

func waitStopped(t *testing.T, pid int) {
	var info unix.Siginfo
	for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
		if err = unix.Waitid(unix.P_PID, pid, &info, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil); err != nil && !errors.Is(err, unix.EINTR) {
			t.Fatal(err)
		}
	}
}
