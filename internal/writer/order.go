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
// A family's id depends on the order, so workers must agree on one. It cannot
// simply be the alphabet's: workers of the first release store what they declare.
// So the first order to be registered is kept, and later workers adopt it.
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

// agreeOnOrder returns f's definition with the labels in the order that the segment uses.
//
// If no order is registered yet, f proposes its own. Several workers may do so
// at once, and none waits for another. Each inserts its proposal and stamps it,
// then stamps every other proposal that it finds unstamped. A proposal that it
// does not find was inserted later, and so gets a later stamp than its own. So
// all of them see the same proposal as the earliest, and take that.
func (f *Family) agreeOnOrder(seg *attachment) (*schema.Definition, error) {
	if len(f.Labels) < 2 {
		return f.Definition, nil
	}
	if registered := latestRegistered(seg.orders.of(seg, f.Definition)); registered != nil {
		return registered.Definition, nil
	}
	own, err := f.insertRecord(seg, f.proposal())
	if err != nil {
		return nil, err
	}
	// A death from here on leaves an empty family, which the sweeper removes.
	failpoint.Here("register/proposed")
	if _, err := stampProposal(seg, own); err != nil {
		return nil, err
	}
	proposals := seg.orders.of(seg, f.Definition)
	winner := latestRegistered(proposals)
	if winner == nil {
		if winner, err = earliestProposal(seg, proposals); err != nil {
			return nil, err
		}
	}
	if winner == nil { // damage in its chain hides even our own
		return f.Definition, nil
	}
	for _, lost := range proposals {
		if lost.Record == own && lost != winner && lost.Registered == 0 {
			seg.Delete(own) // or it would count as a conflict for a minute
		}
	}
	return winner.Definition, nil
}

// proposal returns f's definition in the order that it was last stored in.
// After a change of file, workers of the first release bring that order with them.
func (f *Family) proposal() *schema.Definition {
	last := f.stored.Load()
	if last == nil || last.declared == nil {
		return f.Definition
	}
	d := *f.Definition
	d.Labels = nil
	for _, i := range last.declared {
		d.Labels = append(d.Labels, f.Labels[i])
	}
	return &d
}

// latestRegistered returns the family that the page shows, or nil if all are only proposals.
func latestRegistered(families []*schema.Family) *schema.Family {
	schema.ResolveConflicts(families)
	if len(families) == 0 || families[0].Registered == 0 {
		return nil
	}
	return families[0]
}

func earliestProposal(seg *attachment, proposals []*schema.Family) (earliest *schema.Family, err error) {
	var earliestStamp uint64
	for _, proposal := range proposals {
		stamp, err := stampProposal(seg, proposal.Record)
		if err != nil {
			return nil, err
		}
		if earliest == nil || stamp < earliestStamp {
			earliest = proposal
			earliestStamp = stamp
		}
	}
	return earliest, nil
}

// stampProposal gives a family's record a proposal's stamp if it has none, and returns the one that it has.
func stampProposal(seg *attachment, r shm.Record) (uint64, error) {
	stamp, err := seg.Stamp(0)
	if err != nil {
		return 0, err
	}
	p := familyRecord{attachment: seg, record: r, cells: seg.Cells(r)}
	p.update(schema.CellProposed, func(old uint64) uint64 { return cmp.Or(old, stamp) })
	stamp = uint64(p.setting(schema.CellProposed))
	if stamp == 0 {
		return 0, shm.ErrGone
	}
	return stamp, nil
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
