package operator

import (
	"context"
	"errors"
	"slices"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// An Unused is a family that no live worker had registered, and what became of it.
type Unused struct {
	*schema.Family
	Result
	// Spared means that a worker registered the family meanwhile, which stopped its deletion.
	Spared bool
}

// DeleteUnused removes the families that no live worker has registered.
//
// It fails with shm.ErrBusy if it cannot get the sweep lock, and with a
// SilentWorkerError if a worker's families cannot be known. It has then deleted nothing.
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
	families := o.withoutUsers(catalog.Families, o.Workers())
	if len(families) == 0 {
		return nil, nil
	}
	for _, f := range families {
		o.markIdle(pass, f.Record)
	}
	// A death here leaves idle marks, as a sweep does.
	failpoint.Here("operator/before-users")
	// A worker that registered before the marks were set is in this second list.
	workers := o.Workers()
	if err := o.awaitUnmarkingWorkers(ctx, workers); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(o.withoutUsers(families, workers), func(f *schema.Family) bool { return !o.stillUnused(f) }), nil
}

func (o *Operator) withoutUsers(families []*schema.Family, workers []shm.Worker) []*schema.Family {
	users := schema.UsersAmong(o.Segment, workers)
	return slices.DeleteFunc(families, func(f *schema.Family) bool { return users.Have(f.Record) })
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
