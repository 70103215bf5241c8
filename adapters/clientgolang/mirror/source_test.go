package mirror_test

import (
	"log/slog"
	"math"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/mirror"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func counted(n float64) (*prometheus.Registry, prometheus.Counter) {
	local := prometheus.NewRegistry()
	c := promauto.With(local).NewCounter(prometheus.CounterOpts{Name: "c_total"})
	c.Add(n)
	return local, c
}

func TestASecondMirrorOfAGathererAddsNothingAgain(t *testing.T) {
	for name, gatherers := range map[string]func(*prometheus.Registry) (first, second prometheus.Gatherer){
		"registry": func(r *prometheus.Registry) (_, _ prometheus.Gatherer) { return r, r },
		"list": func(r *prometheus.Registry) (_, _ prometheus.Gatherer) {
			return r, prometheus.Gatherers{prometheus.NewRegistry(), r}
		},
		"function": func(r *prometheus.Registry) (_, _ prometheus.Gatherer) {
			fn := prometheus.GathererFunc(r.Gather)
			return fn, fn
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := testseg.Path(t)
			local, c := counted(50)
			first, second := gatherers(local)
			a, _ := start(t, path, first, mirror.Options{})
			b, _ := start(t, path, second, mirror.Options{})
			for _, m := range []*mirror.Mirror{a, b} {
				c.Inc()
				testseg.NoError(t, m.Flush())
			}
			testseg.NoError(t, a.Close())
			testseg.Export(t, path).Want(52, "c_total")
		})
	}
}

func TestAMirrorGoesOnWhereAClosedOneEnded(t *testing.T) {
	path := testseg.Path(t)
	local, c := counted(50)
	closed, reg := start(t, path, local, mirror.Options{})
	testseg.NoError(t, reg.Close())
	c.Add(2)
	testseg.NoError(t, closed.Flush())
	start(t, path, local, mirror.Options{})
	testseg.Export(t, path).Want(52, "c_total")
}

func TestEachSegmentGetsAGatherersWholeCount(t *testing.T) {
	local, _ := counted(50)
	for range 2 {
		_, reg := start(t, testseg.Path(t), local, mirror.Options{})
		testseg.Export(t, reg.Path()).Want(50, "c_total")
	}
}

func TestTwoFunctionsAreTwoGatherers(t *testing.T) {
	path := testseg.Path(t)
	for range 2 {
		testseg.NoError(t, scripted(t, path, mirror.Options{})("# TYPE c counter\nc 5"))
	}
	testseg.Export(t, path).Want(10, "c")
}

func TestNoCountOrSumIsInvented(t *testing.T) {
	path := testseg.Path(t)
	err := scripted(t, path, mirror.Options{})(`# TYPE s summary
s{quantile="0.5"} 3
# TYPE countless histogram
countless_bucket{le="1"} 0
# TYPE h histogram
h_bucket{le="1"} 2
h_bucket{le="+Inf"} 5`)
	wantErrorWith(t, err, "it has no count")
	exp := testseg.Export(t, path)
	exp.WantCount(0, "s_count")
	exp.WantCount(0, "countless_count")
	exp.Want(5, "h_count")
	if sum := exp.Page().Sum("h_sum"); !math.IsNaN(sum) {
		t.Errorf("the sum is %v, want NaN", sum)
	}
}

func TestAnErrorSpellsASeriesAsThePageDoes(t *testing.T) {
	flush := scripted(t, testseg.Path(t), mirror.Options{})

	err := flush("# TYPE jobs_total counter\n" + `jobs_total{queue="mail"} -1`)

	wantErrorWith(t, err, `the series jobs_total{queue="mail"} is left out`)
}

func TestWhatIsLeftOutIsLoggedOnceByName(t *testing.T) {
	family := func(name string, kind dto.MetricType, m *dto.Metric) *dto.MetricFamily {
		return &dto.MetricFamily{Name: &name, Type: &kind, Metric: []*dto.Metric{m}}
	}
	quantiles := []*dto.Quantile{{Quantile: new(50.0), Value: new(1.0)}}
	leftOut := []*dto.MetricFamily{
		family("negative", dto.MetricType_COUNTER, &dto.Metric{Counter: &dto.Counter{Value: new(-1.0)}}),
		family("valueless", dto.MetricType_GAUGE, &dto.Metric{}),
		family("spread", dto.MetricType_GAUGE_HISTOGRAM, &dto.Metric{Histogram: &dto.Histogram{}}),
		family("countless", dto.MetricType_SUMMARY, &dto.Metric{Summary: &dto.Summary{}}),
		family("ranked", dto.MetricType_SUMMARY, &dto.Metric{Summary: &dto.Summary{SampleCount: new(uint64(1)), Quantile: quantiles}}),
		family("process_network_receive_bytes_total", dto.MetricType_COUNTER, &dto.Metric{Counter: &dto.Counter{Value: new(1.0)}}),
	}
	var gathered []*dto.MetricFamily
	var log strings.Builder
	reg, _ := testseg.New(t)
	m := metrics.Must(mirror.Start(reg, prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return gathered, nil }),
		mirror.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}))
	for n := range leftOut {
		gathered = leftOut[:n+1]
		wantErrorWith(t, m.Flush(), "negative")
	}
	testseg.NoError(t, reg.Close())
	for _, f := range leftOut {
		expect.Equal(t, strings.Count(log.String(), "metric="+f.GetName()), 1)
	}
	expect.Equal(t, strings.Count(log.String(), "\n"), len(leftOut))
}
