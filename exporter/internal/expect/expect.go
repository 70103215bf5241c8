// Package expect has the assertions of the exporter's tests. Each checks one
// thing, and names it when it fails.
package expect

import (
	"strings"
	"testing"
)

// Equal checks a value.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// AtMost checks a number against its limit.
func AtMost(t testing.TB, what string, got, limit int) {
	t.Helper()
	if got > limit {
		t.Errorf("%s: got %d, want at most %d", what, got, limit)
	}
}

// Contains checks that text has a part.
func Contains(t testing.TB, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q is not in:\n%.2000s", part, text)
	}
}

// Lacks checks that text does not have a part.
func Lacks(t testing.TB, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Errorf("%q is in:\n%.2000s", part, text)
	}
}

// Error checks that there is an error, and that it names its cause.
func Error(t testing.TB, err error, cause string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", cause)
	}
	Contains(t, err.Error(), cause)
}
