// Package optiontest holds Go's, C's and Lua's parsers of an option to one table, in testdata/options.
package optiontest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

// Refused is the result for a text that is an error.
const Refused = "refused"

// Sizes checks a parser of a segment's size, which returns decimal bytes.
func Sizes(t *testing.T, parse func(typed string) string) { check(t, "sizes.json", parse) }

// Modes checks a parser of a segment's permissions, which returns four octal digits.
func Modes(t *testing.T, parse func(typed string) string) { check(t, "modes.json", parse) }

func check(t *testing.T, table string, parse func(typed string) string) {
	_, thisFile, _, _ := runtime.Caller(0)
	text, err := os.ReadFile(filepath.Join(filepath.Dir(thisFile), "../../../testdata/options", table))
	expect.NoError(t, err)
	var formsByResult map[string][]string
	expect.NoError(t, json.Unmarshal(text, &formsByResult))
	for want, forms := range formsByResult {
		for _, typed := range forms {
			if got := parse(typed); got != want {
				t.Errorf("%s: %q gave %s, want %s", table, typed, got, want)
			}
		}
	}
}
