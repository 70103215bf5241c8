package view

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"sort"

	"github.com/shmetrics/shmetrics/shm"
)

// A backlog holds the series that wait for an empty tree, and gives them back in order.
// Putting a million series into a tree one by one waits for memory at every comparison.
//
// It is a sample sort. Series come in the order of their hashes, so the first
// ones divide the keys into ranges of about one size. Each range is then sorted
// within the processor's cache, and freed while the tree grows.
type backlog struct {
	ranges    []keyRange
	splitters [][]byte // the least key of each range but the first
	added     int
}

const (
	sampleSize   = 4096
	rangeCount   = 256
	chunkEntries = 64
)

// A keyRange is a list of chunks, so that growing copies nothing.
type keyRange []chunk

type chunk struct {
	entries []chunkEntry
	keys    []byte
}

type chunkEntry struct {
	record shm.Record
	keyEnd uint32
}

// A waitingSeries is a series with its sort key.
type waitingSeries struct {
	key    []byte
	record shm.Record
}

// toSortKey turns label values into bytes that compare as a tree orders them.
// Adding one makes the terminator, FF, the least byte.
func toSortKey(values []byte) {
	for i := range values {
		values[i]++
	}
}

// fromSortKey undoes toSortKey.
func fromSortKey(key []byte) {
	for i := range key {
		key[i]--
	}
}

func (b *backlog) empty() bool { return len(b.ranges) == 0 }

// add keeps a copy of a series' label values, and spoils the original.
func (b *backlog) add(values []byte, r shm.Record) {
	if b.empty() {
		*b = backlog{ranges: make([]keyRange, 1)}
	}
	toSortKey(values)
	b.put(values, r)
	b.added++
	if b.added == sampleSize {
		b.divide()
	}
}

func (b *backlog) put(key []byte, r shm.Record) {
	i := sort.Search(len(b.splitters), func(i int) bool { return bytes.Compare(key, b.splitters[i]) < 0 })
	b.ranges[i].add(key, r)
}

// divide replaces the one range with many.
func (b *backlog) divide() {
	sample := new(rangeSorter).sorted(b.ranges[0])
	for i := 1; i < rangeCount; i++ {
		b.splitters = append(b.splitters, slices.Clone(sample[i*len(sample)/rangeCount].key))
	}
	b.ranges = make([]keyRange, rangeCount)
	for _, s := range sample {
		b.put(s.key, s.record)
	}
}

func (kr *keyRange) add(key []byte, r shm.Record) {
	if len(*kr) == 0 {
		*kr = keyRange{{}}
	}
	last := &(*kr)[len(*kr)-1]
	if len(last.entries) == chunkEntries {
		*kr = append(*kr, chunk{make([]chunkEntry, 0, chunkEntries), make([]byte, 0, len(last.keys)*9/8)})
		last = &(*kr)[len(*kr)-1]
	}
	last.keys = append(last.keys, key...)
	last.entries = append(last.entries, chunkEntry{r, uint32(len(last.keys))})
}

// takeLowest removes the lowest range, and returns its series in order, with their label
// values for keys. The result is valid until the sorter's next use. Nothing may be added until the backlog is empty.
func (b *backlog) takeLowest(sorter *rangeSorter) []waitingSeries {
	series := sorter.sorted(b.ranges[0])
	for _, c := range b.ranges[0] {
		fromSortKey(c.keys)
	}
	b.ranges[0] = nil
	b.ranges = b.ranges[1:]
	if b.empty() {
		*b = backlog{}
	}
	return series
}

// A rangeSorter is the scratch space for sorting.
type rangeSorter struct {
	arrived, result []waitingSeries
	order           []sortItem
}

// A sortItem stands for a series by eight bytes of its key.
type sortItem struct {
	word  uint64
	index int // in arrived
}

// sorted returns a range's series in order. Of those with one key, it keeps the last to arrive.
func (s *rangeSorter) sorted(kr keyRange) []waitingSeries {
	s.arrived = s.arrived[:0]
	s.order = s.order[:0]
	s.result = s.result[:0]
	for _, c := range kr {
		start := uint32(0)
		for _, e := range c.entries {
			s.order = append(s.order, sortItem{index: len(s.arrived)})
			s.arrived = append(s.arrived, waitingSeries{c.keys[start:e.keyEnd], e.record})
			start = e.keyEnd
		}
	}
	if len(s.order) > 0 {
		s.appendSorted(s.order, 0)
	}
	return s.result
}

// appendSorted appends series whose keys agree before depth to the result. All keys have as many
// terminators and end with one, so keys that agree until they end are equal.
func (s *rangeSorter) appendSorted(items []sortItem, depth int) {
	if len(items) == 1 || depth >= len(s.arrived[items[0].index].key) {
		latest := slices.MaxFunc(items, func(a, b sortItem) int { return cmp.Compare(a.index, b.index) })
		s.result = append(s.result, s.arrived[latest.index])
		return
	}
	for i := range items {
		items[i].word = wordAt(s.arrived[items[i].index].key, depth)
	}
	slices.SortFunc(items, func(a, b sortItem) int { return cmp.Compare(a.word, b.word) })
	for len(items) > 0 {
		same := 1
		for same < len(items) && items[same].word == items[0].word {
			same++
		}
		s.appendSorted(items[:same], depth+8)
		items = items[same:]
	}
}

// wordAt returns eight bytes of a key, padded with zeros.
func wordAt(key []byte, at int) uint64 {
	if at+8 <= len(key) {
		return binary.BigEndian.Uint64(key[at:])
	}
	var padded [8]byte
	copy(padded[:], key[at:])
	return binary.BigEndian.Uint64(padded[:])
}
