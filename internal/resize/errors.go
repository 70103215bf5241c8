// Package resize has the errors of changing a segment's size. They are not in
// the package shm, since resizing is no part of its API.
package resize

import "errors"

var (
	// ErrCeiling means that a segment cannot grow as far as was asked while it is in use.
	ErrCeiling = errors.New("the size is above the segment's MaxSize")
	// ErrInUse means that a worker is attached, or attached during a rebuild.
	ErrInUse = errors.New("a worker is attached")
	// ErrLateWorker means that the segment was rebuilt, but a worker that cannot
	// stop a rebuild attached to the old file at the last moment.
	ErrLateWorker = errors.New("a worker of the first release attached just as the file was replaced, and loses its first second of counts")
)
