package writer

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/shmetrics/shmetrics/internal/base/processor"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A Series is a handle: a key, and the record that the key was last bound to.
// A handle never becomes invalid. It binds again whenever its record is gone.
type Series struct {
	bound           atomic.Pointer[binding]
	first           binding // the first binding is stored inline, which saves a cache miss and an allocation
	family          *Family
	refusal         schema.Reason // why it can never be bound
	exemptFromLimit bool          // MaxSeries does not apply
	created         bool
	firstIsTaken    atomic.Bool // by rebind, if the handle began unbound
	key             []byte
}

// newSeries copies the key. A short key shares the handle's allocation, which saves a cache miss.
func newSeries(f *Family, key []byte) *Series {
	var s *Series
	var room []byte
	switch {
	case len(key) <= 56:
		both := new(struct {
			Series
			key [56]byte
		})
		s = &both.Series
		room = both.key[:0]
	case len(key) <= 120:
		both := new(struct {
			Series
			key [120]byte
		})
		s = &both.Series
		room = both.key[:0]
	default:
		s = new(Series)
	}
	s.family = f
	s.key = append(room, key...)
	return s
}

// A binding is a series' record as it was at one moment. It is replaced, not changed.
type binding struct {
	writeTarget                    // the record's own cells, a stripe, or this worker's share
	perProcessor *processorTargets // or nil
	native       *chunkSet         // native buckets, a stepTable, or nil
	attachment   *attachment       // nil if unbound
	record       shm.Record
	holding      *holding // of a gauge that is writable
}

var unbound = &binding{writeTarget: writeTarget{Cells: shm.Unwritable(shm.MaxCells)}}

// Key appends the family's part of a series' key to buf.
func (f *Family) Key(buf []byte) []byte { return append(buf, f.id[:]...) }

// Series returns a new handle for a key, and creates its series if there is room.
func (f *Family) Series(key []byte) *Series {
	if f.isTooLong(key) {
		return f.Refused(schema.LabelsTooLong)
	}
	// The bucket is fetched from memory while the handle is allocated.
	p := f.stored.Load()
	bucket := p.Locate(p.storedKey(key))
	s := newSeries(f, key)
	at := location{p, p.storedKey(s.key), bucket}
	b := unbound
	if found, why := s.seriesRecord(at); why == schema.Accepted {
		b = &s.first
		s.bind(b, found.seg, found.record, nil)
		s.created = found.created
	}
	s.bound.Store(b)
	return s
}

// HandleIn makes a handle in room, which must be zero, and keeps the key.
// The series stays as it is until the handle's first update, or Revive.
func (f *Family) HandleIn(room *Series, key []byte) *Series {
	if f.isTooLong(key) {
		return f.Refused(schema.LabelsTooLong)
	}
	room.family = f
	room.key = key
	room.bound.Store(unbound)
	return room
}

func (f *Family) isTooLong(key []byte) bool { return len(key)-len(f.id) > schema.MaxValuesLen }

// Created reports whether Family.Series created the series for this handle.
func (s *Series) Created() bool { return s.created }

// Refused returns a handle whose every update is dropped and counted.
func (f *Family) Refused(why schema.Reason) *Series { return f.unboundSeries(nil, why) }

func (f *Family) unboundSeries(key []byte, refusal schema.Reason) *Series {
	s := &Series{key: key, family: f, refusal: refusal}
	s.bound.Store(unbound)
	return s
}

// Prefetch starts bringing a handle and its record into the processor's cache.
// Each part leads to the next, so they would otherwise be fetched one by one.
// base and word are from Position, and may be out of date.
func (s *Series) Prefetch(base uintptr, word uint32) {
	processor.PrefetchHandle(unsafe.Pointer(s), base+8*uintptr(word))
}

// Key returns the series' key, which must not be changed.
func (s *Series) Key() []byte { return s.key }

// Family returns the series' family.
func (s *Series) Family() *Family { return s.family }

// Bound reports whether the handle has ever had a record.
func (s *Series) Bound() bool { return s.bound.Load() != unbound }

// Revive creates the series again, at zero, if it was deleted or has expired.
func (s *Series) Revive() {
	if b := s.bound.Load(); !b.Writable() {
		s.revive(b)
	}
}

func (s *Series) revive(b *binding) {
	if !s.family.worker.isCurrent(b.attachment) || !b.attachment.Alive(b.record) {
		s.rebind(b)
	}
}

// rebind replaces a binding that could not be written.
func (s *Series) rebind(old *binding) schema.Reason {
	if s.refusal != schema.Accepted {
		return s.refusal
	}
	seg := old.attachment
	r := old.record
	if !s.family.worker.isCurrent(seg) || !seg.Touch(r) {
		found, why := s.seriesRecord(location{})
		if why != schema.Accepted {
			return why
		}
		seg = found.seg
		r = found.record
	}
	b := &s.first
	if old != unbound || s.firstIsTaken.Swap(true) {
		b = new(binding)
	}
	s.bind(b, seg, r, old)
	s.bound.CompareAndSwap(old, b)
	return schema.Accepted
}

