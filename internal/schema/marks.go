package schema

import (
	"context"
	"encoding/binary"
	"math/bits"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/shm"
)

// A slot's marks record lists the stretches of the catalog in which one worker has
// marked families as its own. The slot's next worker then clears only those stretches.
// The record has a bit for each stretch, and then that worker's id.
const (
	marksBits  = 4096
	marksOwner = marksBits / 64
	marksCells = marksOwner + 1

	// A catalog with fewer than manyFamilies is quick to go through, and gets no such records.
	manyFamilies = 256
)

// Marks is the marks record of this worker's slot, if the slot has one.
type Marks struct {
	seg    *shm.Segment
	record shm.Record
}

// TakeOverMarks clears the marks that the slot's last worker has left on families.
// It is for a worker that has not started yet.
func TakeOverMarks(seg *shm.Segment) Marks {
	key := binary.LittleEndian.AppendUint16([]byte(marksMark), uint16(seg.Self().Slot))
	m := Marks{seg: seg}
	m.record, _ = seg.Lookup(key)
	if !m.clearListed() && m.clearBuckets(0, seg.CatalogBuckets()) >= manyFamilies {
		m.record, _, _ = seg.Insert(key, shm.Spec{Cells: marksCells})
	}
	// A death until the record has this worker's id leaves the whole catalog to the slot's next worker.
	failpoint.Here("join/before-marks")
	for cell := range marksOwner {
		m.update(cell, func(uint64) uint64 { return 0 })
	}
	m.update(marksOwner, func(uint64) uint64 { return uint64(seg.Self().ID) })
	return m
}

// List notes where a family is. It must come before the worker marks that family.
func (m Marks) List(family shm.Record) {
	if bucket, alive := m.seg.BucketOf(family); alive {
		bit := bucket / m.bucketsPerBit()
		m.update(int(bit/64), func(old uint64) uint64 { return old | 1<<(bit%64) })
	}
}

func (m Marks) bucketsPerBit() uint32 { return (m.seg.CatalogBuckets() + marksBits - 1) / marksBits }

func (m Marks) update(cell int, fn func(uint64) uint64) {
	if m.record.Len() == marksCells {
		cells := m.seg.Cells(m.record)
		cells.Update(cell, fn)
	}
}

// clearListed returns false, having done nothing, unless the record is that of the slot's last worker.
func (m Marks) clearListed() bool {
	var cells [marksCells]uint64
	if m.record.Len() != marksCells || m.seg.Read(m.record, 0, cells[:]) != nil {
		return false
	}
	if last := m.seg.Predecessor(); last == 0 || cells[marksOwner] != uint64(last) {
		return false
	}
	stretch := m.bucketsPerBit()
	for cell, set := range cells[:marksOwner] {
		for ; set != 0; set &= set - 1 {
			first := uint32(cell*64+bits.TrailingZeros64(set)) * stretch
			m.clearBuckets(first, first+stretch)
		}
	}
	return true
}

// clearBuckets returns how many families the buckets have. A slot's first
// worker has nothing to clear, so it stops once it has counted many.
func (m Marks) clearBuckets(first, end uint32) (families int) {
	loop := yield.New(context.Background())
	var chain []shm.Record
	var key []byte
	for bucket := first; bucket < min(end, m.seg.CatalogBuckets()); bucket++ {
		if families >= manyFamilies && m.seg.IsFirstInSlot() {
			break
		}
		chain, _ = m.seg.Chain(bucket, chain[:0]) // what stands before any damage is sound
		for _, r := range chain {
			if key, _ = m.seg.Key(r, key[:0]); IsFamilyKey(key) {
				ClearUse(m.seg, r)
				families++
			}
		}
		_ = loop.Steps(len(chain)) // the context never ends
	}
	return families
}
