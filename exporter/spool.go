package exporter

import (
	"io"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/shmetrics/shmetrics/exporter/internal/budget"
)

// A spool holds a whole page, for a response that must state its length first.
// It compresses each write, which makes a text page about a tenth of its size.
// All writes come before the first read.
type spool struct {
	lease   *budget.Lease
	blocks  [][]byte
	size    int // of the page
	scratch []byte
	unread  []byte // in scratch
}

func (s *spool) Write(p []byte) (int, error) {
	s.scratch = s2.Encode(s.scratch[:cap(s.scratch)], p)
	block := slices.Clone(s.scratch)
	if err := s.lease.Grow(cap(block)); err != nil {
		return 0, err
	}
	s.blocks = append(s.blocks, block)
	s.size += len(p)
	return len(p), nil
}

func (s *spool) Read(p []byte) (n int, err error) {
	for len(s.unread) == 0 {
		if len(s.blocks) == 0 {
			return 0, io.EOF
		}
		if s.scratch, err = s2.Decode(s.scratch, s.blocks[0]); err != nil {
			return 0, err
		}
		s.unread = s.scratch
		s.blocks[0] = nil
		s.blocks = s.blocks[1:]
	}
	n = copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}
