// Package processor has what Go does not offer of the processor that runs a
// goroutine: its number in the runtime, yielding it, and prefetching.
package processor

import _ "unsafe" // for linkname

// The runtime keeps these three open to outside packages (go.dev/issue/67401).

// Pin returns what ID does. Call Unpin at once.
//
//go:linkname Pin runtime.procPin
func Pin() int

// Unpin lets the goroutine be preempted again.
//
//go:linkname Unpin runtime.procUnpin
func Unpin()

// Yield lets the goroutines and timers that wait for this processor run. Unlike
// runtime.Gosched it wakes no other processor, and seldom looks at the queue that all share.
//
//go:linkname Yield runtime.goyield
func Yield()

// ID returns a number below GOMAXPROCS. It is only a hint: the goroutine may move at once.
func ID() int {
	id := Pin()
	Unpin()
	return id
}
