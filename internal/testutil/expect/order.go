package expect

import (
	"cmp"
	"testing"
)

// Less asserts that got < bound.
func Less[T cmp.Ordered](t testing.TB, got, bound T) {
	t.Helper()
	inOrder(t, got < bound, got, "less than", bound)
}

// AtMost asserts that got <= bound.
func AtMost[T cmp.Ordered](t testing.TB, got, bound T) {
	t.Helper()
	inOrder(t, got <= bound, got, "at most", bound)
}

// Greater asserts that got > bound.
func Greater[T cmp.Ordered](t testing.TB, got, bound T) {
	t.Helper()
	inOrder(t, got > bound, got, "more than", bound)
}

// AtLeast asserts that got >= bound.
func AtLeast[T cmp.Ordered](t testing.TB, got, bound T) {
	t.Helper()
	inOrder(t, got >= bound, got, "at least", bound)
}

// inOrder takes the comparison as the caller states it, so that a NaN fails each one.
func inOrder[T cmp.Ordered](t testing.TB, holds bool, got T, relation string, bound T) {
	t.Helper()
	if !holds {
		t.Fatalf("got %v, want %s %v", got, relation, bound)
	}
}
