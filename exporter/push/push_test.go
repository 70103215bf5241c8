package push

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/exporter/internal/remotewrite"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// once answers the first request alone.
func once(answer func(http.ResponseWriter, *http.Request, remotewrite.Kind)) func(http.ResponseWriter, *http.Request, remotewrite.Kind) {
	var done atomic.Bool
	return func(w http.ResponseWriter, r *http.Request, c remotewrite.Kind) {
		if !done.Swap(true) {
			answer(w, r, c)
		}
	}
}

func throttle(retryAfter string) func(http.ResponseWriter, *http.Request, remotewrite.Kind) {
	return func(w http.ResponseWriter, _ *http.Request, _ remotewrite.Kind) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(http.StatusTooManyRequests)
	}
}

func TestWhenAFailedPushIsRepeated(t *testing.T) {
	for name, c := range map[string]struct {
		answer            func(http.ResponseWriter, *http.Request, remotewrite.Kind)
		after             time.Duration
		retries, rejected float64
		reason            string
	}{
		"5xx":        {refuse(503, "starting"), 5 * time.Millisecond, 1, 0, "503 Service Unavailable: starting"},
		"seconds":    {throttle("40"), 40 * time.Second, 1, 0, "429 Too Many Requests"},
		"date":       {throttle("Tue, 01 Jan 2030 00:00:07 GMT"), 7 * time.Second, 1, 0, "429 Too Many Requests"},
		"years":      {throttle("99999999999999"), maxRetryAfter, 1, 0, "429 Too Many Requests"},
		"bad header": {throttle("-1"), 5 * time.Millisecond, 1, 0, "429 Too Many Requests"},
		"hang":       {hang, 30*time.Second + 5*time.Millisecond, 1, 0, "no answer within 30s"},
		"4xx":        {refuse(403, "bad\n\x1b[2Jlabel"), interval, 0, 1, "403 Forbidden: bad [2Jlabel"},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(r *fixture) {
				counter := r.counters("c").WithLabelValues()
				rc := &receiver{answer: once(c.answer)}
				r.start(Options{Shards: 1}, rc)
				r.wait(c.after - time.Millisecond)
				rc.want()
				status := r.pusher.Targets()[0]
				expect.Equal(r, status.LastError, c.reason)
				expect.Equal(r, status.LastSuccess.UTC(), time.Time{})
				expect.Equal(r, r.own("queue_depth"), c.retries)
				counter.Inc()
				r.wait(time.Millisecond)
				rc.want("c 1")
				expect.Equal(r, r.pusher.Targets()[0].LastError, "")
				expect.Equal(r, r.own("last_success_timestamp_seconds"), unixSeconds(time.Now()))
				expect.Equal(r, r.own("retries_total"), c.retries)
				expect.Equal(r, r.own("rejected_requests_total"), c.rejected)
				expect.Contains(r, r.log.String(), c.reason)
			})
		})
	}
}

func TestDeadTargetDelaysNoOtherAndCloseMakesALastPush(t *testing.T) {
	withFixture(t, func(r *fixture) {
		counter := r.counters("c").WithLabelValues()
		dead := &receiver{answer: hang}
		live := &receiver{}
		r.start(Options{}, dead, live)
		counter.Inc()
		r.wait(interval)
		live.want("c 1")
		r.exp.Want(1, "c")

		counter.Inc()
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		began := time.Now()
		err := r.pusher.Close(ctx)
		expect.Equal(r, fmt.Sprint(err), "last push to http://127.0.0.1/0: context deadline exceeded")
		expect.Equal(r, time.Since(began), time.Second)
		live.want("c 2")
	})
}

