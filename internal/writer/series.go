package writer

import (
	"sync/atomic"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A Series is a handle: a key, and the record that it was last bound to. It
// stays valid for good, and binds again whenever that record is gone.
type Series struct {
	bound   atomic.Pointer[binding]
	first   binding // saves a cache miss and an allocation
	family  *Family
	refusal schema.Reason // why it can never be bound
	key     []byte
}

// newSeries copies the key, and for the same reasons puts a short one right after the handle.
func newSeries(f *Family, key []byte) *Series {
	var s *Series
	var room []byte
	switch {
	case len(key) <= 56:
		both := new(struct {
			Series
			key [56]byte
		})
		s, room = &both.Series, both.key[:0]
	case len(key) <= 120:
		both := new(struct {
			Series
			key [120]byte
		})
		s, room = &both.Series, both.key[:0]
	default:
		s = new(Series)
	}
	s.family, s.key = f, append(room, key...)
	return s
}

// A binding is a series' record as it was at one moment. It is replaced, not changed.
type binding struct {
	lane                   // the record's own cells, a stripe, or this worker's share
	lanes  *processorLanes // or nil
	native *[]chunk        // or nil; few series pay for a slice
	home   *home           // nil if unbound
	record shm.Record
}

var unbound = &binding{lane: lane{Cells: shm.Unwritable(shm.MaxCells)}}

// Key appends the family's part of a series' key to buf.
func (f *Family) Key(buf []byte) []byte { return append(buf, f.id[:]...) }

// Series returns a new handle for a key, and creates its series if there is room.
func (f *Family) Series(key []byte) *Series {
	if len(key)-len(f.id) > schema.MaxValuesLen {
		return f.Refused(schema.LabelsTooLong)
	}
	s := newSeries(f, key)
	b := unbound
	if h, r, why := f.record(key); why == schema.Accepted {
		b = &s.first
		s.bind(b, h, r, nil)
	}
	s.bound.Store(b)
	return s
}

// Refused returns a handle whose every update is dropped and counted.
func (f *Family) Refused(why schema.Reason) *Series { return f.unboundSeries(nil, why) }

func (f *Family) unboundSeries(key []byte, refusal schema.Reason) *Series {
	s := &Series{key: key, family: f, refusal: refusal}
	s.bound.Store(unbound)
	return s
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
	if b.home != s.family.store.home.Load() || !b.home.Alive(b.record) {
		s.rebind(b)
	}
}

// rebind replaces a binding that could not be written.
func (s *Series) rebind(old *binding) schema.Reason {
	if s.refusal != schema.Accepted {
		return s.refusal
	}
	h, r := old.home, old.record
	if h != s.family.store.home.Load() || !h.Touch(r) {
		var why schema.Reason
		if h, r, why = s.family.record(s.key); why != schema.Accepted {
			return why
		}
	}
	b := new(binding)
	s.bind(b, h, r, old)
	s.bound.CompareAndSwap(old, b)
	return schema.Accepted
}

// mend makes a series writable again after l was not, if it can.
func (s *Series) mend(b *binding, l *lane) schema.Reason {
	// An idle mark comes every sweep, and needs no new binding.
	if b.home != nil && b.home.Touch(b.record) && l.Writable() {
		return schema.Accepted
	}
	return s.rebind(b)
}

func (s *Series) bind(b *binding, h *home, r shm.Record, old *binding) {
	f := s.family
	b.home, b.record = h, r
	switch {
	case f.Mode != schema.Shared:
		b.Cells = shm.Unwritable(1) // until the first write makes a share
		return
	case f.Type == schema.Gauge:
		b.Cells = h.Cells(r)
		return
	case f.Native && s == f.overflow:
		reserveSpareChunks(h, r)
	}
	// Once anybody adds a stripe, every writer must leave the record's own
	// cells: they share a cache line with the state that all writers read.
	b.Cells = h.Internals().CellsUntilExtended(r)
	if !h.Extended(r) {
		return
	}
	exts, _ := h.Extensions(r, nil)
	b.takeStripe(exts, old)
	if chunks := chunksOf(b, exts); chunks != nil {
		b.native = new(chunks)
	}
}

// divert gives an update that found no room to the overflow series, and counts
// the refusal. update is nil for one that makes no sense there.
func (s *Series) divert(why schema.Reason, update func(overflow *Series)) {
	f := s.family
	if s == f.overflow {
		return // counted already
	}
	if update != nil && (why == schema.SegmentFull || why == schema.MaxSeries) {
		update(f.overflow)
		// A death here leaves the update out of sight until the next one.
		f.overflow.show()
	}
	f.Refuse(why)
}

// show puts an overflow series on the page.
func (s *Series) show() {
	if b := s.bound.Load(); b.home != nil && !b.written() {
		b.finish(schema.ClockCell(b.record), func(c uint64) uint64 { return uint64(schema.Clock(c).WithCreated(time.Now())) })
	}
}

// written reports whether an overflow series has been.
func (b *binding) written() bool {
	var clock [1]uint64
	return b.home.Read(b.record, schema.ClockCell(b.record), clock[:]) == nil && schema.Clock(clock[0]).Created() != 0
}

// finish makes a later write of an update in the record that took its first.
// If that is gone, so is the update.
func (b *binding) finish(cell int, fn func(uint64) uint64) {
	for own := b.home.Cells(b.record); !own.Update(cell, fn) && b.home.Touch(b.record); {
	}
}

// finishExtension is finish for an extension's cell. It returns false if that or the record is gone.
func (b *binding) finishExtension(e shm.Extension, cell int, fn func(uint64) uint64) bool {
	for cells := b.home.ExtensionCells(b.record, e); !cells.Update(cell, fn); {
		if !b.home.Touch(b.record) || b.home.ReadExtension(e, 0, nil) != nil {
			return false
		}
	}
	return true
}

// Read returns the series as a scrape would see it, or nil if it does not exist.
func (s *Series) Read(detail schema.Detail) *schema.Value {
	f := s.family
	p, err := f.here()
	if err != nil {
		return nil
	}
	r, err := p.Lookup(s.key)
	if err != nil {
		return nil
	}
	reader := schema.Reader{Segment: p.Segment, Detail: detail}
	if f.Mode != schema.Shared {
		reader.Workers = schema.Slots(p.Workers())
	}
	v, _ := reader.Read(&schema.Family{Definition: f.Definition, Settings: schema.Settings{MaxBuckets: p.setting(schema.CellMaxBuckets)}}, r)
	return v
}
