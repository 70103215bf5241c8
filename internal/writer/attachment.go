package writer

import (
	"errors"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/keyindex"
	"github.com/shmetrics/shmetrics/shm"
)

// An attachment is the segment in use. A worker gets a new one when the file is replaced.
type attachment struct {
	*shm.Segment
	marks   schema.Marks
	index   *keyindex.Index
	lists   seriesLists
	workers liveWorkers
	orders  orderIndex
	sweeper *sweep.Sweeper // the background goroutine's
}

// newAttachment is for a worker that has not started yet.
func newAttachment(seg *shm.Segment) *attachment {
	marks := schema.TakeOverMarks(seg)
	// A death until here leaves marks that count for nobody.
	failpoint.Here("join/before-flags")
	return &attachment{Segment: seg, marks: marks, index: keyindex.New(seg, keyindex.Options{}), sweeper: sweep.New(seg)}
}

// markUse tells sweepers that this worker has a family.
func (a *attachment) markUse(family shm.Record) error {
	a.marks.List(family)
	err := schema.MarkUse(a.Segment, family)
	if errors.Is(err, shm.ErrFull) {
		// Sweepers then keep every family for as long as this worker lives.
		a.SetFlags(a.Flags(a.Self()) &^ schema.FlagMarksUse)
		return nil
	}
	return err
}
