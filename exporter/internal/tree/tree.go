// Package tree keeps a family's series sorted, with their labels ready to print.
//
// A tree has two levels: a sorted list of leaves, each a sorted list of entries
// with one buffer of text. Entries hold no pointers. A scrape copies the list of
// leaves and then needs no lock, since a leaf that it may see is copied before
// it is changed.
package tree

import (
	"slices"
	"sort"
	"sync/atomic"

	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/shm"
)

// maxEntries makes a leaf at most the work between two yields.
const maxEntries = yield.Every

// An Entry is one series. Its record may have been deleted since.
type Entry struct {
	Record     shm.Record
	start, end uint32 // in the leaf's text
}

// A Leaf is a run of series.
type Leaf struct {
	Entries    []Entry
	text       []byte // only ever appended to, so copies of a leaf can share it
	unpacked   int    // entries whose text is out of order or unused
	generation uint64
	derived    atomic.Pointer[Derived]
	template   atomic.Pointer[keptTemplate]
}

// TextSize returns at least the total length of the entries' labels.
func (l *Leaf) TextSize() int { return len(l.text) }

// Labels returns an entry's labels.
func (l *Leaf) Labels(e Entry) Labels { return l.text[e.start:e.end] }

// LabelsOnward returns the leaf's text from entry i's labels on, and the length of those labels.
func (l *Leaf) LabelsOnward(i int) (text []byte, length int) {
	e := &l.Entries[i]
	return l.text[e.start:], int(e.end - e.start)
}

// Derived is a leaf's labels in another encoding.
type Derived struct {
	text []byte
	ends []uint32
}

// At returns the labels of entry i.
func (d *Derived) At(i int) []byte { return d.text[d.ends[i]:d.ends[i+1]] }

// Derive returns the leaf's labels as encode appends them, and keeps that until
// the leaf changes. Every caller must pass the same encode.
func (l *Leaf) Derive(encode func([]byte, Labels) []byte) *Derived {
	if d := l.derived.Load(); d != nil {
		return d
	}
	d := &Derived{make([]byte, 0, len(l.text)+len(l.text)/6), make([]uint32, 1, len(l.Entries)+1)}
	for _, e := range l.Entries {
		d.text = encode(d.text, l.Labels(e))
		d.ends = append(d.ends, uint32(len(d.text)))
	}
	l.derived.Store(d)
	return d
}

// Generations tell trees which leaves a reader may be looking at. Each leaf has
// the generation in which it was made. Those before firstUnshared must not change.
type Generations struct{ current, firstUnshared uint64 }

// Begin precedes a batch of changes. shared says whether any result of Leaves is still in use.
func (e *Generations) Begin(shared bool) {
	e.firstUnshared = 0
	if shared {
		e.current++
		e.firstUnshared = e.current
	}
}

// A Tree holds series whose labels have the same names. It is not safe for concurrent use.
type Tree struct {
	generations *Generations
	leaves      []*Leaf
	lowerBounds []Labels // no entry of leaves[i] is below lowerBounds[i]; the first is unused
}

// New returns an empty tree.
func New(generations *Generations) Tree { return Tree{generations: generations} }

// Leaves appends the leaves, in order.
func (t *Tree) Leaves(buf []*Leaf) []*Leaf { return append(buf, t.leaves...) }

// Len returns the number of entries, deleted series among them.
func (t *Tree) Len() (n int) {
	for _, l := range t.leaves {
		n += len(l.Entries)
	}
	return n
}

// writableLeaf returns leaf i, which it first replaces with a copy if a reader may see it.
func (t *Tree) writableLeaf(i int) *Leaf {
	l := t.leaves[i]
	if l.generation < t.generations.firstUnshared {
		l = &Leaf{Entries: append(make([]Entry, 0, len(l.Entries)+4), l.Entries...), text: l.text, unpacked: l.unpacked, generation: t.generations.current}
		t.leaves[i] = l
	} else if l.derived.Load() != nil || l.template.Load() != nil {
		l.derived.Store(nil)
		l.template.Store(nil)
	}
	return l
}