func TestHowLongCloseWaitsForAFailingTarget(t *testing.T) {
	for _, c := range []struct {
		name          string
		before, after func(http.ResponseWriter, *http.Request, remotewrite.Kind)
		want          time.Duration
		delivered     bool
	}{
		{"dead", refuse(503, ""), refuse(503, ""), failingTargetGrace, false},
		{"hung", hang, hang, failingTargetGrace, false},
		{"just back", refuse(503, ""), nil, 0, true},
		{"just died", nil, refuse(503, ""), 30 * time.Second, false},
		{"just throttled", nil, once(throttle("20")), 20 * time.Second, true},
	} {
		withFixture(t, func(r *fixture) {
			r.Log(c.name)
			counter := r.counters("c").WithLabelValues()
			rc := &receiver{answer: c.before}
			r.start(Options{}, rc)
			r.wait(50 * time.Second)
			rc.answerWith(c.after)
			counter.Inc()
			began := time.Now()
			err := r.pusher.Close(context.Background())
			took := time.Since(began).Truncate(time.Second)
			expect.Equal(r, took, c.want)
			if c.delivered {
				expect.Equal(r, rc.get("__name__=c").value, 1)
				expect.NoError(r, err)
			} else {
				expect.NotEqual(r, rc.get("__name__=c").value, 1)
				expect.Error(r, err)
			}
		})
	}
}

func TestOnePusherForEachExporter(t *testing.T) {
	withFixture(t, func(r *fixture) {
		r.start(Options{}, &receiver{})
		_, err := newPusher(r.exp.Exporter, []Target{{URL: "http://127.0.0.1/1"}}, Options{})
		expect.Contains(r, fmt.Sprint(err), "has a pusher already")
	})
}

func TestCloseWithAnEndedContextSendsNothing(t *testing.T) {
	withFixture(t, func(r *fixture) {
		rc := &receiver{}
		r.start(Options{}, rc)
		before := rc.requests
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		testseg.NoError(r, r.pusher.Close(ctx))
		expect.Equal(r, rc.requests, before)
	})
}

// The clock stands still here, and the receiver fails the test on a timestamp that does not rise.
func TestRestartWithinOneMillisecond(t *testing.T) {
	withFixture(t, func(r *fixture) {
		r.counters("c").WithLabelValues().Inc()
		rc := &receiver{}
		r.start(Options{}, rc)
		testseg.NoError(r, r.pusher.Close(context.Background()))
		last := rc.get("__name__=c")
		r.exp = testseg.Export(r, r.reg.Path())
		r.start(Options{}, rc)
		expect.Equal(r, last.samples, 2)
		expect.Greater(r, rc.get("__name__=c").at, last.at)
	})
}

func TestClockSteps(t *testing.T) {
	const hour = 3600_000
	var c clock
	for i, push := range []struct {
		now, want int64
		refused   bool
	}{
		{now: 5 * hour, want: 5 * hour},
		{now: 5 * hour, want: 5*hour + 1},
		{now: 4 * hour, want: 5*hour + 2},
		{now: 6 * hour, want: 6 * hour},
		{now: 900 * hour, want: 900 * hour, refused: true},
		{now: 7 * hour, want: 7 * hour, refused: true},
		{now: 7 * hour, want: 7*hour + 1}, // a refused request may have been stored in part
	} {
		c.begin(time.UnixMilli(push.now))
		if got := c.stamp(time.UnixMilli(push.now)); got != push.want {
			t.Errorf("push %d has the timestamp %d, want %d", i, got, push.want)
		}
		if !push.refused {
			c.mayBeStored()
		}
	}
}

