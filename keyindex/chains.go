package keyindex

import (
	"slices"

	"github.com/shmetrics/shmetrics/shm"
)

// chains mirrors the dictionary's chains in flat arrays, which hold no
// pointers and so cost the garbage collector nothing.
type chains struct {
	heads       []nodeID          // by bucket
	sparseHeads map[uint32]nodeID // in place of heads, for an index of few records
	records     []shm.Record      // by node; an unused one holds the zero Record
	next        []nodeID          // by node
	free        nodeID
}

// A nodeID is one more than an index into records and next. Zero ends a list.
type nodeID uint32

func (c *chains) head(bucket uint32) nodeID {
	if c.heads == nil {
		return c.sparseHeads[bucket]
	}
	return c.heads[bucket]
}

func (c *chains) setHead(bucket uint32, id nodeID, buckets uint32) {
	switch {
	case c.sparseHeads == nil && c.heads == nil:
		c.heads = make([]nodeID, buckets)
		c.heads[bucket] = id
	case c.sparseHeads == nil:
		c.heads[bucket] = id
	case id == 0:
		delete(c.sparseHeads, bucket)
	default:
		c.sparseHeads[bucket] = id
	}
}

func (c *chains) list(bucket uint32, buf []shm.Record) []shm.Record {
	for id := c.head(bucket); id != 0; id = c.next[id-1] {
		buf = append(buf, c.records[id-1])
	}
	return buf
}

func (c *chains) replace(bucket uint32, records []shm.Record, buckets uint32) {
	head := c.head(bucket)
	for head != 0 {
		c.move(&head, &c.free, shm.Record{})
	}
	for _, r := range slices.Backward(records) {
		if c.free == 0 {
			c.records = append(c.records, shm.Record{})
			c.next = append(c.next, 0)
			c.free = nodeID(len(c.next))
		}
		c.move(&c.free, &head, r)
	}
	c.setHead(bucket, head, buckets)
}

// move makes the first node of one list the first of another, holding r.
func (c *chains) move(from, to *nodeID, r shm.Record) {
	id := *from
	*from = c.next[id-1]
	c.records[id-1] = r
	c.next[id-1] = *to
	*to = id
}

// reserve makes room for n records in all. Growing by steps would copy each several times.
func (c *chains) reserve(n int) {
	more := max(n-len(c.records), 0)
	c.records = slices.Grow(c.records, more)
	c.next = slices.Grow(c.next, more)
}