// Put adds a series, in place of any with the same labels. It keeps a copy of them.
func (t *Tree) Put(labels Labels, r shm.Record) {
	if len(t.leaves) == 0 {
		t.leaves = []*Leaf{{generation: t.generations.current}}
		t.lowerBounds = []Labels{nil}
	}
	i := sort.Search(len(t.lowerBounds)-1, func(i int) bool { return compare(labels, t.lowerBounds[i+1]) < 0 })
	l := t.writableLeaf(i)
	at, found := sort.Find(len(l.Entries), func(i int) int { return compare(labels, l.Labels(l.Entries[i])) })
	if found {
		l.Entries[at].Record = r
		return
	}
	start := uint32(len(l.text))
	l.text = append(l.text, labels...)
	l.unpacked = l.unpacked + 1
	l.Entries = slices.Insert(l.Entries, at, Entry{r, start, uint32(len(l.text))})
	if len(l.Entries) > maxEntries {
		half := len(l.Entries) / 2
		right := t.packed(l, l.Entries[half:], half)
		t.leaves[i] = t.packed(l, l.Entries[:half], half)
		t.leaves = slices.Insert(t.leaves, i+1, right)
		t.lowerBounds = slices.Insert(t.lowerBounds, i+1, slices.Clone(right.Labels(right.Entries[0])))
	}
}

// packed returns a leaf of some of another's entries, with their text in order and room for more.
func (t *Tree) packed(from *Leaf, entries []Entry, more int) *Leaf {
	size := 0
	for _, e := range entries {
		size += int(e.end - e.start)
	}
	l := &Leaf{generation: t.generations.current, Entries: make([]Entry, 0, len(entries)+more), text: make([]byte, 0, size+size*more/len(entries))}
	l.appendEntries(from, entries)
	return l
}

func (l *Leaf) appendEntries(from *Leaf, entries []Entry) {
	for _, e := range entries {
		start := uint32(len(l.text))
		l.text = append(l.text, from.Labels(e)...)
		l.Entries = append(l.Entries, Entry{e.Record, start, uint32(len(l.text))})
	}
}

// Repack repacks the leaves that have changed much, so that a scrape reads
// memory in order and little of it is spare.
func (t *Tree) Repack(loop *yield.Loop) error {
	for i, l := range t.leaves {
		if l.unpacked > len(l.Entries)/4 || cap(l.Entries) > len(l.Entries)+len(l.Entries)/2+8 {
			t.leaves[i] = t.packed(l, l.Entries, len(l.Entries)/16)
			if err := loop.Steps(len(l.Entries)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Prune removes the entries whose records are gone, and joins small leaves.
func (t *Tree) Prune(loop *yield.Loop, alive func(shm.Record) bool) error {
	pruned := Tree{generations: t.generations}
	var kept []Entry
	for i, l := range t.leaves {
		kept = slices.DeleteFunc(append(kept[:0], l.Entries...), func(e Entry) bool { return !alive(e.Record) })
		if err := loop.Steps(len(l.Entries)); err != nil {
			return err
		}
		switch last := len(pruned.leaves) - 1; {
		case len(kept) == 0:
		case last >= 0 && len(pruned.leaves[last].Entries)+len(kept) <= maxEntries/2:
			joined := t.packed(pruned.leaves[last], pruned.leaves[last].Entries, len(kept))
			joined.appendEntries(l, kept)
			pruned.leaves[last] = joined
		default:
			if len(kept) < len(l.Entries) {
				l = t.packed(l, kept, len(kept)/16)
			}
			pruned.leaves = append(pruned.leaves, l)
			pruned.lowerBounds = append(pruned.lowerBounds, t.lowerBounds[i])
		}
	}
	*t = pruned
	return nil
}
