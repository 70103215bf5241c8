package push

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/exporter/internal/remotewrite"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestLabels(t *testing.T) {
	withFixture(t, func(r *fixture) {
		c := r.counters("c", "z", "job", "A")
		c.WithLabelValues("a", "own", "up").Add(1)
		c.WithLabelValues("a", "", "").Add(2)
		c.WithLabelValues("a\\", "", "").Add(3)
		c.WithLabelValues("a\",job=\"\n", "own", "").Add(4)
		c.WithLabelValues("", "", "").Add(5)
		c.WithLabelValues("", "outer", "").Add(6) // the same series as the last, once it has its job
		c.WithLabelValues(strings.Repeat("é", 200), "", "").Add(7)
		few := metrics.Must(r.reg.NewCounterVec(metrics.CounterOpts{Name: "few", MaxSeries: 1}, []string{"a"}))
		few.WithLabelValues("1").Inc()
		few.WithLabelValues("2").Add(8)
		metrics.Must(r.reg.NewGauge(metrics.GaugeOpts{Name: "each", Mode: metrics.PerWorker})).Set(9)
		metrics.Must(r.reg.NewGauge(metrics.GaugeOpts{Name: "nan"})).Set(math.Float64frombits(remotewrite.StaleBits))
		metrics.Must(r.reg.NewHistogram(metrics.HistogramOpts{Name: "h", Buckets: []float64{0, 1, 1e6}})).Observe(.5)

		rc := &receiver{}
		r.start(Options{Shards: 1, Labels: map[string]string{"job": "outer", "instance": ""}}, rc)
		rc.want("A=up __name__=c job=own z=a 1", "c job=outer z=a 2", `c job=outer z=a\ 3`, "c job=own z=a\",job=\"\n 4",
			"c job=outer 5", "c job=outer z="+strings.Repeat("é", 200)+" 7",
			"few a=1 job=outer 1", "few job=outer shmetrics_overflow=true 8", "each job=outer worker=0 9", "nan job=outer NaN",
			"h_sum job=outer 0.5", "h_count job=outer 1", "h_bucket job=outer le=0.0 0", "h_bucket job=outer le=1.0 1",
			"h_bucket job=outer le=1e+06 1", "h_bucket job=outer le=+Inf 1")
	})
}

func TestLargePageGoesInBoundedRequestsFromOneSnapshot(t *testing.T) {
	withFixture(t, func(r *fixture) {
		c := r.counters("c", "a", "b")
		want := []string(nil)
		for i := range 6000 {
			a := fmt.Sprintf("%0500d", i/7)
			b := strconv.Itoa(i % 7)
			c.WithLabelValues(a, b).Add(float64(i))
			want = append(want, fmt.Sprintf("c a=%s b=%s %d", a, b, i))
		}
		var snapshots atomic.Int32
		testseg.NoError(r, r.exp.AddGaugeFunc("snapshots", "", func() float64 { return float64(snapshots.Add(1)) }))
		slow := func(http.ResponseWriter, *http.Request, remotewrite.Kind) { time.Sleep(time.Millisecond) }
		one := &receiver{answer: slow}
		two := &receiver{answer: slow}
		r.start(Options{}, one, two)
		r.wait(time.Second)
		for _, rc := range []*receiver{one, two} {
			rc.want(append(want, "snapshots 1")...)
			if rc.largest > fullSize+1024 {
				r.Errorf("a request had %d bytes", rc.largest)
			}
		}
		for _, s := range r.pusher.targets[0].shards {
			if n := s.sent.count(); n < 1000 || n > 2000 {
				r.Errorf("shard %d has %d of 6,000 series", s.number, n)
			}
		}
	})
}

func TestHugeHistogramIsSplit(t *testing.T) {
	withFixture(t, func(r *fixture) {
		h := metrics.Must(r.reg.NewHistogramVec(metrics.HistogramOpts{Name: "h", Buckets: metrics.LinearBuckets(1, 1, 500)}, []string{"a"}))
		h.WithLabelValues(strings.Repeat("x", 8000)).Observe(1)
		rc := &receiver{}
		r.start(Options{}, rc)
		expect.Equal(r, len(rc.live()), 503)
		expect.AtMost(r, rc.largest, splitSize+9000)
	})
}

