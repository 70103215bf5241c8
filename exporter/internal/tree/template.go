package tree

import (
	"math/bits"

	"github.com/shmetrics/shmetrics/exporter/internal/linegzip"
)

// An EntrySet is some of a leaf's entries, by index.
type EntrySet [(maxEntries + 63) / 64]uint64

// Add puts entry i in the set.
func (s *EntrySet) Add(i int) { s[uint(i)/64] |= 1 << (uint(i) % 64) }

// Has reports whether entry i is in the set.
func (s *EntrySet) Has(i int) bool { return s[uint(i)/64]>>(uint(i)%64)&1 != 0 }

// Len returns the number of entries in the set.
func (s *EntrySet) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

type keptTemplate struct {
	hidden   EntrySet
	template *linegzip.Template
}

// Template returns the template for compressing the lines of the entries that are not hidden.
// It keeps what build returns until the leaf changes, or other entries are hidden.
// Every caller must print an entry's line in the same way, but for its number.
func (l *Leaf) Template(hidden EntrySet, build func() *linegzip.Template) *linegzip.Template {
	kept := l.template.Load()
	if kept == nil || kept.hidden != hidden {
		kept = &keptTemplate{hidden, build()}
		l.template.Store(kept)
	}
	return kept.template
}
