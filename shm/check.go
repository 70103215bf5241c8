package shm

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"slices"

	"github.com/shmetrics/shmetrics/internal/base/yield"
)

// A Report is what Check found. On a segment that is being written its figures
// are approximate, but its faults are real.
type Report struct {
	Records    int
	Extensions int
	// Garbage is the bytes that the next sweep should free.
	Garbage int64
	// Faults say what is wrong and where, up to 100 of them. Each matches ErrCorrupt.
	Faults []error
}

const maxFaults = 100

type checker struct {
	*Segment
	report  Report
	loop    yield.Loop
	garbage []uint64
	blocks  []sizedBlock
	chain   []member
	exts    []Extension
}

type sizedBlock struct {
	block
	length offset
}

// Check verifies the segment's invariants. It takes no lock and writes nothing.
func (s *Segment) Check(ctx context.Context) (Report, error) {
	c := &checker{Segment: s, loop: yield.New(ctx)}
	var err error
	if s.Guard(func() { err = c.run() }) != nil || s.truncated.Load() {
		c.report.Faults = slices.Insert(c.report.Faults, 0, errTruncated)
	}
	return c.report, err
}

func (c *checker) fault(err error) {
	if err != nil && len(c.report.Faults) < maxFaults {
		c.report.Faults = append(c.report.Faults, err)
	}
}

func (c *checker) run() error {
	c.checkRing()
	c.garbage = c.snapshotBitmap()
	c.eachPendingAlloc(func(sp span) { clearBits(c.garbage, sp) })
	for b := range bucketID(c.buckets()) {
		if c.chainLink(b).head() == 0 {
			continue
		}
		c.checkChain(b)
		if err := c.loop.Steps(len(c.chain)); err != nil {
			return err
		}
	}
	for _, w := range c.garbage {
		c.report.Garbage += int64(bits.OnesCount64(w)) * wordSize
	}
	c.checkOverlaps()
	return c.checkFreeMemory()
}

func (c *checker) checkRing() {
	keys, deletes := c.Counts()
	if n := keys + deletes; n > 0 {
		if _, ok := c.change(n - 1); !ok && c.isNext(n) {
			c.fault(fmt.Errorf("%w: the ring lacks its last change, number %d", ErrCorrupt, n-1))
		}
	}
}

func (c *checker) checkChain(b bucketID) {
	inBucket := func(err error) {
		if err != nil {
			c.fault(fmt.Errorf("bucket %d: %w", b, err))
		}
	}
	var damage error
	c.chain, damage = c.members(b, c.chain[:0])
	inBucket(damage)
	seen := map[string]Record{}
	for _, m := range c.chain {
		inBucket(c.checkBlock(m.block, m.span(), m.dead))
		key, err := c.Key(m.Record, nil)
		if err != nil {
			continue
		}
		if twin, ok := seen[string(key)]; ok && c.Alive(twin) {
			inBucket(damageAt(m.at, "a key is alive twice"))
		}
		seen[string(key)] = m.Record
		c.report.Records++
		inBucket(c.checkExtensions(m.Record))
	}
}

func (c *checker) checkExtensions(r Record) (err error) {
	c.exts, _, err = c.extensions(r, c.exts[:0])
	if !c.Alive(r) {
		return nil
	}
	for _, e := range c.exts {
		c.report.Extensions++
		err = cmp.Or(err, c.checkBlock(e.block, e.span(), false))
	}
	return err
}

// checkBlock verifies a block that was linked a moment ago. Its state is zeroed
// before anything else, so what was read before an unchanged state is its own.
func (c *checker) checkBlock(b block, sp span, dead bool) (err error) {
	c.blocks = append(c.blocks, sizedBlock{b, sp.length})
	for i, mask := range maskWords(sp) {
		if c.bitmap(i).Load()&mask != mask {
			err = damageAt(b.at, "a block lies in memory that is marked free")
		}
	}
	for i, cells := 0, c.cellsOf(b); i < len(cells); i++ {
		if cells[i].Load() == 0 {
			err = damageAt(b.at, "a cell is blank")
		}
	}
	if !dead {
		clearBits(c.garbage, sp)
	}
	if !c.notFreed(b) {
		return nil
	}
	return err
}

func (c *checker) notFreed(b block) bool { return c.state(b).incarnation() == b.incarnation }

func (c *checker) checkOverlaps() {
	slices.SortFunc(c.blocks, func(a, b sizedBlock) int { return cmp.Compare(a.at, b.at) })
	for i := 1; i < len(c.blocks); i++ {
		// Blocks seen at different times may have followed each other in one place.
		if a, b := c.blocks[i-1], c.blocks[i]; a.at+a.length > b.at && c.notFreed(a.block) && c.notFreed(b.block) {
			c.fault(damageAt(b.at, "two blocks overlap"))
		}
	}
}

func (c *checker) checkFreeMemory() error {
	// Reading a hole would give it a page.
	first := c.layout.heap.first
	for i, mask := range maskWords(span{first, c.usedEnd() - first}) {
		for free := mask &^ c.bitmap(i).Load(); free != 0; free &= free - 1 {
			if at := i*64 + offset(bits.TrailingZeros64(free)); c.staysNonZero(at) {
				c.fault(damageAt(at, "free memory is not zero"))
				break
			}
		}
		if err := c.loop.Step(); err != nil {
			return err
		}
	}
	return nil
}

// staysNonZero reports whether a free word is not zero. It looks many times, since a word can be taken, written and freed between two loads.
func (c *checker) staysNonZero(at offset) bool {
	for range 64 {
		if c.words[at].Load() == 0 || c.bitmap(at/64).Load()>>(at%64)&1 != 0 {
			return false
		}
	}
	return true
}
