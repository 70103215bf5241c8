// Package flagvalue reads the commands' flags as people type them. A value that
// could mean two things is refused. Errors name the flag or argument, and a good form.
package flagvalue

import (
	"fmt"
	"strings"

	"github.com/alecthomas/kingpin/v2"
)

// A setter is a kingpin.Value that only parses.
type setter func(text string) error

func (s setter) Set(text string) error { return s(text) }
func (setter) String() string          { return "" }

// A listSetter is the setter of a flag that may be repeated.
type listSetter struct{ setter }

func (listSetter) IsCumulative() bool { return true }

// A Parser reads one value. Its error says what the value must be, as in "a port from 1 to 65535".
type Parser[T any] func(text string) (T, error)

// Parse reads a value. name is what an error calls it, such as "--size".
func (parse Parser[T]) Parse(name, text string) (T, error) {
	value, err := parse(text)
	if err != nil {
		return value, fmt.Errorf("%s must be %w, not %q", name, err, text)
	}
	return value, nil
}

// Var makes a flag read into target.
func (parse Parser[T]) Var(flag *kingpin.FlagClause, target *T) {
	flag.SetValue(setter(func(text string) (err error) {
		*target, err = parse.Parse("--"+flag.Model().Name, text)
		return err
	}))
}

// ListVar makes a flag repeatable. It appends to target.
func (parse Parser[T]) ListVar(flag *kingpin.FlagClause, target *[]T) {
	flag.SetValue(listSetter{func(text string) error {
		value, err := parse.Parse("--"+flag.Model().Name, text)
		*target = append(*target, value)
		return err
	}})
}

// unquoted drops the quotes that stay in a value where no shell reads it, as in Docker's --env-file.
func unquoted(text string) string {
	if len(text) >= 2 && strings.ContainsAny(text[:1], `"'`) && text[len(text)-1] == text[0] {
		return text[1 : len(text)-1]
	}
	return text
}

// clean drops the spaces and quotes around a value.
func clean(text string) string { return unquoted(strings.TrimSpace(text)) }
