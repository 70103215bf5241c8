package writer

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// logEvery is the least time between two log lines with one reason.
const logEvery = 10 * time.Second

var started = time.Now()

// A reporter counts refusals in the error counter, and logs a few.
type reporter struct {
	log     *slog.Logger
	errors  *Series // nil if there was no room for it
	quietTo [schema.Reasons]atomic.Int64
}

func (r *reporter) due(why schema.Reason) bool {
	until, now := r.quietTo[why].Load(), time.Since(started)
	return int64(now) >= until && r.quietTo[why].CompareAndSwap(until, int64(now+logEvery))
}

func (r *reporter) count(f *Family) {
	if r.errors != nil && r.errors.family != f {
		r.errors.Inc()
	}
}

func (r *reporter) refusal(f *Family, why schema.Reason) {
	r.count(f)
	if r.due(why) {
		r.log.Warn("Metric update refused; shmetrics_refusals_total counts them all", "metric", f.Name, "reason", why.String())
	}
}

func (r *reporter) trouble(what string, err error) {
	if r.due(schema.Accepted) {
		r.log.Warn(what, "err", err)
	}
}
