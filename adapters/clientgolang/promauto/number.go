package promauto

import (
	"math"
	"sync/atomic"
)

// A steppedNumber is a float that is kept as an integer while it is whole. A step is
// then one atomic addition, which costs half as much as a swap of a float.
//
// Any goroutine may add to whole at any time. The methods need the owner's lock.
type steppedNumber struct {
	whole atomic.Int64
	rest  float64 // zero while the number is whole
}

func (n *steppedNumber) isWhole() bool { return math.Float64bits(n.rest) == 0 }

func (n *steppedNumber) load() float64 {
	if whole := n.whole.Load(); whole != 0 {
		return n.rest + float64(whole)
	}
	return n.rest // which may be -0
}

func (n *steppedNumber) store(value float64) {
	whole, rest := split(value)
	n.whole.Store(whole)
	n.rest = rest
}

func (n *steppedNumber) add(step float64) {
	old := n.whole.Load()
	whole, rest := split(n.rest + float64(old) + step)
	n.whole.Add(whole - old) // keeps the steps that came meanwhile
	n.rest = rest
}

// split returns a value as either an integer or a float. The other result is zero.
func split(value float64) (whole int64, rest float64) {
	const exactLimit = 1 << 52
	whole = int64(value)
	if math.Abs(value) < exactLimit && math.Float64bits(float64(whole)) == math.Float64bits(value) {
		return whole, 0
	}
	return 0, value
}
