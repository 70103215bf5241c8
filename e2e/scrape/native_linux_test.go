package scrape

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/e2e/harness"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

const (
	observerVariable = "SHMETRICS_TEST_OBSERVER"
	observers        = 4
	observations     = 40_000 // 1/1024, 2/1024 and so on, whose sum is exact in any order
)

func TestMain(m *testing.M) {
	if n, err := strconv.Atoi(os.Getenv(observerVariable)); err == nil {
		observe(os.Args[1], n)
		return
	}
	if n, err := strconv.Atoi(os.Getenv(summarizerVariable)); err == nil {
		summarize(os.Args[1], n)
		return
	}
	m.Run()
}

// observe is the nth observer process, which has the nth quarter of the values.
func observe(segment string, n int) {
	reg := metrics.Must(metrics.Open(segment, metrics.Options{Size: 1 << 20}))
	h := metrics.Must(reg.NewHistogram(metrics.HistogramOpts{Name: "latency_seconds", NativeHistogramBucketFactor: 1.1}))
	for i := n*observations/observers + 1; i <= (n+1)*observations/observers; i++ {
		if i == 12345 {
			h.ObserveWithExemplar(float64(i)/1024, metrics.Labels{"trace_id": "4bf92f3577b34da6"})
		} else {
			h.Observe(float64(i) / 1024)
		}
	}
}

func TestNativeHistogramOfSeveralProcesses(t *testing.T) {
	t.Parallel()
	harness.EachVersion(t, func(t *testing.T, version harness.Version) {
		start := time.Now()
		segment := testseg.Path(t)
		prometheus := harness.StartPrometheus(t, withNativeHistograms(version, startPrivileged(t, segment)))
		var processes []*proctest.Process
		for n := range observers {
			cmd := exec.Command(os.Args[0], segment)
			cmd.Env = append(os.Environ(), fmt.Sprint(observerVariable, "=", n))
			processes = append(processes, proctest.StartCmd(t, cmd))
		}
		for _, p := range processes {
			testseg.NoError(t, p.Wait())
		}

		prometheus.WaitValue("histogram_count(latency_seconds)", observations)
		prometheus.WaitValue("histogram_sum(latency_seconds)", observations*(observations+1)/2.0/1024)
		prometheus.WaitValue("histogram_fraction(0, 8, latency_seconds)", 8.0*1024/observations)
		for _, q := range []float64{0.01, 0.25, 0.5, 0.9} {
			// A bucket is 9% wide, and values are spread evenly in it.
			got := prometheus.Query(fmt.Sprintf("histogram_quantile(%v, latency_seconds)", q))
			want := q * observations / 1024
			if len(got) != 1 {
				t.Fatalf("quantile %v is [%v], want one sample", q, got)
			}
			closeEnough := math.Abs(float64(got[0].Value)/want-1) < 0.01 // false for NaN
			if !closeEnough {
				t.Errorf("quantile %v is [%v], want %v", q, got, want)
			}
		}
		if version == harness.Prometheus3 { // 2.42 takes exemplars from classic buckets only
			wantExemplar(t, prometheus, start)
		}
	})
}

func wantExemplar(t *testing.T, prometheus *harness.Prometheus, since time.Time) {
	proctest.Eventually(t, func() error {
		got, err := prometheus.API().QueryExemplars(t.Context(), "latency_seconds", since, time.Now())
		if err != nil {
			return err
		}
		if len(got) != 1 || len(got[0].Exemplars) != 1 {
			return fmt.Errorf("the exemplars are %v, want one", got)
		}
		exemplar := got[0].Exemplars[0]
		if exemplar.Value != 12345.0/1024 {
			t.Errorf("the exemplar's value is %v", exemplar.Value)
		}
		if !exemplar.Labels.Equal(model.LabelSet{"trace_id": "4bf92f3577b34da6"}) {
			t.Errorf("the exemplar's labels are %v", exemplar.Labels)
		}
		return nil
	})
}
