package shm

import "fmt"

// ceilingFactor is MaxSize as a multiple of Size, unless MaxSize is set.
const ceilingFactor = 4

// sizes checks the options, and returns Size and MaxSize in whole pages.
func (o Options) sizes() (size, ceiling int64, err error) {
	if size, err = roundSize(o.Size); err != nil {
		return 0, 0, err
	}
	if o.MaxSize == 0 {
		return size, min(ceilingFactor*size, MaxSize), nil
	}
	if ceiling, err = roundSize(o.MaxSize); err != nil {
		return 0, 0, fmt.Errorf("MaxSize: %w", err)
	}
	if o.Size != 0 && ceiling < size {
		return 0, 0, fmt.Errorf("MaxSize of %d bytes is below the Size of %d", o.MaxSize, o.Size)
	}
	return min(size, ceiling), ceiling, nil
}

// A volume is the room in a file system, in bytes.
type volume struct {
	total, available int64
	suitsHoles       bool // it is a tmpfs with pages of 4 KiB
}

// planFile returns the header of a new file in a file system with so much room.
func planFile(opts Options, v volume, boot uint64) (header, error) {
	size, ceiling, err := opts.sizes()
	if err != nil {
		return header{}, err
	}
	if opts.MaxSize != 0 && ceiling == size && size <= v.available {
		return newHeader(size, boot), nil // it takes all its memory now
	}
	// The tables grow with the ceiling, so one beyond the file system's room only wastes
	// memory. But a file system that is full for now must not lower Size for good.
	ceiling = max(min(ceiling, v.available), min(size, v.total), MinSize) &^ (pageBytes - 1)
	size = min(size, ceiling)
	h := newHeader(ceiling, boot)
	l := layoutOf(ceiling)
	h[hRoom] = uint64(size)
	h[hPaged] = uint64(l.nextPagedEnd(l.heap.first, size))
	return h, nil
}
