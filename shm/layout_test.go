package shm

import (
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

// These figures are the format: docs/format.md gives the same.
func TestLayoutIsPinned(t *testing.T) {
	for size, want := range map[int64]layout{
		MinSize:     {span{256, 128}, span{384, 256}, span{640, 512}, span{1152, 128}, span{1280, 6912}},
		DefaultSize: {span{256, 16384}, span{16640, 16384}, span{33024, 262144}, span{295168, 65536}, span{360704, 3833600}},
	} {
		if got := layoutOf(size); got != want {
			t.Errorf("layout of %d bytes = %v, want %v", size, got, want)
		}
	}
	l := layoutOf(MaxSize)
	expect.AtMost(t, l.buckets.length, 1<<hintShift)
	expect.Equal(t, int64(l.heap.end())*wordSize, MaxSize)
	if string(newHeader(MinSize, 0).bytes()[:8]) != "SHMETRIC" {
		t.Error("the magic has changed")
	}
}

func TestSizeClasses(t *testing.T) {
	lastClass := -1
	lastSize := offset(0)
	for words := offset(1); words <= maxBlockWords; words++ {
		class, size := classOf(words)
		expect.AtLeast(t, size, words)
		expect.AtMost(t, size, words+words/8)
		if class == lastClass+1 {
			expect.NotEqual(t, size, lastSize)
		} else {
			expect.Equal(t, size, lastSize)
		}
		expect.AtMost(t, class, lastClass+1)
		lastClass = class
		lastSize = size
	}
	expect.Equal(t, lastClass+1, sizeClasses)
	expect.Less(t, hCursors+lastClass, headerWords)
	expect.AtMost(t, blockCells+MaxCells+wordsFor(MaxKeyLen), maxBlockWords)
}

// The sums are those of CPython 3.11's siphash13 with a zero key.
func TestHashIsSipHash13(t *testing.T) {
	for text, want := range map[string]uint64{"a": 0x407448d2b89b1813, "12345678": 0x3489982430560a87, "the quick brown fox": 0x5a17575ad3449cba} {
		if got := (hashKey{}).sum([]byte(text)); got != want {
			t.Errorf("sum(%q) = %#x, want %#x", text, got, want)
		}
	}
}
