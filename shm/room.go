package shm

// HasRoom reports whether a worker would find room for a block of so many bytes,
// growing the heap if it must. It changes nothing.
func (s *Segment) HasRoom(bytes int, spec Spec) bool {
	end := s.pagedEnd()
	obtainable := max(s.store.available()-s.holeBytes(), 0) / wordSize / growthWords * growthWords
	end = offset(max(int64(end), min(int64(end)+obtainable, int64(s.layout.roomEnd(s.size())))))
	_, size := classOf(offset(min((max(bytes, 1)+wordSize-1)/wordSize, maxBlockWords)))
	_, result := s.findRun(s.layout.heap.first, s.limitFor(end, spec), size, unbounded)
	return result == runFound
}
