package inspect

import (
	"context"
	"math"
	"slices"

	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/shm"
)

// A baseline is a segment's records and their values at one time, in 24 bytes a record.
//
// Following chains waits for memory at every record. A list can be prefetched,
// so a second reading follows only the chains that have changed since.
type baseline struct {
	seg     *shm.Segment
	changes uint64       // key_count + delete_count before the first chain was read
	records []shm.Record // in the order of their buckets
	values  []uint64     // the bits of each record's rateBasis, or noValue
	starts  []uint32     // each group's first index in records, and then the end
	broken  []uint32     // groups with a damaged chain
}

const (
	// groupBuckets is how many neighbouring chains are read again if one has changed.
	groupBuckets = 64
	// readAhead is how many records early one is prefetched.
	readAhead = 16
	// noValue is a NaN that stands for a record which had no value, or did not exist.
	noValue = math.MaxUint64
)

// readBaseline must run under the segment's Guard.
func readBaseline(ctx context.Context, w *walk) (*baseline, error) {
	seg := w.reader.Segment
	keys, deletes := seg.Counts()
	buckets := seg.Buckets()
	groups := (buckets + groupBuckets - 1) / groupBuckets
	// Growing the lists would leave as much garbage again. Damaged counts are
	// limited by the number of buckets, which a full segment exceeds by little.
	expected := min(keys-deletes, 2*uint64(buckets))
	expected += expected / 32
	b := &baseline{
		seg:     seg,
		changes: keys + deletes,
		records: make([]shm.Record, 0, expected),
		values:  make([]uint64, 0, expected),
		starts:  make([]uint32, 0, groups+1),
	}
	loop := yield.New(ctx)
	for batch := range seg.BucketBatches() {
		for _, bucket := range batch.Used {
			b.addChain(w, bucket)
		}
		if err := loop.Steps(len(batch.Used) + 1); err != nil {
			return nil, err
		}
	}
	b.startGroupsUpTo(groups)
	return b, nil
}

// addChain takes the buckets in rising order.
func (b *baseline) addChain(w *walk, bucket uint32) {
	group := bucket / groupBuckets
	b.startGroupsUpTo(group)
	first := len(b.records)
	brokenBefore := w.brokenChains
	b.records = w.appendChain(b.records, bucket)
	if w.brokenChains > brokenBefore {
		b.broken = append(b.broken, group)
	}
	for _, r := range b.records[first:] {
		b.values = append(b.values, w.baselineValue(r))
	}
}

func (b *baseline) startGroupsUpTo(group uint32) {
	for uint32(len(b.starts)) <= group {
		b.starts = append(b.starts, uint32(len(b.records)))
	}
}

func (w *walk) appendGroup(records []shm.Record, group uint32) []shm.Record {
	for i := range uint32(groupBuckets) {
		records = w.appendChain(records, group*groupBuckets+i)
	}
	return records
}

func (w *walk) baselineValue(r shm.Record) uint64 {
	family, _ := w.identify(r)
	if family == nil {
		return noValue
	}
	value, err := w.reader.Read(family, r)
	if err != nil {
		return noValue
	}
	return math.Float64bits(rateBasis(value))
}

// staleGroups marks the groups whose records may differ from the baseline's.
func (b *baseline) staleGroups() []bool {
	stale := make([]bool, len(b.starts)-1)
	for _, group := range b.broken {
		stale[group] = true
	}
	keys, deletes := b.seg.Counts()
	counted := keys + deletes
	// One change past the count may be there, if its maker was killed before counting it.
	for n := b.changes; n <= max(counted, b.changes); n++ {
		bucket, remembered := b.seg.Changed(n)
		if !remembered && n != counted {
			return slices.Repeat([]bool{true}, len(stale))
		}
		if remembered && int(bucket/groupBuckets) < len(stale) {
			stale[bucket/groupBuckets] = true
		}
	}
	return stale
}

// revisit visits the records that the segment has now, and some that were
// deleted. Each comes with its entry in values. It must run under the segment's Guard.
func (b *baseline) revisit(ctx context.Context, w *walk, visit func(r shm.Record, before uint64)) error {
	loop := yield.New(ctx)
	var current []shm.Record
	for group, stale := range b.staleGroups() {
		first := int(b.starts[group])
		end := int(b.starts[group+1])
		if stale {
			current = w.appendGroup(current[:0], uint32(group))
			b.visitCurrent(current, first, end, visit)
		} else {
			b.visitListed(first, end, visit)
		}
		if err := loop.Steps(end - first + 1); err != nil {
			return err
		}
	}
	return nil
}

func (b *baseline) visitListed(first, end int, visit func(shm.Record, uint64)) {
	// Prefetches in a row share the wait for their pages' addresses.
	for _, r := range b.records[min(first+readAhead, len(b.records)):min(end+readAhead, len(b.records))] {
		b.seg.PrefetchWithKey(r)
	}
	for i := first; i < end; i++ {
		visit(b.records[i], b.values[i])
	}
}

// visitCurrent visits a group's records, whose baseline lies from first to end.
func (b *baseline) visitCurrent(current []shm.Record, first, end int, visit func(shm.Record, uint64)) {
	listed := make(map[shm.Record]uint64, end-first)
	for i := first; i < end; i++ {
		listed[b.records[i]] = b.values[i]
	}
	for _, r := range current {
		before, existed := listed[r]
		if !existed {
			before = noValue
		}
		visit(r, before)
	}
}
