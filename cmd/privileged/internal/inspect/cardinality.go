package inspect

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

const (
	// seenSlots makes the set of label values 1 MiB.
	seenSlots = 1 << 17
	// maxSeenValues keeps the set quick to search. A label whose values do not
	// fit is counted afterwards, by sorting.
	maxSeenValues = 100_000
)

// A valueCounter counts the different values of each label, by their 64-bit hashes.
type valueCounter struct {
	seed maphash.Seed
	// seen is a set with linear probing, in which zero is an empty slot. A map takes twice the time and memory.
	seen  *[seenSlots]uint64
	count int
}

func newValueCounter() valueCounter {
	return valueCounter{seed: maphash.MakeSeed(), seen: new([seenSlots]uint64)}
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
	slot := hash % seenSlots
	for ; c.seen[slot] != 0; slot = (slot + 1) % seenSlots {
		if c.seen[slot] == hash {
			return
		}
	}
	if c.count == maxSeenValues {
		f.uncounted[label] = true
		return
	}
	c.seen[slot] = hash
	c.count++
	f.Labels[label].Values++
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
