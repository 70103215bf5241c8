package flushqueue

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// inFakeTime runs a test in fake time, where sleeping is exact and free.
func inFakeTime(t *testing.T, opts Options, test func(*testing.T, *Queue[string])) {
	synctest.Test(t, func(t *testing.T) { test(t, New[string](opts)) })
}

func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s = %v, want %v", what, got, want)
	}
}

func enqueue(t *testing.T, q *Queue[string], keys ...string) {
	t.Helper()
	for _, key := range keys {
		equal(t, "Enqueue", q.Enqueue(key, q.opts.Clock.Now()), nil)
	}
}

func take(t *testing.T, q *Queue[string], lane int, want string) Task[string] {
	t.Helper()
	task, _ := q.Dequeue(lane)
	equal(t, "dequeued key", task.Key, want)
	return task
}

func keysInLanes(q *Queue[string]) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.count[waiting]
}

func consume(q *Queue[string], process func(Task[string])) *sync.WaitGroup {
	var consumers sync.WaitGroup
	for lane := range q.Lanes() {
		consumers.Go(func() {
			for task, ok := q.Dequeue(lane); ok; task, ok = q.Dequeue(lane) {
				process(task)
			}
		})
	}
	return &consumers
}

func stopWithin(q *Queue[string], d time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	return q.Stop(ctx)
}

func TestWaitingKeyIsNotAddedAgain(t *testing.T) {
	q := New[string](Options{Lanes: 4})
	enqueue(t, q, slices.Repeat([]string{"a"}, 100)...)
	enqueue(t, q, "b")
	equal(t, "keys in lanes", keysInLanes(q), 2)
	equal(t, "Depth", q.Depth(), 2)
}

func TestDirtyKeyIsQueuedOnceWhenDone(t *testing.T) {
	inFakeTime(t, Options{}, func(t *testing.T, q *Queue[string]) {
		enqueue(t, q, "a")
		take(t, q, 0, "a")
		enqueue(t, q, "a", "a", "a")
		equal(t, "keys in lanes while running", keysInLanes(q), 0)
		q.Clear("a")
		q.Clear("a") // not running, so without effect
		equal(t, "keys in lanes when done", keysInLanes(q), 1)
		take(t, q, 0, "a")
		q.Clear("a")
		equal(t, "keys remembered", len(q.entries), 0)
	})
}

func TestLanesFillRoundRobinUpToTheirBound(t *testing.T) {
	inFakeTime(t, Options{Lanes: 2, LaneSize: 2}, func(t *testing.T, q *Queue[string]) {
		enqueue(t, q, "a", "b", "c", "d", "a")
		equal(t, "a fifth key", q.Enqueue("e", time.Now()), ErrFull)
		take(t, q, 1, "b")
		q.Requeue("b", 0)
		equal(t, "taking the place of a retry", q.Enqueue("e", time.Now()), ErrFull)
		sleep(time.Second)
		take(t, q, 1, "d")
		take(t, q, 1, "b") // lane 0 was next, but full
		take(t, q, 0, "a")
		take(t, q, 0, "c")
		q.Clear("c")
		enqueue(t, q, "e")
	})
}

func TestFourKeysRunAtOnce(t *testing.T) {
	inFakeTime(t, Options{Lanes: 4}, func(t *testing.T, q *Queue[string]) {
		start := time.Now()
		consume(q, func(task Task[string]) {
			time.Sleep(time.Second)
			q.Clear(task.Key)
		})
		enqueue(t, q, "a", "b", "c", "d")
		equal(t, "Stop", stopWithin(q, time.Hour), nil)
		equal(t, "time taken", time.Since(start), time.Second)
	})
}

func TestNoKeyRunsTwiceAtOnceAndNoTriggerIsLost(t *testing.T) {
	inFakeTime(t, Options{Lanes: 4}, func(t *testing.T, q *Queue[string]) {
		type state struct{ busy, written, flushed atomic.Int64 }
		states := map[string]*state{"a": {}, "b": {}, "c": {}, "d": {}, "e": {}}
		consumers := consume(q, func(task Task[string]) {
			s := states[task.Key]
			if s.busy.Add(1) != 1 {
				t.Errorf("two consumers have key %s", task.Key)
			}
			seen := s.written.Load()
			time.Sleep(rand.N(5 * time.Millisecond))
			s.busy.Add(-1)
			if rand.N(5) == 0 {
				q.Requeue(task.Key, 0)
				return
			}
			s.flushed.Store(seen)
			q.Clear(task.Key)
		})
		for range 5000 {
			key := string('a' + rand.N[rune](5))
			states[key].written.Add(1)
			enqueue(t, q, key)
			time.Sleep(rand.N(time.Millisecond))
		}
		equal(t, "Stop", stopWithin(q, time.Hour), nil)
		consumers.Wait()
		for key, s := range states {
			equal(t, "flushed of "+key, s.flushed.Load(), s.written.Load())
		}
	})
}

func TestBackoffDoublesToItsCapAndIsForgotten(t *testing.T) {
	inFakeTime(t, Options{}, func(t *testing.T, q *Queue[string]) {
		enqueue(t, q, "a")
		take(t, q, 0, "a")
		for n, ms := range []time.Duration{5, 10, 20, 40, 80, 160, 320, 640, 1280, 2560, 5120, 10240, 20480, 30000, 30000} {
			failed := time.Now()
			equal(t, "delay", q.Requeue("a", 0), ms*time.Millisecond)
			task := take(t, q, 0, "a")
			equal(t, "time held", time.Since(failed), ms*time.Millisecond)
			equal(t, "Task.Requeues", task.Requeues, n+1)
		}
		enqueue(t, q, "a")
		q.Clear("a")
		equal(t, "Requeues after success", take(t, q, 0, "a").Requeues, 0)
	})
}

