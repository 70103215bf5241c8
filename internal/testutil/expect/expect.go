// Package expect has one-line assertions. Each ends the test at its first failure.
package expect

import (
	"errors"
	"strings"
	"testing"
)

// Equal asserts that got is want.
func Equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// True asserts a condition.
func True(t testing.TB, condition bool) {
	t.Helper()
	Equal(t, condition, true)
}

// False asserts that a condition does not hold.
func False(t testing.TB, condition bool) {
	t.Helper()
	Equal(t, condition, false)
}

// Empty asserts that a list has nothing in it.
func Empty[T any](t testing.TB, list []T) {
	t.Helper()
	if len(list) > 0 {
		t.Fatalf("got %v, want none", list)
	}
}

// NoError asserts that err is nil.
func NoError(t testing.TB, err error) {
	t.Helper()
	ErrorIs(t, err, nil)
}

// ErrorIs asserts that err matches target.
func ErrorIs(t testing.TB, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Fatalf("got the error %v, want %v", err, target)
	}
}

// Contains asserts that text has part in it.
func Contains(t testing.TB, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%q is not in:\n%s", part, text)
	}
}