func TestEndedSeriesGetOneMarker(t *testing.T) {
	withFixture(t, func(r *fixture) {
		c := r.counters("c", "a")
		h := metrics.Must(r.reg.NewHistogramVec(metrics.HistogramOpts{Name: "h", NativeHistogramBucketFactor: 2}, []string{"a"}))
		c.WithLabelValues("stays").Inc()
		c.WithLabelValues("ends").Inc()
		c.WithLabelValues("returns").Add(5)
		h.WithLabelValues("ends").ObserveWithExemplar(3, metrics.Labels{"id": "1"})
		rc := &receiver{}
		r.start(Options{}, rc)
		rc.want("c a=stays 1", "c a=ends 1", "c a=returns 5", "h a=ends 3", "h_sum a=ends 3", "h_count a=ends 1", "h_bucket a=ends le=+Inf 1")

		c.DeleteLabelValues("ends")
		c.DeleteLabelValues("returns")
		c.WithLabelValues("returns").Add(2)
		h.Reset()
		r.wait(3 * interval)
		rc.want("c a=stays 1", "c a=returns 2")
		for key, want := range map[string]int{"c a=ends": 1, "h a=ends": 1, "h_sum a=ends": 1, "c a=returns": 0} {
			if got := rc.get("__name__=" + key).markers; got != want {
				r.Errorf("%s got %d markers, want %d", key, got, want)
			}
		}
	})
}

func TestRedefinedFamilyKeepsItsSeries(t *testing.T) {
	withFixture(t, func(r *fixture) {
		old := r.counters("x_count", "a", "b", "job")
		for i := range 50 {
			old.WithLabelValues(strconv.Itoa(i), "b", "outer").Inc()
		}
		rc := &receiver{}
		r.start(Options{Labels: map[string]string{"job": "outer", "instance": ""}}, rc)
		reloaded := testseg.Open(r, r.reg.Path(), metrics.Options{})
		s := metrics.Must(reloaded.NewSummaryVec(metrics.SummaryOpts{Name: "x"}, []string{"b", "unused", "a"}))
		for i := range 50 {
			s.WithLabelValues("b", "", strconv.Itoa(i)).Observe(1)
			s.WithLabelValues("b", "", strconv.Itoa(i)).Observe(1)
		}
		r.wait(interval)
		for i := range 50 {
			got := rc.get(fmt.Sprintf("__name__=x_count a=%d b=b job=outer", i))
			expect.Equal(r, got.samples, 2)
			expect.Equal(r, got.value, 2)
		}
	})
}

func TestOutageUnderChurnKeepsOnlyTheLastDelivery(t *testing.T) {
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusUnauthorized} {
		withFixture(t, func(r *fixture) {
			c := r.counters("c", "a")
			c.WithLabelValues("before").Inc()
			rc := &receiver{}
			r.start(Options{Shards: 1}, rc)
			rc.answerWith(refuse(status, ""))
			for i := range 20 {
				c.Reset()
				c.WithLabelValues(strconv.Itoa(i)).Inc()
				r.wait(interval)
			}
			rc.answerWith(nil)
			r.wait(interval)
			rc.want("c a=19 1")
			expect.Equal(r, rc.get("__name__=c a=before").markers, 1)
			expect.Equal(r, rc.get("__name__=c a=7").samples, 0)
		})
	}
}

func TestExemplarsAreSentOnce(t *testing.T) {
	withFixture(t, func(r *fixture) {
		c := r.counters("c").WithLabelValues()
		h := metrics.Must(r.reg.NewHistogram(metrics.HistogramOpts{Name: "h", Buckets: []float64{1, 2}, NativeHistogramBucketFactor: 2}))
		for _, v := range []float64{2, 1} {
			r.wait(time.Second)
			c.AddWithExemplar(1, metrics.Labels{"id": "1"})
			h.ObserveWithExemplar(v, metrics.Labels{"id": "2"})
		}
		rc := &receiver{answer: refuse(http.StatusBadGateway, "")}
		r.start(Options{}, rc)
		rc.answerWith(nil)
		r.wait(2 * interval)
		c.AddWithExemplar(1, metrics.Labels{"id": "3"})
		r.wait(2 * interval)
		for key, want := range map[string]int{"c": 2, "h": 2, "h_bucket le=1.0": 1, "h_bucket le=2.0": 1, "h_bucket le=+Inf": 0, "h_count": 0} {
			if got := rc.get("__name__=" + key).exemplars; got != want {
				r.Errorf("%s got %d exemplars, want %d", key, got, want)
			}
		}
	})
}

