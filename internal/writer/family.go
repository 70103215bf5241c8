package writer

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shmetrics/shmetrics/internal/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A Family is a registered definition.
type Family struct {
	*schema.Definition
	id     schema.ID
	store  *Store
	stored atomic.Pointer[familyRecord]

	buckets bucketIndex

	mu       sync.Mutex // for settings, stamp, and putting the family in a segment
	settings schema.Settings
	stamp    uint64

	overflow *Series
}

// A familyRecord is a family's record in one segment.
type familyRecord struct {
	*attachment
	record shm.Record
	cells  shm.Cells
	help   shm.Extension // the latest when the settings were last put
	// helpPending means that the help found no room, so that the old one stays for now.
	helpPending bool
}

func newFamily(s *Store, d *schema.Definition) *Family {
	f := &Family{Definition: d, id: d.ID(), store: s, buckets: newBucketIndex(d.Bounds)}
	f.overflow = f.unboundSeries(f.id.OverflowKey(), schema.Accepted)
	return f
}

// Store returns the worker that registered the family.
func (f *Family) Store() *Store { return f.store }

func (f *Family) register(settings schema.Settings) (err error) {
	stamp, err := f.store.Segment().Internals().Stamp(0)
	if err != nil {
		return err
	}
	f.mu.Lock()
	f.settings = settings
	f.stamp = stamp
	f.mu.Unlock()
	if _, err := f.ensureRecord(); err != nil {
		return err
	}
	f.overflow.Revive()
	return nil
}

// ensureRecord makes sure of the family's record. Its settings replace only an earlier registration's.
func (f *Family) ensureRecord() (*familyRecord, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for {
		seg := f.store.current.Load()
		r, _, err := seg.index.Add(f.id.FamilyKey(), schema.FamilySpec(f.Definition, f.settings, f.stamp))
		if err != nil {
			return nil, err
		}
		_, _ = seg.Internals().Stamp(f.stamp) // it may be from another file, under a clock that has since been put back
		help := latestHelp(seg, r)
		found, err := schema.ReadFamily(seg.Segment, r)
		switch {
		case errors.Is(err, shm.ErrGone):
			continue
		case err != nil:
			return nil, err
		case !found.Equal(f.Definition):
			return nil, fmt.Errorf("its definition has the same hash as that of %s", found.Name)
		}
		p := &familyRecord{attachment: seg, record: r, cells: seg.Cells(r), help: help}
		if found.Registered <= f.stamp {
			f.writeSettings(p, found.Help)
		}
		f.stored.Store(p)
		return p, nil
	}
}

func (f *Family) writeSettings(p *familyRecord, oldHelp string) {
	for cell, v := range f.settings.Cells(f.stamp) {
		// A death here leaves a mixture of two registrations' settings, until the next.
		failpoint.Here("register/before-setting")
		p.update(cell, func(old uint64) uint64 {
			if cell == schema.CellRegistered {
				return max(old, v)
			}
			if uint64(p.setting(schema.CellRegistered)) > f.stamp {
				return old // a later registration has begun
			}
			return v
		})
	}
	if oldHelp != f.settings.Help {
		_, _, err := p.Extend(p.record, schema.KindHelp, f.stamp, schema.HelpSpec(f.settings.Help))
		p.helpPending = err != nil
	}
}

// liveRecord returns the family's record, after clearing its idle mark or putting it back.
func (f *Family) liveRecord() (*familyRecord, error) {
	if p := f.stored.Load(); p.attachment == f.store.current.Load() && p.Touch(p.record) {
		return p, nil
	}
	return f.ensureRecord()
}

// keepAlive tells the sweeper that a live worker has the family, and keeps its overflow's room.
func (f *Family) keepAlive() {
	p, err := f.liveRecord()
	if err != nil {
		return
	}
	f.overflow.Revive()
	if f.settingsOutdated(p) {
		_, _ = f.ensureRecord()
	}
}

func latestHelp(seg *attachment, r shm.Record) shm.Extension {
	var scratch [4]shm.Extension
	exts, _ := seg.Extensions(r, scratch[:0])
	e, _ := schema.LatestHelp(exts)
	return e
}

