package writer

import (
	"cmp"
	"slices"
	"sync"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A labelOrder translates between the order in which a worker declared a
// family's labels and the order in which the segment has them.
//
// A family's id depends on the order, so workers must agree on one. The first order
// to be registered is kept, and later workers adopt it.
type labelOrder struct {
	storedID schema.ID
	// declared has, for each stored label, its index among the declared ones, and
	// stored is the reverse. Both are nil if the orders are the same.
	declared, stored []int
}

func newLabelOrder(declared []string, stored *schema.Definition) labelOrder {
	o := labelOrder{storedID: stored.ID()}
	if !slices.Equal(declared, stored.Labels) {
		for i, name := range stored.Labels {
			o.declared = append(o.declared, slices.Index(declared, name))
			o.stored = append(o.stored, slices.Index(stored.Labels, declared[i]))
		}
	}
	return o
}

// storedKey returns the segment's key for a handle's key.
func (o *labelOrder) storedKey(key []byte) []byte {
	if o.declared == nil {
		return key
	}
	stored := append(make([]byte, 0, len(key)), o.storedID[:]...)
	return appendReordered(stored, key[len(o.storedID):], o.declared)
}

// declaredValues returns the values of a stored key in the declared order.
func (o *labelOrder) declaredValues(values []byte) []byte {
	if o.declared == nil {
		return values
	}
	return appendReordered(nil, values, o.stored)
}

// appendReordered appends the values that have these indexes. An overflow series has no values to reorder.
func appendReordered(buf, values []byte, indexes []int) []byte {
	starts := make([]int, 1, 16)
	for i, b := range values {
		if b == schema.Terminator {
			starts = append(starts, i+1)
		}
	}
	if len(starts) != len(indexes)+1 {
		return append(buf, values...)
	}
	for _, i := range indexes {
		buf = append(buf, values[starts[i]:starts[i+1]]...)
	}
	return buf
}

// insertInAgreedOrder returns f's record, and its definition with the labels in the order that the segment uses.
//
// Two workers may insert different orders at the same moment. So each looks again
// after its insertion, and at least one of them finds the other's. That one takes
// its own order back and starts over.
func (f *Family) insertInAgreedOrder(seg *attachment) (*schema.Definition, shm.Record, error) {
	if len(f.Labels) < 2 {
		r, err := f.insertRecord(seg, f.Definition)
		return f.Definition, r, err
	}
	// Only the agreed order is ever registered, so most workers need not read the other families.
	if own, err := seg.Lookup(f.id.FamilyKey()); err == nil && isRegistered(seg, own) {
		return f.Definition, own, goneUnless(seg.Touch(own))
	}
	d := f.Definition
	if orders := seg.orders.of(seg, d); len(orders) > 0 {
		latest := slices.MaxFunc(orders, func(a, b *schema.Family) int { return cmp.Compare(a.Registered, b.Registered) })
		if latest.Registered != 0 {
			return latest.Definition, latest.Record, goneUnless(seg.Touch(latest.Record))
		}
		d = latest.Definition
	}
	r, err := f.insertRecord(seg, d)
	if err != nil {
		return nil, r, err
	}
	// A death here leaves an empty family, whose order the next worker adopts.
	failpoint.Here("register/inserted")
	orders := seg.orders.of(seg, d)
	isRival := func(other *schema.Family) bool { return other.Record != r }
	isOwnAndRegistered := func(own *schema.Family) bool { return own.Record == r && own.Registered != 0 }
	if slices.ContainsFunc(orders, isRival) && !slices.ContainsFunc(orders, isOwnAndRegistered) {
		// Another worker may be adopting it. Its registration clears the idle mark.
		deleteIf(seg.Segment, r, func() bool {
			own, err := schema.ReadFamily(seg.Segment, r)
			return err == nil && own.Registered == 0
		})
		return nil, r, shm.ErrGone
	}
	return d, r, nil
}

func isRegistered(seg *attachment, family shm.Record) bool {
	var stamp [1]uint64
	return seg.Read(family, schema.CellRegistered, stamp[:]) == nil && stamp[0] != 0
}

func goneUnless(alive bool) error {
	if alive {
		return nil
	}
	return shm.ErrGone
}

// An orderIndex finds the families of a segment that differ only in the order of their labels.
type orderIndex struct {
	mu       sync.Mutex
	follower schema.CatalogFollower
	seen     map[shm.Record]bool
	records  map[schema.ID][]shm.Record // by UnorderedID
}

// of returns the segment's families that are d in any order of its labels.
func (x *orderIndex) of(seg *attachment, d *schema.Definition) (families []*schema.Family) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.sync(seg.Segment)
	for _, r := range x.records[d.UnorderedID()] {
		found, err := schema.ReadFamily(seg.Segment, r)
		if err == nil && found.EqualButForOrder(d) {
			families = append(families, &found)
		}
	}
	return families
}

func (x *orderIndex) sync(seg *shm.Segment) {
	if x.seen == nil {
		x.seen = map[shm.Record]bool{}
		x.records = map[schema.ID][]shm.Record{}
	}
	var chain []shm.Record
	x.follower.Follow(seg, func(bucket uint32) {
		chain, _ = seg.Chain(bucket, chain[:0])
		for _, r := range chain {
			if x.seen[r] {
				continue
			}
			x.seen[r] = true
			if found, err := schema.ReadFamily(seg, r); err == nil && len(found.Labels) > 1 {
				id := found.UnorderedID()
				x.records[id] = append(x.records[id], r)
			}
		}
	})
}
