package view

import (
	"bytes"
	"math/bits"
	"slices"
	"sort"
	"sync"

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
	splitters *splitters // nil while there is one range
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

// A waitingSeries is a series with its label values as its key.
type waitingSeries struct {
	key    []byte
	record shm.Record
}

func (b *backlog) empty() bool { return len(b.ranges) == 0 }

// add keeps a copy of a series' label values.
func (b *backlog) add(values []byte, r shm.Record) {
	if b.empty() {
		*b = backlog{ranges: make([]keyRange, 1)}
	}
	b.put(values, r)
	b.added++
	if b.added == sampleSize {
		b.divide()
	}
}

func (b *backlog) put(key []byte, r shm.Record) {
	i := 0
	if b.splitters != nil {
		i = b.splitters.rangeOf(key)
	}
	b.ranges[i].add(key, r)
}

// divide replaces the one range with many.
func (b *backlog) divide() {
	sample := new(rangeSorter).sorted(b.ranges[0])
	b.splitters = newSplitters(sample)
	b.ranges = make([]keyRange, rangeCount)
	for _, s := range sample {
		b.put(s.key, s.record)
	}
}

// splitters are the least key of each range but the first.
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

// drain hands each range's series to load, in order, and then drops the range. It stops
// after a range for which load fails. Nothing may be added until the backlog is empty.
//
// Another goroutine sorts the next range meanwhile, which takes about as long as loading one.
func (b *backlog) drain(sorters *[2]rangeSorter, load func([]waitingSeries) error) (err error) {
	if b.empty() {
		return nil
	}
	next := sorters[0].sorted(b.ranges[0])
	for turn := 1; !b.empty() && err == nil; turn++ {
		current := next
		var sorting sync.WaitGroup
		if len(b.ranges) > 1 {
			sorting.Go(func() { next = sorters[turn%2].sorted(b.ranges[1]) })
		}
		err = load(current)
		sorting.Wait()
		b.ranges[0] = nil
		b.ranges = b.ranges[1:]
	}
	if b.empty() {
		*b = backlog{}
	}
	return err
}