// makeWritable clears an idle mark or binds again, after a write to target has failed.
func (s *Series) makeWritable(b *binding, target *writeTarget) schema.Reason {
	// An idle mark comes every sweep, and needs no new binding.
	if b.attachment != nil && b.attachment.Touch(b.record) && target.Writable() {
		return schema.Accepted
	}
	return s.rebind(b)
}

func (s *Series) bind(b *binding, seg *attachment, r shm.Record, old *binding) {
	f := s.family
	b.attachment = seg
	b.record = r
	switch {
	case f.Type == schema.Gauge:
		b.Cells = shm.Unwritable(1) // until the first update; see gaugeState
		return
	case f.Native:
		s.reserveSpares(b)
	}
	// Once anybody adds a stripe, every writer must leave the record's own
	// cells: they share a cache line with the state that all writers read.
	b.Cells = seg.CellsUntilExtended(r)
	if !seg.Extended(r) {
		return
	}
	exts, _ := seg.Extensions(r, nil)
	b.chooseStripe(exts, old)
	if chunks := chunksOf(b, exts); chunks != nil {
		b.native = newChunkSet(chunks)
	} else if f.window.isInUse() {
		b.native = &chunkSet{all: newStepTable(b, exts, f.window.current())}
	}
}

// sendToOverflow counts a refusal. If the reason is a lack of room, it also applies
// update to the overflow series. update is nil if it has no meaning there.
func (s *Series) sendToOverflow(why schema.Reason, update func(overflow *Series)) {
	f := s.family
	if s == f.overflow {
		return // counted already
	}
	if update != nil && (why == schema.SegmentFull || why == schema.MaxSeries) {
		update(f.overflow)
		// A death here leaves the overflow series off the page until its next update.
		f.overflow.markWritten()
	}
	f.Refuse(why)
}

// markWritten puts an overflow series on the page.
func (s *Series) markWritten() {
	if b := s.bound.Load(); b.attachment != nil && !b.written() {
		b.finishInRecord(schema.ClockCell(b.record), func(c uint64) uint64 { return uint64(schema.Clock(c).WithCreated(time.Now())) })
	}
}

// touch clears an idle mark that the sweeper set between a write's check and its
// swap. Otherwise the series could expire just after that write had returned.
//
//go:noinline
func (b *binding) touch() {
	if b.attachment != nil {
		b.attachment.Touch(b.record)
	}
}

// written reports whether an overflow series has received an update.
func (b *binding) written() bool {
	var clock [1]uint64
	return b.attachment.Read(b.record, schema.ClockCell(b.record), clock[:]) == nil && schema.Clock(clock[0]).Created() != 0
}

// finishInRecord makes the second or a later write of one update, such as an
// observation's sum. It writes the record that took the first write. If that
// record is gone, the first write went with it, and this one is dropped too.
func (b *binding) finishInRecord(cell int, fn func(uint64) uint64) {
	for own := b.attachment.Cells(b.record); !own.Update(cell, fn) && b.attachment.Touch(b.record); {
	}
}

// finishInExtension is finishInRecord for an extension's cell.
// It returns false if the extension or the record is gone.
func (b *binding) finishInExtension(e shm.Extension, cell int, fn func(uint64) uint64) bool {
	for cells := b.attachment.ExtensionCells(b.record, e); !cells.Update(cell, fn); {
		if !b.attachment.Touch(b.record) || b.attachment.ReadExtension(e, 0, nil) != nil {
			return false
		}
	}
	return true
}

// Read returns the series as a scrape would see it, or nil if it does not exist.
func (s *Series) Read(detail schema.Detail) *schema.Value {
	f := s.family
	p, err := f.liveRecord()
	if err != nil {
		return nil
	}
	r, err := p.Lookup(p.storedKey(s.key))
	if err != nil {
		return nil
	}
	reader := schema.Reader{Segment: p.Segment, Detail: detail}
	if f.Mode != schema.Shared || f.Type == schema.Gauge && len(schema.GaugePartsOf(p.Segment, r).Shares) > 0 {
		reader.Workers = p.workers.slots(p.Segment)
	}
	family := schema.Family{Definition: f.Definition, Settings: schema.Settings{MaxBuckets: p.setting(schema.CellMaxBuckets)}}
	if f.window.isInUse() {
		_ = family.StoredQuantiles.Refresh(p.Segment, p.record)
	}
	v, _ := reader.Read(&family, r)
	return v
}
