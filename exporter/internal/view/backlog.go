package view

import (
	"iter"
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

	// Once there are many ranges, new series collect in incoming. Another goroutine
	// puts each full batch into the ranges, and has those and spare to itself until filing is done.
	incoming, spare chunk
	filing          *sync.WaitGroup
}

const (
	sampleSize   = 4096
	rangeCount   = 256
	chunkEntries = 64
	batchEntries = 1024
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

func (c *chunk) add(key []byte, r shm.Record) {
	c.keys = append(c.keys, key...)
	c.entries = append(c.entries, chunkEntry{r, uint32(len(c.keys))})
}

func (c chunk) all() iter.Seq[waitingSeries] {
	return func(yield func(waitingSeries) bool) {
		start := uint32(0)
		for _, e := range c.entries {
			if !yield(waitingSeries{c.keys[start:e.keyEnd], e.record}) {
				return
			}
			start = e.keyEnd
		}
	}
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
		*b = backlog{ranges: make([]keyRange, 1), filing: new(sync.WaitGroup)}
	}
	if b.splitters == nil {
		b.addToSample(values, r)
		return
	}
	b.incoming.add(values, r)
	if len(b.incoming.entries) == batchEntries {
		b.filing.Wait()
		batch := b.incoming
		b.incoming = chunk{b.spare.entries[:0], b.spare.keys[:0]}
		b.spare = batch
		b.filing.Go(func() { b.file(batch) })
	}
}

// addToSample replaces the one range with many, once it knows enough keys.
func (b *backlog) addToSample(key []byte, r shm.Record) {
	b.ranges[0].add(key, r)
	b.added++
	if b.added < sampleSize {
		return
	}
	sample := b.ranges[0]
	b.splitters = newSplitters(new(rangeSorter).sorted(sample))
	b.ranges = make([]keyRange, rangeCount)
	for _, c := range sample {
		b.file(c)
	}
}

// file puts each series of a chunk into its range.
func (b *backlog) file(c chunk) {
	for s := range c.all() {
		b.ranges[b.splitters.rangeOf(s.key)].add(s.key, s.record)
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
	last.add(key, r)
}

// drain hands each range's series to load, in order, and then drops the range. It stops
// after a range for which load fails. Nothing may be added until the backlog is empty.
//
// Another goroutine sorts the next range meanwhile, which takes about as long as loading one.
func (b *backlog) drain(sorters *[2]rangeSorter, load func([]waitingSeries) error) (err error) {
	if b.empty() {
		return nil
	}
	b.filing.Wait()
	b.file(b.incoming)
	b.incoming = chunk{}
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
