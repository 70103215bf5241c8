// Package expect has one-line assertions. Each ends the test at its first failure.
package expect

import (
	"errors"
	"reflect"
	"slices"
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

// NotEqual asserts that got is anything but unwanted.
func NotEqual[T comparable](t testing.TB, got, unwanted T) {
	t.Helper()
	if got == unwanted {
		t.Fatalf("got %v, want anything else", got)
	}
}

// DeepEqual asserts that got is want, as reflect.DeepEqual compares them.
func DeepEqual[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %#v\nwant %#v", got, want)
	}
}

// True asserts that a function answered yes. For a comparison, use an assertion
// that takes both values, so that a failure shows them.
func True(t testing.TB, condition bool) {
	t.Helper()
	Equal(t, condition, true)
}

// False asserts that a function answered no.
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

// Includes asserts that want is in a list.
func Includes[T comparable](t testing.TB, list []T, want T) {
	t.Helper()
	if !slices.Contains(list, want) {
		t.Fatalf("got %v, want %v among them", list, want)
	}
}

// Error asserts that err is not nil.
func Error(t testing.TB, err error) {
	t.Helper()
	if err == nil {
		t.Fatal("got no error, want one")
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

// NotContains asserts that text does not have part in it.
func NotContains(t testing.TB, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Fatalf("%q should not be in:\n%s", part, text)
	}
}
