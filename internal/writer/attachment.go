package writer

import (
	"context"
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
	index   *keyindex.Index
	lists   seriesLists
	workers liveWorkers
	orders  orderIndex
	sweeper *sweep.Sweeper // the background goroutine's
}

// newAttachment is for a worker that has not started yet.
func newAttachment(seg *shm.Segment) *attachment {
	// The slot's last worker has left its marks on the families that it had.
	families, _ := seg.Catalog(context.Background())
	for _, r := range families {
		if key, _ := seg.Key(r, nil); schema.IsFamilyKey(key) {
			schema.ClearUse(seg, r)
		}
	}
	// A death until here leaves marks that count for nobody.
	failpoint.Here("join/before-flags")
	return &attachment{Segment: seg, index: keyindex.New(seg, keyindex.Options{}), sweeper: sweep.New(seg)}
}

// markUse tells sweepers that this worker has a family.
func (a *attachment) markUse(family shm.Record) error {
	err := schema.MarkUse(a.Segment, family)
	if errors.Is(err, shm.ErrFull) {
		// Sweepers then keep every family for as long as this worker lives.
		a.SetFlags(a.Flags(a.Self()) &^ schema.FlagMarksUse)
		return nil
	}
	return err
}
