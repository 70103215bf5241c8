package push

import (
	"time"

	"github.com/shmetrics/shmetrics/exporter/internal/remotewrite"
)

// maxResume is how long a push may be taken up again. It bounds what a receiver
// that takes only a little at a time can make a shard remember.
const maxResume = 5 * time.Minute

// progress is what the receiver took of a push before a request failed. The
// retry leaves those series out; otherwise a receiver that throttles would get
// the start of a large shard again and again, and never its end.
type progress struct {
	began  time.Time
	sent   sentSeries
	marked []seriesID // the series whose stale markers arrived
}

// resume takes up the shard's unfinished push, if it has one.
func (p *pass) resume() {
	from := p.shard.unfinished
	p.shard.unfinished = nil
	if from == nil || time.Since(from.began) > maxResume {
		return
	}
	p.progress = *from
	p.accepted = true
	p.resumed = true
	p.seen.addAll(&from.sent)
	for _, id := range from.marked {
		p.seen.add(id)
	}
}

// suspend leaves the retry what it needs. Native histograms are sent again.
func (p *pass) suspend() {
	if p.accepted {
		p.shard.unfinished = &progress{p.began, sentSeries{p.sent.only(remotewrite.Floats), p.sent.exemplars}, p.marked}
	}
}
