package expect

import (
	"fmt"
	"io"
	"math"
	"testing"
)

// recorder keeps a failure's message instead of ending the test.
type recorder struct {
	testing.TB
	message string
}

func (r *recorder) Fatal(args ...any)                 { r.message = fmt.Sprint(args...) }
func (r *recorder) Fatalf(format string, args ...any) { r.message = fmt.Sprintf(format, args...) }

func TestAFailureShowsTheValues(t *testing.T) {
	for want, assert := range map[string]func(testing.TB){
		"got 1, want 2":                 func(t testing.TB) { Equal(t, 1, 2) },
		"got 1, want anything else":     func(t testing.TB) { NotEqual(t, 1, 1) },
		"got  []int{1}\nwant []int{2}":  func(t testing.TB) { DeepEqual(t, []int{1}, []int{2}) },
		"got 1, want less than 1":       func(t testing.TB) { Less(t, 1, 1) },
		"got 2, want at most 1":         func(t testing.TB) { AtMost(t, 2, 1) },
		"got NaN, want at most 1":       func(t testing.TB) { AtMost(t, math.NaN(), 1) },
		"got 1, want more than 1":       func(t testing.TB) { Greater(t, 1, 1) },
		"got 1, want at least 2":        func(t testing.TB) { AtLeast(t, 1, 2) },
		"got [1], want none":            func(t testing.TB) { Empty(t, []int{1}) },
		"got [1], want 2 among them":    func(t testing.TB) { Includes(t, []int{1}, 2) },
		"got no error, want one":        func(t testing.TB) { Error(t, nil) },
		"got the error EOF, want <nil>": func(t testing.TB) { NoError(t, io.EOF) },
		"\"c\" is not in:\nab":          func(t testing.TB) { Contains(t, "ab", "c") },
		"\"b\" should not be in:\nab":   func(t testing.TB) { NotContains(t, "ab", "b") },
	} {
		r := &recorder{TB: t}
		assert(r)
		if r.message != want {
			t.Errorf("got the message %q, want %q", r.message, want)
		}
	}
}
