// Package format holds the tests of the segment as a file: the golden
// segments, and segments with any bytes in them. The package tests/library has the
// C library write on the golden ones.
package format
