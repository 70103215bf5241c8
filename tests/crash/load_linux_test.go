package crash

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/operator"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func counters(reg *metrics.Registry, opts metrics.CounterOpts) *metrics.CounterVec {
	return metrics.Must(reg.NewCounterVec(opts, []string{"k"}))
}

// sweeping follows a segment as the privileged process would.
func sweeping(t *testing.T, path string) *testseg.Exporter {
	sweeper, err := exporter.Open(path, exporter.Options{Logger: testseg.Quiet})
	testseg.NoError(t, err)
	t.Cleanup(func() { _ = sweeper.Close() })
	return testseg.Export(t, path)
}

const racers, racedSeries = 8, 2000

func init() {
	roles["race"] = func(args []string) {
		_, _ = io.ReadAll(os.Stdin) // the starting gun
		c := counters(open(args[0], 0), metrics.CounterOpts{Name: "c_total"})
		for i := range racedSeries {
			c.WithLabelValues(strconv.Itoa(i)).Inc()
		}
	}
}

func TestProcessesRaceToCreateASegmentAndItsSeries(t *testing.T) {
	path := testseg.Path(t)
	gun, fire, err := os.Pipe()
	testseg.NoError(t, err)
	defer gun.Close()
	var all []*proctest.Process
	for range racers {
		cmd := actor("race", path)
		cmd.Stdin = gun
		all = append(all, proctest.StartCmd(t, cmd))
	}
	testseg.NoError(t, fire.Close())
	for _, p := range all {
		if err := p.Wait(); err != nil {
			t.Fatal(err, p.Log())
		}
	}
	page := testseg.Export(t, path).Page()
	for _, s := range page.Samples("c_total") {
		if s.Value != racers {
			t.Fatalf("%v, want %d", s, racers)
		}
	}
	keys := page.Sum("shmetrics_keys_added_total")
	expect.Equal(t, page.Count("c_total"), racedSeries)
	expect.Equal(t, int(keys), testseg.Check(t, path).Records)
}

func init() {
	// Each round adds one to c_total and h_count, and makes and deletes other series.
	roles["load"] = func(args []string) {
		l := openLedger(args[1])
		lane := metrics.Must(strconv.Atoi(args[2]))
		// Another worker is always alive, so none after the first may clear anything.
		reg := metrics.Must(metrics.Open(args[0], metrics.Options{Size: 2 << 20, ClearOnRestart: metrics.ClearAll, Logger: testseg.Quiet}))
		c := counters(reg, metrics.CounterOpts{Name: "c_total"})
		churn := counters(reg, metrics.CounterOpts{Name: "churn_total", TTL: 200 * time.Millisecond})
		still := counters(reg, metrics.CounterOpts{Name: "still_total"})
		h := metrics.Must(reg.NewHistogram(metrics.HistogramOpts{Name: "h", Buckets: []float64{1, 10}, NativeHistogramBucketFactor: 1.1}))
		metrics.Must(reg.NewGauge(metrics.GaugeOpts{Name: "up", Mode: metrics.LiveSum})).Set(1)
		random := rand.New(rand.NewPCG(uint64(lane), l.get(2*lane)))
		for {
			l.inc(2 * lane)
			c.WithLabelValues(strconv.Itoa(random.IntN(3))).Inc()
			h.Observe(float64(random.IntN(20)))
			l.inc(2*lane + 1)
			switch k := strconv.Itoa(random.IntN(200)); random.IntN(5) {
			case 0, 1:
				churn.WithLabelValues(k).Add(0.1)
			case 2:
				churn.DeleteLabelValues(k)
			case 3:
				still.WithLabelValues(k) // takes churn's memory, and is never written
			default:
				still.DeleteLabelValues(k)
			}
		}
	}
}

