// Package flushqueue_test drives the flush queue and client-go's workqueue with
// the same random operations, in fake time.
package flushqueue_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/client-go/util/workqueue"
	"pgregory.net/rapid"

	"github.com/shmetrics/shmetrics/internal/base/flushqueue"
)

// Neither queue orders timers that are due at one instant. These values, and a
// nanosecond between operations, keep any two apart.
const (
	baseDelay  = 5 * time.Millisecond
	maxDelay   = 333 * time.Millisecond
	retryRate  = 7.3
	retryBurst = 3
	keyCount   = 5
)

// recordingLimiter shows the delay that AddRateLimited chose.
type recordingLimiter struct {
	workqueue.TypedRateLimiter[int]
	last time.Duration
}

func (l *recordingLimiter) When(key int) time.Duration {
	l.last = l.TypedRateLimiter.When(key)
	return l.last
}

// A queuePair is both queues, and the little that is needed to stay where they are
// meant to agree: client-go lets any add end a backoff, and the flush queue
// does not, so the oracle never sees an add that falls within one.
type queuePair struct {
	ours    *flushqueue.Queue[int]
	oracle  workqueue.TypedRateLimitingInterface[int]
	limiter *recordingLimiter

	nextLane    int // taking from lanes in the order they were filled gives one FIFO
	running     []int
	started     [keyCount]time.Time
	lastAdd     [keyCount]time.Time
	backoffEnds [keyCount]time.Time
}

func newQueuePair(lanes int) *queuePair {
	limiter := &recordingLimiter{TypedRateLimiter: workqueue.NewTypedMaxOfRateLimiter(
		workqueue.NewTypedItemExponentialFailureRateLimiter[int](baseDelay, maxDelay),
		&workqueue.TypedBucketRateLimiter[int]{Limiter: rate.NewLimiter(retryRate, retryBurst)},
	)}
	return &queuePair{
		ours: flushqueue.New[int](flushqueue.Options{
			Lanes: lanes, BaseDelay: baseDelay, MaxDelay: maxDelay, RetryRate: retryRate, RetryBurst: retryBurst,
		}),
		oracle:  workqueue.NewTypedRateLimitingQueue[int](limiter),
		limiter: limiter,
	}
}

func drawKey(t *rapid.T) int { return rapid.IntRange(0, keyCount-1).Draw(t, "key") }

func drawDelay(t *rapid.T) time.Duration {
	return time.Duration(rapid.IntRange(0, 500).Draw(t, "ms")) * time.Millisecond
}

func (p *queuePair) isBackingOff(key int) bool { return p.backoffEnds[key].After(time.Now()) }

func (p *queuePair) enqueue(t *rapid.T) {
	key := drawKey(t)
	if err := p.ours.Enqueue(key, time.Now()); err != nil {
		t.Fatal(err)
	}
	if !p.isBackingOff(key) {
		p.oracle.Add(key)
		p.lastAdd[key] = time.Now()
	}
}

func (p *queuePair) dequeue(t *rapid.T) {
	if p.oracle.Len() == 0 {
		t.Skip("empty")
	}
	want, _ := p.oracle.Get()
	task, ok := p.ours.Dequeue(p.nextLane)
	if !ok {
		t.Fatalf("the queue has stopped; client-go gave %d", want)
	}
	if task.Key != want {
		t.Fatalf("dequeued %d; client-go gave %d", task.Key, want)
	}
	// Stop starts backoffs afresh, and client-go's ShutDown does not.
	if requeues := p.oracle.NumRequeues(want); task.Requeues != requeues && !p.oracle.ShuttingDown() {
		t.Fatalf("key %d has %d requeues; client-go has %d", want, task.Requeues, requeues)
	}
	p.nextLane = (p.nextLane + 1) % p.ours.Lanes()
	p.running = append(p.running, want)
	p.started[want] = time.Now()
}

func (p *queuePair) drawRunning(t *rapid.T) int {
	if len(p.running) == 0 {
		t.Skip("nothing runs")
	}
	return rapid.SampledFrom(p.running).Draw(t, "running")
}

func (p *queuePair) done(key int) {
	p.oracle.Done(key)
	p.running = slices.DeleteFunc(p.running, func(k int) bool { return k == key })
}

func (p *queuePair) succeed(key int) {
	p.ours.Clear(key)
	p.oracle.Forget(key)
	p.done(key)
}

func (p *queuePair) fail(t *rapid.T) {
	key := p.drawRunning(t)
	if p.lastAdd[key].After(p.started[key]) {
		t.Skip("an add would end the backoff")
	}
	got := p.ours.Requeue(key, 0)
	p.oracle.AddRateLimited(key)
	p.done(key)
	if got != p.limiter.last {
		t.Fatalf("key %d is held for %v; client-go chose %v", key, got, p.limiter.last)
	}
	p.backoffEnds[key] = time.Now().Add(got)
}

func (p *queuePair) compare(t *rapid.T) {
	time.Sleep(time.Nanosecond)
	synctest.Wait()
	want := p.oracle.Len() // which leaves out the keys that are backing off
	for key := range keyCount {
		if p.isBackingOff(key) {
			want++
		}
	}
	if got := p.ours.Depth(); got != want {
		t.Fatalf("Depth = %d, want %d", got, want)
	}
}

// drain checks that both queues refuse new keys and hand out the same last ones.
func (p *queuePair) drain(t *rapid.T) {
	time.Sleep(time.Hour) // client-go drops pending retries at shutdown
	p.compare(t)
	stopped := make(chan error, 1)
	go func() { stopped <- p.ours.Stop(context.Background()) }()
	p.oracle.ShutDown()
	synctest.Wait()
	p.oracle.Add(keyCount)
	if p.ours.Enqueue(keyCount, time.Now()) == nil {
		t.Fatal("a stopped queue took a key")
	}
	for len(p.running) > 0 || p.oracle.Len() > 0 {
		if len(p.running) == 0 {
			p.dequeue(t)
		}
		p.succeed(p.running[0])
	}
	if err := <-stopped; err != nil {
		t.Fatal(err)
	}
	if task, ok := p.ours.Dequeue(0); ok {
		t.Fatalf("key %d is left over", task.Key)
	}
}

func TestAgreesWithClientGo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			p := newQueuePair(rapid.IntRange(1, 4).Draw(t, "lanes"))
			defer p.oracle.ShutDown()
			for range 10 { // Repeat alone seldom reaches the cap or empties the bucket
				t.Repeat(map[string]func(*rapid.T){
					"":        p.compare,
					"enqueue": p.enqueue,
					"dequeue": p.dequeue,
					"succeed": func(t *rapid.T) { p.succeed(p.drawRunning(t)) },
					"fail":    p.fail,
					"sleep":   func(t *rapid.T) { time.Sleep(drawDelay(t)) },
				})
			}
			p.drain(t)
		})
	})
}
