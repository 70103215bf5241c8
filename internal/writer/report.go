package writer

import (
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/shmetrics/shmetrics/internal/base/shellword"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// logEvery is the least time between two log lines of one kind.
const logEvery = 10 * time.Second

// A reporter counts refusals in the error counter, and logs a few.
type reporter struct {
	log    *slog.Logger
	errors *Series // nil if there was no room for it

	refusalLimits [schema.Reasons]rate.Sometimes
	warningLimit  rate.Sometimes
}

func newReporter(log *slog.Logger) *reporter {
	r := &reporter{log: log, warningLimit: rate.Sometimes{Interval: logEvery}}
	for why := range r.refusalLimits {
		r.refusalLimits[why].Interval = logEvery
	}
	return r
}

// due reports whether it is time for another line. The caller logs outside the
// limit's lock, so that a slow log holds up no other goroutine.
func due(limit *rate.Sometimes) (yes bool) {
	limit.Do(func() { yes = true })
	return yes
}

// count adds one to the error counter, unless f is that counter's own family.
func (r *reporter) count(f *Family) {
	if r.errors != nil && r.errors.family != f {
		r.errors.Inc()
	}
}

func (r *reporter) refusal(f *Family, why schema.Reason) {
	r.count(f)
	if due(&r.refusalLimits[why]) {
		r.log.Warn("Metric update refused; shmetrics_refusals_total counts them all", "metric", f.Name, "reason", why.String())
	}
}

// warn logs a failure of the background work.
func (r *reporter) warn(what string, err error) {
	if due(&r.warningLimit) {
		r.log.Warn(what, "err", err)
	}
}

// size logs the ways in which a segment is not as large as was asked, each with its remedy.
func (r *reporter) size(seg *shm.Segment, asked shm.Options) {
	has := seg.Capacity()
	if asked.Size == 0 && asked.MaxSize == 0 && has.Created {
		asked.Size = shm.DefaultSize
	}
	log := r.log.With("path", seg.Path(), "asked_bytes", asked.Size, "size_bytes", has.Size)
	resize := fmt.Sprintf("stop the workers and run: privileged resize --segment %s %d", shellword.Quote(seg.Path()), asked.Size)
	switch {
	case has.Size < asked.Size && has.Created:
		log.Warn("The metrics segment is smaller than its Size, since its file system is",
			"remedy", "make the file system larger, then "+resize)
	case has.Size < asked.Size:
		log.Warn("The metrics segment is smaller than its Size, and cannot grow past the MaxSize that it was created with",
			"remedy", resize)
	case has.Obtainable < has.Size:
		log.Warn("The metrics segment's file system will be full before the segment is",
			"obtainable_bytes", has.Obtainable, "remedy", "free some memory in the file system, or make that larger")
	case asked.Size != 0 && has.Size >= asked.Size+shm.MinSize:
		log.Info("The metrics segment is larger than its Size, and does not shrink while it is in use", "remedy", resize)
	}
}
