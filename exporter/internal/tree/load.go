package tree

import (
	"slices"

	"github.com/shmetrics/shmetrics/shm"
)

// loadedEntries leaves a loaded leaf room for some insertions before it splits.
const loadedEntries = maxEntries * 7 / 8

// A Loader adds series in order at the end of a tree, with no comparisons.
// The zero Loader is ready, and may serve one tree after another.
type Loader struct{ pending Leaf }

// Empty reports whether the tree has no leaves.
func (t *Tree) Empty() bool { return len(t.leaves) == 0 }

// Append adds a series that is above all the tree's. It keeps a copy of the labels.
// Flush must follow before any other use of the tree.
func (l *Loader) Append(t *Tree, labels Labels, r shm.Record) {
	start := uint32(len(l.pending.text))
	l.pending.text = append(l.pending.text, labels...)
	l.pending.Entries = append(l.pending.Entries, Entry{r, start, uint32(len(l.pending.text))})
	if len(l.pending.Entries) == loadedEntries {
		l.Flush(t)
	}
}

// Flush makes a leaf of the series that Append has kept back.
func (l *Loader) Flush(t *Tree) {
	if len(l.pending.Entries) == 0 {
		return
	}
	leaf := t.packed(&l.pending, l.pending.Entries, 0)
	var lowerBound Labels
	if !t.Empty() {
		lowerBound = slices.Clone(leaf.Labels(leaf.Entries[0]))
	}
	t.leaves = append(t.leaves, leaf)
	t.lowerBounds = append(t.lowerBounds, lowerBound)
	l.pending.Entries = l.pending.Entries[:0]
	l.pending.text = l.pending.text[:0]
}
