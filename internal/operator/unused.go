package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// ErrUnmarkedWorker means that a live worker may have any family.
var ErrUnmarkedWorker = errors.New("a live worker has not marked its families, so none is known to be unused: replace that worker")

// An Unused is a family that no live worker had registered, and what became of it.
type Unused struct {
	*schema.Family
	Result
	// Spared means that a worker registered the family meanwhile, which stopped its deletion.
	Spared bool
}

// DeleteUnused removes the families that no live worker has registered.
//
// It fails with shm.ErrBusy if it cannot get the sweep lock, and with
// ErrUnmarkedWorker if a worker's families cannot be known. It has then deleted nothing.
func (o *Operator) DeleteUnused(ctx context.Context) (unused []*Unused, err error) {
	err = o.withSweepLock(ctx, func(pass *shm.Pass) error {
		families, err := o.findUnused(ctx, pass)
		if err != nil || len(families) == 0 {
			return err
		}
		unused, err = o.deleteFamilies(ctx, pass, families)
		return err
	})
	return unused, err
}

// findUnused returns families that bear an idle mark. Whoever registers one clears that.
func (o *Operator) findUnused(ctx context.Context, pass *shm.Pass) ([]*schema.Family, error) {
	catalog, err := schema.ReadCatalog(ctx, o.Segment)
	if err != nil {
		return nil, err
	}
	families, err := o.withoutUsers(catalog.Families)
	if err != nil {
		return nil, err
	}
	for _, f := range families {
		o.markIdle(pass, f.Record)
	}
	// A death here leaves idle marks, as a sweep does.
	failpoint.Here("operator/before-users")
	// This second look finds a worker that registered before the marks were set.
	families, err = o.withoutUsers(families)
	return slices.DeleteFunc(families, func(f *schema.Family) bool { return !o.stillUnused(f) }), err
}

func (o *Operator) withoutUsers(families []*schema.Family) ([]*schema.Family, error) {
	users := schema.UsersAmong(o.Segment, o.Workers())
	if w := users.Unmarked; w != nil {
		return nil, fmt.Errorf("%w (slot %d, PID %d)", ErrUnmarkedWorker, w.Slot, o.OwnPID(*w))
	}
	return slices.DeleteFunc(families, func(f *schema.Family) bool { return users.Have(f.Record) }), nil
}

func (o *Operator) stillUnused(f *schema.Family) bool {
	return o.Idle(f.Record) && f.SameRegistration(o.Segment)
}

func (o *Operator) deleteFamilies(ctx context.Context, pass *shm.Pass, families []*schema.Family) ([]*Unused, error) {
	var unused []*Unused
	byID := map[schema.ID]*Unused{}
	for _, f := range families {
		byID[f.ID] = &Unused{Family: f}
		unused = append(unused, byID[f.ID])
	}
	err := o.eachSeries(ctx, families, func(s series) { o.deleteUnusedSeries(pass, s, byID[s.family.ID]) })
	if err != nil || o.DryRun {
		return unused, err
	}
	for _, u := range unused {
		// A death here leaves an empty family, which a sweep removes after a minute.
		failpoint.Here("operator/before-family")
		u.Spared = u.Spared || !pass.ExpireIf(u.Record, func() bool { return o.stillUnused(u.Family) })
		if !u.Spared {
			o.deleteOverflowRoom(pass, u.ID)
		}
	}
	return unused, nil
}

func (o *Operator) deleteUnusedSeries(pass *shm.Pass, s series, u *Unused) {
	if o.DryRun {
		u.count(s)
		return
	}
	if u.Spared {
		return
	}
	o.markIdle(pass, s.record)
	if pass.ExpireIf(s.record, func() bool { return o.stillUnused(s.family) }) {
		o.countDeletion(s, lockedUpdater(pass, s.family.Record), &u.Result)
	} else {
		u.Spared = o.Alive(s.record)
	}
}

// deleteOverflowRoom removes the unwritten overflow series of a family that is gone.
func (o *Operator) deleteOverflowRoom(pass *shm.Pass, id schema.ID) {
	room, err := o.Lookup(id.OverflowKey())
	if err != nil || room.Len() == 0 {
		return
	}
	o.markIdle(pass, room)
	pass.ExpireIf(room, func() bool {
		_, err := o.Lookup(id.FamilyKey())
		return errors.Is(err, shm.ErrGone)
	})
}
