// Package shm is a dictionary that many processes share through one mapped file.
//
// A [Record] is a key of bytes with a fixed number of 64-bit cells, and may
// gain further cells as [Extension] blocks. No operation waits for another
// process: one that is killed or stopped at any instruction leaves nothing
// that the others cannot finish or ignore. Memory is reused at once after a
// sweep, yet a process that still holds a deleted record cannot change
// whatever took its place; see [Cells].
//
// Keys that start with a zero byte form the catalog, which [Segment.Catalog]
// lists without visiting the rest.
//
// The package keyindex lists the records. Most programs want the package
// metrics, which is built on both. In a segment that it uses too, keys that
// start with the bytes 00 46, or with a byte above 7F, are that package's.
package shm

import "errors"

// The errors of this package match one of these, or an error of the operating
// system, with [errors.Is].
var (
	ErrUnsupported = errors.New("shared segments are unsupported here: they need Linux on amd64 or arm64")
	ErrNotSegment  = errors.New("not a shmetrics segment")
	ErrVersion     = errors.New("segment has another format version")
	ErrCorrupt     = errors.New("segment is damaged")
	ErrFull        = errors.New("segment is full")
	ErrTooLarge    = errors.New("record is too large")
	ErrGone        = errors.New("record does not exist")
	ErrBusy        = errors.New("another process is sweeping")
	ErrReadOnly    = errors.New("segment is not open for this kind of write")
	ErrClosed      = errors.New("segment is closed")
	ErrCeiling     = errors.New("the size is above the segment's MaxSize")
	ErrInUse       = errors.New("a worker is attached")
)