func init() {
	// An operator runs every command over and over. None may touch c_total or h.
	roles["operate"] = func(args []string) {
		ctx := context.Background()
		for {
			op := metrics.Must(operator.Open(args[0]))
			size := min(op.Usage().Size+64<<10, op.Usage().MaxSize)
			metrics.Must(0, op.RaiseSize(size))
			metrics.Must(0, testseg.AddBallast(op.Segment, int(min(size/2, 2<<20))))
			metrics.Must(0, schema.SetLimit(op.Segment, "churn_total", schema.Limit{MaxSeries: 50, HasMaxSeries: true}))
			// These three fail while another process sweeps.
			_, _ = op.Delete(ctx, operator.Selection{Families: testseg.Families(op.Segment, "churn_total", "up"), Match: testseg.EverySeries})
			_, _ = op.DeleteUnused(ctx)
			_ = op.Free(ctx)
			schema.ClearLimit(op.Segment, "churn_total")
			metrics.Must(0, op.Close())
		}
	}
}

// loadInC is the role "load". C has no native histograms, so it observes in a family of its own.
func loadInC(t *testing.T, path, ledgerPath string, lane int) *exec.Cmd {
	cmd := ctest.Command(t)
	cmd.Stdin = strings.NewReader(fmt.Sprintf("0 0 open path=%s size=%d clear=3; declare c_total counter k; "+
		"declare churn_total counter k ttl=0.2; declare still_total counter k; declare classic histogram - bounds=1,10; "+
		"declare up gauge - mode=1; set up - 1; load %s %d\n", ctest.List(path), 2<<20, ledgerPath, lane))
	return cmd
}

// Busy workers are killed, 10,000 in the long form. Each scrape must be valid, must not
// fall, and must lie between the updates that had returned and those that had begun.
func TestKillsUnderLoad(t *testing.T) {
	const lanes = 3
	path := testseg.Path(t)
	l, ledgerPath := newLedger(t)
	exp := sweeping(t, path)
	total := func(half int) (n float64) {
		for lane := range lanes {
			n += float64(l.get(2*lane + half))
		}
		return n
	}
	last := map[string]float64{}
	scrape := func(read func() pagetest.Page) pagetest.Page {
		returned := total(1)
		page := read()
		begun := total(0)
		for name, got := range map[string]float64{"c_total": page.Sum("c_total"), "the histograms' count": page.Sum("h_count") + page.Sum("classic_count")} {
			if got < returned || got > begun {
				t.Fatalf("%s = %v, with %v updates returned and %v begun", name, got, returned, begun)
			}
		}
		for _, s := range page.Samples("c_total") {
			if k := s.Labels["k"]; s.Value < last[k] {
				t.Fatalf("c_total{%s} fell from %v to %v", k, last[k], s.Value)
			}
			last[s.Labels["k"]] = s.Value
		}
		if stray, damage := page.Sum("still_total"), page.Sum("shmetrics_damaged_records_total"); stray != 0 || damage != 0 {
			t.Fatalf("%v in series that nobody writes; %v damaged records", stray, damage)
		}
		return page
	}
	const operatorLane = lanes
	var running [lanes + 1]*exec.Cmd
	kill := func(lane int) {
		if cmd := running[lane]; cmd != nil {
			_ = cmd.Process.Kill()
			if err := cmd.Wait(); !strings.Contains(fmt.Sprint(err), "killed") {
				t.Errorf("a worker ended by itself: %v", err)
			}
		}
		running[lane] = nil
	}
	killAll := func() {
		kill(operatorLane) // first, since with no worker left every family is unused
		for lane := range lanes {
			kill(lane)
		}
	}
	defer killAll()
	kills := testseg.Scale(150, 10_000)
	for i := range kills {
		lane := i % lanes
		kill(lane)
		rounds := l.get(2*lane + 1)
		running[lane] = actor("load", path, ledgerPath, strconv.Itoa(lane))
		if i%2 == 1 {
			running[lane] = loadInC(t, path, ledgerPath, lane)
		}
		running[lane].Stderr = os.Stderr
		testseg.NoError(t, running[lane].Start())
		for deadline := time.Now().Add(proctest.Timeout); l.get(2*lane+1) == rounds; time.Sleep(200 * time.Microsecond) {
			if time.Now().After(deadline) {
				t.Fatal("a new worker makes no progress")
			}
		}
		if i%5 == 4 {
			kill(operatorLane)
			running[operatorLane] = actor("operate", path)
			running[operatorLane].Stderr = os.Stderr
			testseg.NoError(t, running[operatorLane].Start())
		}
		page := scrape([]func() pagetest.Page{exp.Page, exp.Proto}[i%2])
		expect.Equal(t, page.Sum("up"), float64(min(i+1, lanes)))
	}
	killAll()
	page := scrape(exp.Page)
	t.Logf("%d kills; %.0f increments returned, %.0f counted, %.0f begun", kills, total(1), page.Sum("c_total"), total(0))
	exp.Want(0, "up")
	expect.Greater(t, page.Sum("shmetrics_segment_size_bytes"), 2<<20)
}

