//go:build !failpoints

// Package failpoint names the gaps between shared writes, so that a test can
// stop or kill a process in one. Without the build tag "failpoints" a call
// compiles to nothing.
package failpoint

// Here marks a gap.
func Here(string) {}
