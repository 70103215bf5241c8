package keyindex

import "github.com/shmetrics/shmetrics/shm"

// chains mirrors the dictionary's chains in two flat arrays, which hold no
// pointers and so cost the garbage collector nothing.
type chains struct {
	heads []nodeID // by bucket
	nodes []node   // an unused one holds the zero Record
	free  nodeID
}

// A nodeID is one more than an index into nodes. Zero ends a list.
type nodeID uint32

type node struct {
	record shm.Record
	next   nodeID
}

func (c *chains) list(bucket uint32, buf []shm.Record) []shm.Record {
	if c.heads == nil {
		return buf
	}
	for id := c.heads[bucket]; id != 0; id = c.nodes[id-1].next {
		buf = append(buf, c.nodes[id-1].record)
	}
	return buf
}

func (c *chains) replace(bucket uint32, records []shm.Record, buckets uint32) {
	if c.heads == nil {
		c.heads = make([]nodeID, buckets)
	}
	for c.heads[bucket] != 0 {
		id := c.heads[bucket]
		c.heads[bucket] = c.nodes[id-1].next
		c.nodes[id-1], c.free = node{next: c.free}, id
	}
	for i := len(records) - 1; i >= 0; i-- {
		if c.free == 0 {
			c.nodes = append(c.nodes, node{})
			c.free = nodeID(len(c.nodes))
		}
		id := c.free
		c.free = c.nodes[id-1].next
		c.nodes[id-1], c.heads[bucket] = node{records[i], c.heads[bucket]}, id
	}
}