func init() {
	roles["visit"] = func(args []string) {
		reg := open(args[0], 1<<20)
		counters(reg, metrics.CounterOpts{Name: "c_total", Help: "Build " + args[1]}).WithLabelValues("x").Inc()
		for name, mode := range map[string]metrics.GaugeMode{"sum": metrics.LiveSum, "each": metrics.PerWorker} {
			metrics.Must(reg.NewGauge(metrics.GaugeOpts{Name: name, Mode: mode})).Set(1)
		}
	}
}

// A scrape reads each record and extension once, so its time is flat while their number is.
func TestShortLivedWorkersLeaveNothingBehind(t *testing.T) {
	path := testseg.Path(t)
	exp := sweeping(t, path)
	workers := testseg.Scale(100, 10_000)
	var first string
	for i := range workers {
		if out, err := actor("visit", path, fmt.Sprintf("%05d", i)).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		if i != 0 && i != workers-1 {
			continue
		}
		used := testseg.Sweep(t, path, 0)
		report := testseg.Check(t, path)
		now := fmt.Sprintf("%d bytes, %d records, %d extensions", used, report.Records, report.Extensions)
		first = cmp.Or(first, now)
		if now != first {
			t.Errorf("%s after one worker, %s after %d", first, now, workers)
		}
		fastest := time.Hour
		for range 200 {
			start := time.Now()
			exp.Bytes(exporter.Text)
			fastest = min(fastest, time.Since(start))
		}
		t.Logf("after %d workers: %s; a scrape takes %v", i+1, now, fastest)
	}
	exp.Want(float64(workers), "c_total", "k", "x")
	exp.Want(0, "sum")
	exp.Want(0, "shmetrics_errors_total")
}

const edgeSeries = 400

func init() {
	// All writers write series i at the same moments, 1 s + i ms apart: some just
	// before it expires, some just after, and some as it does.
	roles["edge"] = func(args []string) {
		c := counters(open(args[0], 1<<20), metrics.CounterOpts{Name: "c_total", TTL: time.Second})
		origin := time.Unix(0, metrics.Must(strconv.ParseInt(args[1], 10, 64)))
		for i := range edgeSeries {
			go func() {
				handle := c.WithLabelValues(strconv.Itoa(i))
				period := time.Second + time.Duration(i)*time.Millisecond
				for {
					handle.Inc()
					time.Sleep(period - time.Since(origin)%period)
				}
			}()
		}
		select {}
	}
}

func TestWritersAtTheEdgeOfATTLMakeNoDuplicate(t *testing.T) {
	path := testseg.Path(t)
	exp := sweeping(t, path)
	origin := strconv.FormatInt(time.Now().UnixNano(), 10)
	for range 8 {
		start(t, "edge", path, origin)
	}
	// Page fails on a duplicate, and so does the checker.
	for want, deadline := float64(testseg.Scale(400, 5000)), time.Now().Add(5*time.Minute); ; time.Sleep(10 * time.Millisecond) {
		page := exp.Page()
		testseg.Check(t, path)
		if page.Sum("shmetrics_keys_deleted_total") >= want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("only %v series have expired", page.Sum("shmetrics_keys_deleted_total"))
		}
	}
}
