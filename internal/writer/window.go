package writer

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// A window tells the writers of a summary with quantiles which step it is.
// Reading the clock would cost more than the rest of an observation.
type window struct {
	// step is the current schema.Step, or one of the two constants below.
	step atomic.Int64

	mu     sync.Mutex
	stored schema.StoredQuantiles
	timer  *time.Timer // sets stepUnknown when the step ends
}

const (
	noQuantiles = 0
	stepUnknown = 1 // no chunk has this step, so the next observation reads the clock
)

func (w *window) isInUse() bool        { return w.step.Load() != noQuantiles }
func (w *window) current() schema.Step { return schema.Step(w.step.Load()) }

// followQuantiles stores the registration's quantiles if they are the latest, and takes up those in force.
// So every worker fills the window that the page shows, whatever it has registered. The caller holds f.mu.
func (f *Family) followQuantiles(p *familyRecord) {
	if f.Type != schema.Summary {
		return
	}
	w := &f.window
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.stored.InForce
	_ = w.stored.Register(p.Segment, p.record, f.settings.Quantiles, f.stamp) // keepAlive tries again
	switch q := w.stored.InForce; {
	case q == nil:
		w.step.Store(noQuantiles)
	case q != before, q.StepAt(time.Now()) != w.current(): // the timer knows nothing of a change of the system's clock
		w.step.Store(stepUnknown)
	}
}

// keepQuantiles is followQuantiles for the duties of each second.
func (f *Family) keepQuantiles(p *familyRecord) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.followQuantiles(p)
}

// advance brings the step up to date. It returns nil if the family has no quantiles any more.
func (w *window) advance() (*schema.Quantiles, schema.Step) {
	w.mu.Lock()
	defer w.mu.Unlock()
	q := w.stored.InForce
	if q == nil {
		return nil, 0
	}
	now := time.Now()
	step := q.StepAt(now)
	if step != w.current() {
		w.step.Store(int64(step))
		if w.timer != nil {
			w.timer.Stop()
		}
		w.timer = time.AfterFunc(time.UnixMilli(int64(step)+q.StepMillis).Sub(now), func() {
			w.step.CompareAndSwap(int64(step), stepUnknown)
		})
	}
	return q, step
}
