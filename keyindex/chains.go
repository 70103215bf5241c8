package keyindex

import (
	"slices"

	"github.com/shmetrics/shmetrics/shm"
)

// bucketsPerList neighbouring buckets share a list. A segment that may still grow has mostly empty ones.
const bucketsPerList = 4

// chains mirrors the dictionary's chains in flat arrays, which hold no
// pointers and so cost the garbage collector nothing.
type chains struct {
	heads       []nodeID          // by list
	sparseHeads map[uint32]nodeID // in place of heads, for an index of few records
	records     []shm.Record      // by node; an unused one holds the zero Record
	next        []nodeID          // by node
	places      []uint8           // by node: which of its list's buckets it is in
	free        nodeID
}

// A nodeID is one more than an index into records, next and places. Zero ends a list.
type nodeID uint32

func listOf(bucket uint32) (list uint32, place uint8) {
	return bucket / bucketsPerList, uint8(bucket % bucketsPerList)
}

func (c *chains) head(list uint32) nodeID {
	if c.heads == nil {
		return c.sparseHeads[list]
	}
	return c.heads[list]
}

func (c *chains) setHead(list uint32, id nodeID, buckets uint32) {
	switch {
	case c.sparseHeads == nil && c.heads == nil:
		c.heads = make([]nodeID, buckets/bucketsPerList+1)
		c.heads[list] = id
	case c.sparseHeads == nil:
		c.heads[list] = id
	case id == 0:
		delete(c.sparseHeads, list)
	default:
		c.sparseHeads[list] = id
	}
}

func (c *chains) list(bucket uint32, buf []shm.Record) []shm.Record {
	list, place := listOf(bucket)
	for id := c.head(list); id != 0; id = c.next[id-1] {
		if c.places[id-1] == place {
			buf = append(buf, c.records[id-1])
		}
	}
	return buf
}

func (c *chains) replace(bucket uint32, records []shm.Record, buckets uint32) {
	list, place := listOf(bucket)
	head := c.head(list)
	for link := &head; *link != 0; {
		if c.places[*link-1] == place {
			c.move(link, &c.free, shm.Record{})
		} else {
			link = &c.next[*link-1]
		}
	}
	for _, r := range slices.Backward(records) {
		if c.free == 0 {
			c.records = append(c.records, shm.Record{})
			c.next = append(c.next, 0)
			c.places = append(c.places, 0)
			c.free = nodeID(len(c.next))
		}
		c.move(&c.free, &head, r)
		c.places[head-1] = place
	}
	c.setHead(list, head, buckets)
}

// move takes the node that one link points to, and puts it before the other's, holding r.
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
	c.places = slices.Grow(c.places, more)
}
