package scrape

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/e2e/harness"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

const summarizerVariable = "SHMETRICS_TEST_SUMMARIZER"

var objectives = map[float64]float64{0.01: 0.001, 0.5: 0.05, 0.9: 0.01, 0.99: 0.001}

// valuesOf returns the nth process's observations. Each is ten times as slow as the last, and has a third of its traffic.
func valuesOf(n int) []float64 {
	r := rand.New(rand.NewPCG(1, uint64(n)))
	values := make([]float64, 27_000/int(math.Pow(3, float64(n))))
	for i := range values {
		values[i] = math.Pow10(n-3) * math.Exp(r.NormFloat64())
	}
	return values
}

// summarize is the nth process. It waits to be killed.
func summarize(segment string, n int) {
	reg := metrics.Must(metrics.Open(segment, metrics.Options{Size: 1 << 20}))
	s := metrics.Must(reg.NewSummary(metrics.SummaryOpts{Name: "latency_seconds", Objectives: objectives}))
	for _, value := range valuesOf(n) {
		s.Observe(value)
	}
	fmt.Println("observed")
	time.Sleep(proctest.Timeout)
}

func TestQuantilesOfSeveralKilledProcesses(t *testing.T) {
	t.Parallel()
	segment := testseg.Path(t)
	var all []float64
	for n := range 4 {
		cmd := exec.Command(os.Args[0], segment)
		cmd.Env = append(os.Environ(), summarizerVariable+"="+strconv.Itoa(n))
		p := proctest.StartCmd(t, cmd)
		p.WaitLog("observed")
		p.Signal(os.Kill)
		expect.Error(t, p.Wait())
		all = append(all, valuesOf(n)...)
	}
	slices.Sort(all)
	harness.EachVersion(t, func(t *testing.T, version harness.Version) {
		// Two exporters, which both start after the last worker's death.
		prometheus := harness.StartPrometheus(t, harness.Config{Version: version, Targets: []string{startPrivileged(t, segment), startPrivileged(t, segment)}})
		prometheus.WaitValue("sum(latency_seconds_count)", float64(2*len(all)))
		for rank := range objectives {
			exact := all[int(math.Ceil(rank*float64(len(all))))-1]
			got := prometheus.Query(fmt.Sprintf(`latency_seconds{quantile="%v"}`, rank))
			if len(got) != 2 {
				t.Fatalf("quantile %v is [%v], want two samples", rank, got)
			}
			expect.Equal(t, got[0].Value, got[1].Value)
			if !(math.Abs(float64(got[0].Value)/exact-1) <= 0.032) {
				t.Errorf("quantile %v is %v, and exactly %v", rank, got[0].Value, exact)
			}
		}
	})
}