func TestMetadataIsSentEachMinute(t *testing.T) {
	withFixture(t, func(r *fixture) {
		metrics.Must(r.reg.NewSummary(metrics.SummaryOpts{Name: "s", Help: "Sizes."})).Observe(1)
		testseg.NoError(r, r.exp.AddGatherer("u", prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
			return []*dto.MetricFamily{{Name: new("u"), Type: dto.MetricType_UNTYPED.Enum(), Metric: []*dto.Metric{{Untyped: &dto.Untyped{Value: new(4.0)}}}}}, nil
		})))
		rc := &receiver{}
		r.start(Options{}, rc)
		r.wait(100 * time.Second)
		got := slices.DeleteFunc(rc.metadata, func(line string) bool { return strings.HasPrefix(line, "shmetrics_") })
		if want := []string{"s 5 Sizes.", "u 0 ", "s 5 Sizes.", "u 0 "}; !slices.Equal(got, want) {
			r.Errorf("got %q, want %q", got, want)
		}
		rc.want("s_sum 1", "s_count 1", "u 4")
	})
}

func TestRefusedNativeHistogramsCostNoClassicSample(t *testing.T) {
	for _, c := range []struct {
		status  int
		text    string
		healthy bool
	}{{500, "native histograms are disabled", true}, {500, "what is this", false}, {400, "what is this", false}} {
		withFixture(t, func(r *fixture) {
			h := metrics.Must(r.reg.NewHistogram(metrics.HistogramOpts{Name: "h", Buckets: []float64{1}, NativeHistogramBucketFactor: 2}))
			rc := &receiver{answer: func(w http.ResponseWriter, _ *http.Request, carries remotewrite.Kind) {
				if carries == remotewrite.Natives {
					http.Error(w, c.text, c.status)
				}
			}}
			r.start(Options{}, rc)
			r.wait(5 * time.Minute)
			h.Observe(3)
			r.wait(interval)
			rc.want("h_sum 3", "h_count 1", "h_bucket le=1.0 0", "h_bucket le=+Inf 1")
			if c.healthy {
				expect.Equal(r, r.pusher.Targets()[0].LastError, "")
				expect.Equal(r, strings.Count(r.log.String(), "\n"), 1)
			} else {
				expect.NotEqual(r, r.pusher.Targets()[0].LastError, "")
			}
			rc.answerWith(nil)
			r.wait(nativePause)
			if rc.get("__name__=h").value != 3 {
				r.Errorf("%+v: native histograms did not resume", c)
			}
		})
	}
}

func TestThrottledShardIsFinished(t *testing.T) {
	withFixture(t, func(r *fixture) {
		c := r.counters("c", "a")
		want := []string(nil)
		for i := range 2000 {
			c.WithLabelValues(fmt.Sprintf("%01000d", i)).Inc()
			want = append(want, fmt.Sprintf("c a=%01000d 1", i))
		}
		var requests atomic.Int32
		rc := &receiver{answer: func(w http.ResponseWriter, req *http.Request, carries remotewrite.Kind) {
			if carries == remotewrite.Floats && requests.Add(1)%2 == 0 {
				throttle("1")(w, req, carries)
			}
		}}
		r.start(Options{Shards: 1}, rc)
		r.wait(interval - time.Second)
		rc.want(want...)
		first := fmt.Sprintf("__name__=c a=%01000d", 0)
		if n := rc.get(first).samples; n != 1 {
			r.Errorf("retries sent the first series %d times", n)
		}

		c.Reset()
		r.wait(interval)
		rc.want()

		// The last push must not settle for finishing one that began before it.
		for i := range 2000 {
			c.WithLabelValues(fmt.Sprintf("%01000d", i)).Inc()
		}
		r.wait(2500 * time.Millisecond)
		expect.Contains(r, r.pusher.Targets()[0].LastError, "429")
		expect.Equal(r, rc.get(first).value, 1)
		c.WithLabelValues(fmt.Sprintf("%01000d", 0)).Inc()
		testseg.NoError(r, r.pusher.Close(r.Context()))
		expect.Equal(r, rc.get(first).value, 2)
	})
}
