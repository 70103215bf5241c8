// Package formattest holds the tests of the segment as a file: the golden
// segment of each format version, and segments with any bytes in them.
package formattest