// settingsOutdated reports whether f's is the latest registration, and its help found
// no room or an earlier one that was paused may have written over its settings.
func (f *Family) settingsOutdated(p *familyRecord) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	var cells [schema.SettingCells]uint64
	return p.Read(p.record, 0, cells[:]) == nil && cells[schema.CellRegistered] == f.stamp &&
		(p.helpPending || cells != f.settings.Cells(f.stamp) || latestHelp(p.attachment, p.record) != p.help)
}

func (p *familyRecord) update(cell int, fn func(uint64) uint64) {
	for !p.cells.Update(cell, fn) && p.Touch(p.record) {
	}
}

func (p *familyRecord) setting(cell int) int {
	var v [1]uint64
	if p.Read(p.record, cell, v[:]) != nil {
		return 0
	}
	return int(v[0])
}

// countNewSeries counts one more series, unless that would exceed MaxSeries.
func (p *familyRecord) countNewSeries() bool {
	limit := p.setting(schema.CellMaxSeries)
	admitted := true
	p.update(schema.CellSeriesCount, func(t uint64) uint64 {
		admitted = limit == 0 || schema.SeriesCount(t).Series() < limit
		if admitted {
			return uint64(schema.SeriesCount(t).Plus(1, 0))
		}
		return t
	})
	return admitted
}

func (p *familyRecord) uncountSeries() {
	p.update(schema.CellSeriesCount, func(t uint64) uint64 { return uint64(schema.SeriesCount(t).Plus(0, 1)) })
}

// seriesRecord finds or creates the record of a series.
func (f *Family) seriesRecord(key []byte) (*attachment, shm.Record, schema.Reason) {
	seg := f.store.current.Load()
	r, err := seg.Lookup(key)
	if err != nil || !seg.Touch(r) {
		p, err := f.liveRecord()
		if err != nil {
			return nil, r, schema.SegmentFull
		}
		var why schema.Reason
		r, why = f.create(p, key)
		if why != schema.Accepted {
			return nil, r, why
		}
		seg = p.attachment
	}
	// The sweeper may have retired the family before it saw this series. A
	// death here leaves the series to the next worker that binds it, or to expire.
	failpoint.Here("create/before-family")
	_, _ = f.liveRecord()
	return seg, r, schema.Accepted
}

func (f *Family) create(p *familyRecord, key []byte) (shm.Record, schema.Reason) {
	n := f.ValueCells()
	if _, values, _ := schema.SplitKey(key); schema.IsOverflow(values) {
		return f.createOverflow(p, key)
	}
	if !p.countNewSeries() {
		// The series that took the last place may be this very one.
		if r, err := p.Lookup(key); err == nil && p.Touch(r) {
			return r, schema.Accepted
		}
		return shm.Record{}, schema.MaxSeries
	}
	// A death here leaves the tally high until the next sweep.
	failpoint.Here("create/admitted")
	var scratch [32]uint64
	spec := shm.Spec{Cells: n + 1, Init: append(append(scratch[:0], make([]uint64, n)...), uint64(schema.Clock(0).WithCreated(time.Now())))}
	if len(f.Labels) == 0 {
		spec.Priority = shm.Urgent // there is only ever one
	}
	r, created, err := p.index.Add(key, spec)
	if !created {
		p.uncountSeries()
	}
	if err != nil {
		return r, schema.SegmentFull
	}
	return r, schema.Accepted
}

func (f *Family) createOverflow(p *familyRecord, key []byte) (shm.Record, schema.Reason) {
	r, _, err := p.index.Add(key, shm.Spec{Cells: f.ValueCells() + 1, Priority: shm.Essential})
	if err != nil {
		return r, schema.SegmentFull
	}
	return r, schema.Accepted
}

// Refuse counts an update that did not reach its own series.
func (f *Family) Refuse(why schema.Reason) {
	p, err := f.liveRecord()
	if errors.Is(err, shm.ErrClosed) {
		return
	}
	if err == nil {
		p.update(why.Cell(), func(n uint64) uint64 { return n + 1 })
	}
	if why == schema.SegmentFull && !f.store.foundNoRoom.Load() {
		f.store.foundNoRoom.Store(true)
	}
	f.store.report.refusal(f, why)
}