func TestDelayShowsInItsStageAlone(t *testing.T) {
	const delay = time.Second
	for stage, inject := range map[string]func(*fixture, *receiver){
		"prepare": func(_ *fixture, rc *receiver) { rc.answerWith(once(throttle("1"))) },
		"encode": func(r *fixture, _ *receiver) {
			var done atomic.Bool
			testseg.NoError(r, r.exp.AddGaugeFunc("slow", "", func() float64 {
				if !done.Swap(true) {
					time.Sleep(delay)
				}
				return 0
			}))
		},
		"client_io": func(_ *fixture, rc *receiver) {
			rc.answerWith(once(func(http.ResponseWriter, *http.Request, remotewrite.Kind) { time.Sleep(delay) }))
		},
	} {
		withFixture(t, func(r *fixture) {
			rc := &receiver{}
			r.start(Options{Shards: 1}, rc)
			inject(r, rc)
			r.wait(interval + delay)
			r.wantStages("false", map[string]time.Duration{stage: delay, "total": delay})
			r.wantStages("true", nil)
		})
	}
}

func TestLateConsumerShowsAsQueue(t *testing.T) {
	withFixture(t, func(r *fixture) {
		r.beforeStart = func() {
			r.pusher.trigger()
			time.Sleep(time.Second)
		}
		r.start(Options{Shards: 1}, &receiver{})
		r.wantStages("true", map[string]time.Duration{"queue": time.Second, "total": time.Second})
	})
}

func (r *fixture) wantStages(first string, want map[string]time.Duration) {
	r.Helper()
	for _, s := range (&trace{}).stages() {
		if got := r.own("stage_seconds_sum", "stage", s.name, "first", first); got != want[s.name].Seconds() {
			r.Errorf("with %v, stage %s took %v s", want, s.name, got)
		}
	}
}

func TestTotalCountsFromTheOldestUndeliveredTrigger(t *testing.T) {
	withFixture(t, func(r *fixture) {
		rc := &receiver{answer: refuse(http.StatusForbidden, "")}
		r.start(Options{Shards: 1}, rc)
		for _, first := range []string{"true", "false"} {
			rc.answerWith(refuse(http.StatusForbidden, ""))
			r.wait(2 * interval)
			rc.answerWith(nil)
			r.wait(interval)
			if n := r.own("stage_seconds_count", "stage", "total", "first", first); n != 1 {
				r.Errorf("%v totals with first=%s", n, first)
			}
		}
		r.wantStages("true", map[string]time.Duration{"total": 3 * interval})
		r.wantStages("false", map[string]time.Duration{"total": 2 * interval})
		if want := `msg="A push was slow" target=http://127.0.0.1/0 shard=0 first=true retries=0 prepare=0s queue=0s encode=0s client_io=0s total=45s`; !strings.Contains(r.log.String(), want) {
			r.Errorf("the log lacks %s:\n%s", want, &r.log)
		}
	})
}

func TestOutageDoesNotFloodTheLog(t *testing.T) {
	withFixture(t, func(r *fixture) {
		r.start(Options{}, &receiver{answer: refuse(http.StatusBadGateway, "")})
		r.wait(time.Minute)
		expect.AtMost(r, strings.Count(r.log.String(), "\n"), 10)
		expect.Contains(r, r.log.String(), "lines_left_out=")
	})
}

func TestDefaultLabels(t *testing.T) {
	host, err := os.Hostname()
	testseg.NoError(t, err)
	opts, err := Options{}.withDefaults()
	testseg.NoError(t, err)
	expect.Equal(t, len(opts.Labels), 2)
	expect.Equal(t, opts.Labels["job"], "shmetrics")
	expect.Equal(t, opts.Labels["instance"], host)
}

func TestBadOptions(t *testing.T) {
	_, exp := testseg.New(t)
	for want, opts := range map[string]Options{
		"1ms, not -1ns": {Timeout: -1},
		"1ms, not 15ns": {Interval: 15},
		"from 1 to 64":  {Shards: 65},
		`"__name__" is`: {Labels: map[string]string{"__name__": "x"}},
		`"a.b" is`:      {Labels: map[string]string{"a.b": "x"}},
		"not UTF-8":     {Labels: map[string]string{"a": "\xff"}},
		"no target":     {},
	} {
		_, err := Start(exp.Exporter, nil, opts)
		expect.Contains(t, fmt.Sprint(err), want)
	}
}
