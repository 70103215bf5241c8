package push

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/exporter/internal/remotewrite"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/metrics"
)

// A receiver may store a request's valid samples and still refuse it.
func TestRefusalsCostNoMarkerAndRepeatNoExemplar(t *testing.T) {
	for status, delivered := range map[int]bool{400: true, 409: true, 422: true, 302: false, 401: false, 403: false, 404: false, 413: false} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			withFixture(t, func(r *fixture) {
				c := r.counters("c", "a")
				c.WithLabelValues("stays").AddWithExemplar(1, metrics.Labels{"id": "1"})
				c.WithLabelValues("ends").Inc()
				h := metrics.Must(r.reg.NewHistogramVec(metrics.HistogramOpts{Name: "h", NativeHistogramBucketFactor: 2}, []string{"a"}))
				h.WithLabelValues("ends").Observe(1)
				rc := &receiver{answer: refuse(status, "label too long"), storesRefused: true}
				r.start(Options{Shards: 1}, rc)

				c.DeleteLabelValues("ends")
				h.Reset()
				r.wait(3 * interval)

				rc.want("c a=stays 1")
				expect.Equal(r, rc.get("__name__=c a=ends").markers, 1)
				expect.Equal(r, rc.get("__name__=h a=ends").markers, 1)
				expect.Equal(r, rc.get("__name__=c a=stays").exemplars, 1)
				sinceSuccess := time.Since(r.pusher.Targets()[0].LastSuccess)
				deliveries := r.own("stage_seconds_count", "stage", "total", "first", "false")
				if delivered {
					expect.Equal(r, sinceSuccess, 0)
					expect.Equal(r, deliveries, 3)
				} else {
					expect.NotEqual(r, sinceSuccess, 0)
					expect.NotEqual(r, deliveries, 3)
				}
				expect.Equal(r, r.own("retries_total"), 0)
				expect.Contains(r, r.pusher.Targets()[0].LastError, "label too long")
				expect.Contains(r, r.log.String(), "label too long")
			})
		})
	}
}

func TestRequestThatWasTurnedAwayOutweighsInvalidSamples(t *testing.T) {
	withFixture(t, func(r *fixture) {
		metrics.Must(r.reg.NewHistogram(metrics.HistogramOpts{Name: "h", NativeHistogramBucketFactor: 2})).Observe(1)
		rc := &receiver{answer: func(w http.ResponseWriter, _ *http.Request, carries remotewrite.Kind) {
			if carries == remotewrite.Natives {
				w.WriteHeader(http.StatusRequestEntityTooLarge)
			} else {
				w.WriteHeader(http.StatusBadRequest)
			}
		}}

		r.start(Options{Shards: 1}, rc)

		expect.Equal(r, r.pusher.Targets()[0].LastSuccess, time.Time{})
		expect.Contains(r, r.pusher.Targets()[0].LastError, "413")
	})
}
