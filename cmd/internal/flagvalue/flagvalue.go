// Package flagvalue reads sizes and durations as people type them. Its errors
// name the flag or argument, and a good form.
package flagvalue

import (
	"fmt"
	"strings"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/alecthomas/units"
	"github.com/xhit/go-str2duration/v2"

	"github.com/shmetrics/shmetrics/shm"
)

// sizeUnits are all binary, as in nginx, and in capitals.
var sizeUnits = func() map[string]float64 {
	all := map[string]float64{"B": 1}
	for i, prefix := range "KMGTPE" {
		for _, suffix := range []string{"", "B", "I", "IB"} {
			all[string(prefix)+suffix] = float64(int64(1) << (10 * (i + 1)))
		}
	}
	return all
}()

func withoutSpaces(text string) string { return strings.Join(strings.Fields(text), "") }

// A setter is a kingpin.Value that only parses.
type setter func(text string) error

func (s setter) Set(text string) error { return s(text) }
func (setter) String() string          { return "" }

// Size reads bytes into target. name is what an error calls the value, such as "--size".
func Size(name string, target *int64) kingpin.Value {
	return setter(func(text string) error {
		clean := strings.ToUpper(withoutSpaces(text))
		if strings.Trim(clean, "0123456789") == "" {
			clean += "B"
		}
		size, err := units.ParseUnit(clean, sizeUnits)
		if err != nil || size < 0 {
			return fmt.Errorf("%s must be a size such as 64m, 64MiB, 1.5g or 67108864, not %q", name, text)
		}
		*target = size
		return nil
	})
}

// SegmentSize is Size within a segment's bounds. Zero passes too, and stands for the default.
func SegmentSize(name string, target *int64) kingpin.Value {
	return setter(func(text string) error {
		if err := Size(name, target).Set(text); err != nil {
			return err
		}
		if *target != 0 && (*target < shm.MinSize || *target > shm.MaxSize) {
			return fmt.Errorf("%s must be from 64KiB to 16GiB, such as 64m, not %q", name, text)
		}
		return nil
	})
}

// Duration makes a flag read a duration, in units up to days and weeks.
func Duration(flag *kingpin.FlagClause, target *time.Duration) {
	flag.SetValue(setter(func(text string) (err error) {
		if *target, err = str2duration.ParseDuration(withoutSpaces(text)); err != nil {
			return fmt.Errorf("--%s must be a duration such as 90s, 1h30m or 7d, not %q", flag.Model().Name, text)
		}
		return nil
	}))
}

// FormatSize writes a size exactly, in a form that Size reads.
func FormatSize(size int64) string { return units.Base2Bytes(size).String() }

// FormatDuration writes a duration exactly, in a form that Duration reads.
func FormatDuration(d time.Duration) string { return str2duration.String(d) }
