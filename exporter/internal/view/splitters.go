package view

import (
	"bytes"
	"math/bits"
	"slices"
	"sort"
)

// splitters are the least key of each of a backlog's ranges but the first.
type splitters struct {
	keys   [rangeCount - 1][]byte
	prefix []byte                 // that all keys share
	words  [rangeCount - 1]uint64 // of each key, after the prefix
}

func newSplitters(sample []waitingSeries) *splitters {
	s := new(splitters)
	for i := range s.keys {
		s.keys[i] = slices.Clone(sample[(i+1)*len(sample)/rangeCount].key)
	}
	for s.prefix = s.keys[0]; !bytes.HasPrefix(s.keys[len(s.keys)-1], s.prefix); {
		s.prefix = s.prefix[:len(s.prefix)-1]
	}
	for i, key := range s.keys {
		s.words[i] = wordAt(key, len(s.prefix))
	}
	return s
}

// rangeOf returns how many splitters are at most the key. It compares whole keys only where their words do not decide.
func (s *splitters) rangeOf(key []byte) int {
	if !bytes.HasPrefix(key, s.prefix) {
		return s.search(key, 0)
	}
	word := wordAt(key, len(s.prefix))
	below := 0
	for step := rangeCount / 2; step > 0; step /= 2 {
		// No branch on the comparison, which the processor could not predict.
		_, isBelow := bits.Sub64(s.words[below+step-1], word, 0)
		below += step & -int(isBelow)
	}
	if below < len(s.words) && s.words[below] == word {
		return s.search(key, below)
	}
	return below
}

func (s *splitters) search(key []byte, from int) int {
	return from + sort.Search(len(s.keys)-from, func(i int) bool { return compareKeys(key, s.keys[from+i]) < 0 })
}