func TestBackoffNeverOverflows(t *testing.T) {
	for _, n := range []int{42, 63, 64, 65, math.MaxInt} {
		equal(t, "backoff", backoff(n, 5*time.Millisecond, math.MaxInt64), math.MaxInt64)
	}
}

func TestTokenBucketSpreadsRetriesOfAllKeys(t *testing.T) {
	inFakeTime(t, Options{RetryRate: 1, RetryBurst: 1}, func(t *testing.T, q *Queue[string]) {
		for i, want := range []time.Duration{5 * time.Millisecond, time.Second, 2 * time.Second} {
			key := string(rune('a' + i))
			enqueue(t, q, key)
			take(t, q, 0, key)
			equal(t, "delay of "+key, q.Requeue(key, 0), want)
		}
	})
}

func TestTriggersDoNotCutRetryAfterShort(t *testing.T) {
	inFakeTime(t, Options{}, func(t *testing.T, q *Queue[string]) {
		enqueue(t, q, "a")
		take(t, q, 0, "a")
		enqueue(t, q, "a")
		equal(t, "delay", q.Requeue("a", time.Minute), time.Minute)
		for range 60 {
			enqueue(t, q, "a")
			equal(t, "keys in lanes", keysInLanes(q), 0)
			equal(t, "Depth", q.Depth(), 1)
			sleep(time.Second)
		}
		equal(t, "keys in lanes after a minute", keysInLanes(q), 1)
	})
}

func TestTaskTracesTheOldestUnansweredTrigger(t *testing.T) {
	inFakeTime(t, Options{}, func(t *testing.T, q *Queue[string]) {
		start := time.Now()
		next := func() (seconds [4]float64) {
			task := take(t, q, 0, "a")
			for i, at := range []time.Time{task.FirstTriggered, task.LastTriggered, task.Queued, task.Started} {
				seconds[i] = at.Sub(start).Seconds()
			}
			return seconds
		}
		sleep(time.Second)
		equal(t, "Enqueue", q.Enqueue("a", start), nil)
		sleep(time.Second)
		enqueue(t, q, "a")
		sleep(time.Second)
		equal(t, "first turn", next(), [4]float64{0, 2, 1, 3})

		q.Requeue("a", time.Second)
		equal(t, "after Requeue", next(), [4]float64{0, 2, 4, 4})

		q.Abandon("a")
		sleep(time.Second)
		equal(t, "Depth after Abandon", q.Depth(), 0)
		enqueue(t, q, "a")
		equal(t, "after Abandon", next(), [4]float64{0, 5, 5, 5})

		sleep(time.Second)
		enqueue(t, q, "a")
		sleep(time.Second)
		q.Clear("a")
		equal(t, "after Clear", next(), [4]float64{6, 6, 7, 7})
	})
}

// lateClock's timers have always fired already, and wait to be run by the test.
type lateClock struct {
	fired []func()
}

func (*lateClock) Now() time.Time { return time.Unix(1, 0) }

func (c *lateClock) AfterFunc(_ time.Duration, f func()) func() bool {
	c.fired = append(c.fired, f)
	return func() bool { return false }
}

func TestTimerThatFiredBeforeItWasReplacedDoesNothing(t *testing.T) {
	clock := new(lateClock)
	q := New[string](Options{Clock: clock})
	enqueue(t, q, "a")
	take(t, q, 0, "a")
	q.Requeue("a", time.Minute)
	q.beginDrain() // replaces the retry's timer
	equal(t, "timers", len(clock.fired), 2)
	clock.fired[0]()
	equal(t, "keys in lanes after the replaced timer", keysInLanes(q), 0)
	clock.fired[1]()
	equal(t, "Started", take(t, q, 0, "a").Started, clock.Now())
}

func TestStopCutsBackoffShortButHonoursRetryAfter(t *testing.T) {
	inFakeTime(t, Options{BaseDelay: time.Hour, MaxDelay: time.Hour}, func(t *testing.T, q *Queue[string]) {
		start := time.Now()
		enqueue(t, q, "down", "throttled")
		q.Requeue(take(t, q, 0, "down").Key, 0)
		q.Requeue(take(t, q, 0, "throttled").Key, time.Second)
		started := map[string]time.Duration{}
		consumers := consume(q, func(task Task[string]) {
			started[task.Key] = task.Started.Sub(start)
			q.Clear(task.Key)
		})
		equal(t, "Stop", stopWithin(q, time.Minute), nil)
		consumers.Wait()
		equal(t, "keys processed", len(started), 2)
		equal(t, "start of down", started["down"], 0)
		equal(t, "start of throttled", started["throttled"], time.Second)
		equal(t, "Enqueue", q.Enqueue("a", time.Now()), ErrStopped)
		equal(t, "second Stop", stopWithin(q, 0), nil)
	})
}

func TestStopGivesUpAtItsDeadline(t *testing.T) {
	inFakeTime(t, Options{Lanes: 2}, func(t *testing.T, q *Queue[string]) {
		start := time.Now()
		consumers := consume(q, func(task Task[string]) {
			if task.Key == "hangs" {
				time.Sleep(time.Hour)
			}
			q.Requeue(task.Key, 0)
		})
		enqueue(t, q, "hangs", "fails")
		err := stopWithin(q, time.Second)
		equal(t, "is a deadline error", errors.Is(err, context.DeadlineExceeded), true)
		equal(t, "error", err.Error(), "flush queue stopped with 2 keys unfinished: context deadline exceeded")
		equal(t, "time taken", time.Since(start), time.Second)
		consumers.Wait()
	})
}
