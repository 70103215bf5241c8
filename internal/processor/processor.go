// Package processor tells a goroutine which of the runtime's processors runs it.
package processor

import _ "unsafe" // for linkname

// The runtime keeps these two open to outside packages (go.dev/issue/67401).

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// ID returns a number below GOMAXPROCS. It is only a hint: the goroutine may move at once.
func ID() int {
	id := procPin()
	procUnpin()
	return id
}
