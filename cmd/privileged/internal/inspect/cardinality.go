package inspect

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

const (
	// The set of label values grows from 32 KiB to 1 MiB. While it is small it stays in the processor's cache.
	firstSeenSlots = 1 << 12
	mostSeenSlots  = 1 << 17
	// maxSeenValues keeps the set quick to search. A label whose values do not
	// fit is counted afterwards, by sorting.
	maxSeenValues = 100_000
)

// A valueCounter counts the different values of each label, by their 64-bit hashes.
type valueCounter struct {
	seed maphash.Seed
	// seen is a set with linear probing, in which zero is an empty slot. A map takes twice the time and memory.
	seen  []uint64
	count int
}

func newValueCounter() valueCounter {
	return valueCounter{seed: maphash.MakeSeed(), seen: make([]uint64, firstSeenSlots)}
}

// add counts the label values of one series.
func (c *valueCounter) add(f *Family, values []byte) {
	i := 0
	for value := range schema.Values(values) {
		if !f.uncounted[i] {
			c.addValue(f, i, value)
		}
		i++
	}
}

func (c *valueCounter) addValue(f *Family, label int, value []byte) {
	hash := maphash.Bytes(c.seed, value) + f.hashSalt + uint64(label)
	slot := c.slotFor(hash)
	if *slot == hash {
		return
	}
	if c.count == maxSeenValues {
		f.uncounted[label] = true
		return
	}
	*slot = hash
	c.count++
	f.Labels[label].Values++
	if c.count > len(c.seen)/2 && len(c.seen) < mostSeenSlots {
		c.grow()
	}
}

// slotFor returns the slot that holds a hash, or else the empty one where it belongs.
func (c *valueCounter) slotFor(hash uint64) *uint64 {
	mask := uint64(len(c.seen) - 1)
	i := hash & mask
	for c.seen[i] != hash && c.seen[i] != 0 {
		i = (i + 1) & mask
	}
	return &c.seen[i]
}

func (c *valueCounter) grow() {
	old := c.seen
	c.seen = make([]uint64, 2*len(old))
	for _, hash := range old {
		*c.slotFor(hash) = hash
	}
}

// A recount holds the hash of one label's value in each series of a family.
type recount struct {
	label  int
	hashes []uint64
}

// countRemainingLabels counts the labels that did not fit in the set. Each pass
// takes one label of each family. It overwrites the baseline's values.
func (s *survey) countRemainingLabels(ctx context.Context, w *walk) error {
	for {
		recounts := s.nextRecounts(s.baseline.values[:cap(s.baseline.values)])
		if len(recounts) == 0 {
			return nil
		}
		err := s.baseline.revisit(ctx, w, func(r shm.Record, _ uint64) {
			family, values := w.identify(r)
			if into := recounts[family]; into != nil && schema.ValidValues(values, len(family.Labels)) {
				into.add(s.labelValues.seed, values)
			}
		})
		if err != nil {
			return err
		}
		for family, done := range recounts {
			slices.Sort(done.hashes)
			f := s.families[family]
			f.Labels[done.label].Values = len(slices.Compact(done.hashes))
			f.uncounted[done.label] = false
		}
	}
}

// nextRecounts picks each family's first uncounted label, and divides the scratch space among them.
func (s *survey) nextRecounts(scratch []uint64) map[*schema.Family]*recount {
	recounts := map[*schema.Family]*recount{}
	for from, f := range s.families {
		label := slices.Index(f.uncounted, true)
		if label >= 0 {
			room := min(f.Series+f.Series/64, len(scratch))
			recounts[from] = &recount{label, scratch[:0:room]}
			scratch = scratch[room:]
		}
	}
	return recounts
}

func (r *recount) add(seed maphash.Seed, values []byte) {
	i := 0
	for value := range schema.Values(values) {
		if i == r.label {
			r.hashes = append(r.hashes, maphash.Bytes(seed, value))
		}
		i++
	}
}
