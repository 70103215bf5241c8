// Package operator makes the shared writes of an operator's commands. A process
// may be killed or stopped anywhere in it, while workers go on counting.
package operator

import (
	"context"
	"errors"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/shm"
)

// An Operator is one command's attachment to a segment. It is for one goroutine.
type Operator struct {
	*shm.Segment
	// Patience is how long to wait for another process's sweep to end. That process may be stopped.
	Patience time.Duration
	// Progress is told how much of the dictionary a deletion has read.
	Progress func(done, total int)
	// DryRun makes deletions only count.
	DryRun bool
}

// Open attaches to an existing segment. Until Close, no rebuild replaces the file.
func Open(path string) (*Operator, error) {
	for {
		seg, err := shm.OpenSweeper(path)
		if err != nil {
			return nil, err
		}
		err = seg.JoinAsOperator()
		if err == nil {
			return &Operator{Segment: seg, Progress: func(int, int) {}}, nil
		}
		replaced := seg.Replaced()
		_ = seg.Close()
		if !replaced {
			return nil, err
		}
	}
}

// Free sweeps once, which frees what was deleted and makes the families' counts exact.
// It fails with shm.ErrBusy if another process keeps the sweep lock.
func (o *Operator) Free(ctx context.Context) error {
	return o.whileBusy(ctx, func() error {
		_, err := sweep.New(o.Segment).Run(ctx)
		return err
	})
}

// withSweepLock runs fn as the only process that may set idle marks.
func (o *Operator) withSweepLock(ctx context.Context, fn func(*shm.Pass) error) error {
	return o.whileBusy(ctx, func() error { return o.Sweep(ctx, fn) })
}

func (o *Operator) whileBusy(ctx context.Context, try func() error) error {
	deadline := time.Now().Add(o.Patience)
	for {
		err := try()
		if !errors.Is(err, shm.ErrBusy) || !time.Now().Before(deadline) {
			return err
		}
		if err := sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

// markIdle gives a record an idle mark, which its next write clears.
func (o *Operator) markIdle(pass *shm.Pass, r shm.Record) {
	if o.Idle(r) || !o.Touch(r) {
		return
	}
	// An earlier mark's time would make a sweeper take the record for long idle.
	pass.Set(r, schema.ClockCell(r), func(c uint64) uint64 { return uint64(schema.Clock(c).WithoutIdle()) })
	pass.MarkIdle(r)
}

// A series is what eachSeries hands to its visitor. It is valid only during that call.
type series struct {
	family *schema.Family
	record shm.Record
	values []byte // as in the key
}

// EachValues visits the label values of some families' series, as they are in their keys.
func (o *Operator) EachValues(ctx context.Context, families []*schema.Family, visit func(f *schema.Family, values []byte)) error {
	return o.eachSeries(ctx, families, func(s series) { visit(s.family, s.values) })
}

// eachSeries visits the series of some families. Of a damaged chain it visits what can be read.
func (o *Operator) eachSeries(ctx context.Context, families []*schema.Family, visit func(series)) error {
	byID := map[schema.ID]*schema.Family{}
	for _, f := range families {
		byID[f.ID] = f
	}
	loop := yield.New(ctx)
	buckets := o.Buckets()
	var chain []shm.Record
	var key []byte
	for bucket := range buckets {
		chain, _ = o.Chain(bucket, chain[:0])
		for _, r := range chain {
			key, _ = o.Key(r, key[:0])
			id, values, isSeries := schema.SplitKey(key)
			if isSeries && byID[id] != nil && r.Len() > 0 && !o.isOnlyRoom(r, values) {
				visit(series{byID[id], r, values})
			}
		}
		if bucket%1024 == 0 {
			o.Progress(int(bucket), int(buckets))
		}
		if err := loop.Steps(len(chain)); err != nil {
			return err
		}
	}
	return nil
}

// isOnlyRoom reports whether a record is an overflow series that was never written.
func (o *Operator) isOnlyRoom(r shm.Record, values []byte) bool {
	var clock [1]uint64
	return schema.IsOverflow(values) && o.Read(r, schema.ClockCell(r), clock[:]) == nil && schema.Clock(clock[0]).Created() == 0
}
