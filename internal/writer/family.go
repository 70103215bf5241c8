package writer

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A Family is a definition that this worker has registered.
type Family struct {
	// Definition and id have the labels in the order that this worker declared, and
	// so have the keys of its handles. The segment may have another; see labelOrder.
	*schema.Definition
	id     schema.ID
	worker *Worker
	stored atomic.Pointer[familyRecord]

	buckets bucketIndex
	window  window // of a summary

	mu       sync.Mutex // for settings, stamp, and ensureRecord
	settings schema.Settings
	stamp    uint64 // of the registration; zero until ensureRecord has taken one

	loggedHiddenBy uint64 // CellHiddenBy, once logConflict has dealt with it; under the worker's mu

	overflow *Series
	gauge    *gaugeState // shared by a worker's families that differ only in the order of labels
}

// A familyRecord is a family's record in one segment.
type familyRecord struct {
	*attachment
	labelOrder
	record shm.Record
	cells  shm.Cells
	limit  atomic.Pointer[schema.LimitRef]
	lowest atomic.Pointer[schema.LowestDeclared]
	help   shm.Extension // the latest when the settings were last written
	// helpPending means that the help found no room, so that the old one stays for now.
	helpPending bool
}

func newFamily(w *Worker, d *schema.Definition) *Family {
	f := &Family{Definition: d, id: d.ID(), worker: w, buckets: newBucketIndex(d.Bounds), gauge: new(gaugeState)}
	f.overflow = f.unboundSeries(f.id.OverflowKey(), schema.Accepted)
	return f
}

// Worker returns the worker that registered the family.
func (f *Family) Worker() *Worker { return f.worker }

func (f *Family) register(settings schema.Settings) error {
	f.mu.Lock()
	f.settings = settings
	f.stamp = 0
	f.mu.Unlock()
	if _, err := f.ensureRecord(); err != nil {
		return err
	}
	f.overflow.Revive()
	return nil
}

// liveRecord returns the family's record. It clears the record's idle mark, or puts it back if it is gone.
func (f *Family) liveRecord() (*familyRecord, error) {
	if p := f.stored.Load(); f.worker.isCurrent(p.attachment) && p.Touch(p.record) {
		return p, nil
	}
	return f.ensureRecord()
}

// ensureRecord finds or inserts the family's record, and writes the settings
// there unless a later registration has written its own.
func (f *Family) ensureRecord() (*familyRecord, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for {
		seg := f.worker.current.Load()
		p, err := f.registerIn(seg)
		if errors.Is(err, shm.ErrGone) || !f.worker.isCurrent(seg) {
			continue // the record was removed meanwhile, or the file replaced
		}
		if err != nil {
			return nil, err
		}
		if old := f.stored.Swap(p); old != nil && old.storedID != p.storedID {
			f.overflow.bound.Store(unbound)
		}
		return p, nil
	}
}

func (f *Family) registerIn(seg *attachment) (*familyRecord, error) {
	definition, record, err := f.insertInAgreedOrder(seg)
	if err != nil {
		return nil, err
	}
	p := &familyRecord{attachment: seg, labelOrder: newLabelOrder(f.Labels, definition), record: record}
	p.cells = seg.Cells(p.record)
	p.help = latestHelp(seg, p.record)
	found, err := schema.ReadFamily(seg.Segment, p.record)
	if err != nil {
		return nil, err
	}
	if !found.Equal(definition) {
		return nil, fmt.Errorf("its definition has the same hash as that of %s", found.Name)
	}
	if err := seg.markUse(p.record); err != nil {
		return nil, err
	}
	if err := schema.MarkDeclared(seg.Segment, p.record, f.settings); err != nil {
		return nil, err
	}
	if f.settings.LabelsVary {
		if err := schema.MarkLabelsVary(seg.Segment, p.record); err != nil {
			return nil, err
		}
	}
	// An earlier stamp may be from another file, under a clock that has since been put back.
	stamp, err := seg.Stamp(f.stamp)
	if err != nil {
		return nil, err
	}
	f.stamp = cmp.Or(f.stamp, stamp)
	if found.Registered <= f.stamp {
		f.writeSettings(p, found.Help)
	}
	f.followQuantiles(p)
	// A sweeper may be about to expire a series by the settings that held until now.
	seg.CancelExpiry(p.storedID[:])
	return p, nil
}

// insertRecord returns a definition's record with no idle mark. A new one counts
// as the earliest registration until it gets its stamp.
func (f *Family) insertRecord(seg *attachment, d *schema.Definition) (shm.Record, error) {
	r, _, err := seg.index.Add(d.ID().FamilyKey(), schema.FamilySpec(d, f.settings))
	if err == nil && !seg.Touch(r) {
		err = shm.ErrGone
	}
	return r, err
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
	p.update(schema.CellProgram, func(uint64) uint64 { return uint64(f.worker.identity.program) })
	if oldHelp != f.settings.Help {
		help, created, err := p.Extend(p.record, schema.KindHelp, f.stamp, schema.HelpSpec(f.settings.Help))
		p.helpPending = err != nil
		if created {
			p.help = help // or keepAlive would take it for another's, and register again
		}
	}
}

// keepAlive puts back what the family needs in the segment: its record, its
// settings and its overflow series' room.
func (f *Family) keepAlive() {
	p, err := f.liveRecord()
	if err != nil {
		return
	}
	f.overflow.Revive()
	f.logConflict(p)
	f.keepQuantiles(p)
	if f.settingsOutdated(p) || !schema.HasDeclared(p.Segment, p.record) {
		_, _ = f.ensureRecord()
	}
}

func latestHelp(seg *attachment, r shm.Record) shm.Extension {
	var scratch [4]shm.Extension
	exts, _ := seg.Extensions(r, scratch[:0])
	e, _ := schema.LatestHelp(exts)
	return e
}

// settingsOutdated reports whether f's registration is the latest, and yet the
// segment has other settings. The help may have found no room. Or an earlier
// registration was paused, and wrote its settings afterwards.
func (f *Family) settingsOutdated(p *familyRecord) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	var cells [schema.SettingCells]uint64
	if p.Read(p.record, 0, cells[:]) != nil || cells[schema.CellRegistered] != f.stamp {
		return false
	}
	return p.helpPending || cells != f.settings.Cells(f.stamp) || latestHelp(p.attachment, p.record) != p.help
}

// update changes one of the family's cells, unless the record is gone.
func (p *familyRecord) update(cell int, fn func(uint64) uint64) {
	for !p.cells.Update(cell, fn) && p.Touch(p.record) {
	}
}

// setting returns one of the family's cells, or zero if the record is gone.
func (p *familyRecord) setting(cell int) int {
	var v [1]uint64
	if p.Read(p.record, cell, v[:]) != nil {
		return 0
	}
	return int(v[0])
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
	if why == schema.SegmentFull && !f.worker.foundNoRoom.Load() {
		f.worker.foundNoRoom.Store(true)
	}
	f.worker.report.refusal(f, why)
}
