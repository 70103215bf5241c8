// Package human writes numbers, limits and commands for an operator to read.
package human

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/shmetrics/shmetrics/cmd/internal/flagvalue"
	"github.com/shmetrics/shmetrics/internal/base/shellword"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// WithCommas groups a number's digits by threes.
func WithCommas[N int | uint64](n N) string {
	digits := fmt.Sprint(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Bytes rounds a size to a tenth of its unit.
func Bytes(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size := float64(n) / 1024
	unit := 0
	for size >= 1024 && unit < 2 {
		size /= 1024
		unit++
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMG"[unit])
}

// Limit describes what an operator has set.
func Limit(l schema.Limit) string {
	var parts []string
	if l.MaxSeries > 0 {
		parts = append(parts, "at most "+WithCommas(l.MaxSeries)+" series")
	} else if l.HasMaxSeries {
		parts = append(parts, "any number of series")
	}
	if l.TTL > 0 {
		parts = append(parts, "TTL "+flagvalue.FormatDuration(l.TTL))
	} else if l.HasTTL {
		parts = append(parts, "no TTL")
	}
	return strings.Join(parts, ", ")
}

// Command returns a privileged command for one segment, to paste into a shell in any folder.
func Command(segment string, words ...string) string {
	return strings.Join(CommandWords(segment, words...), " ")
}

// CommandWords returns the words of Command, each quoted for a shell.
func CommandWords(segment string, words ...string) []string {
	if absolute, err := filepath.Abs(segment); err == nil {
		segment = absolute
	}
	quoted := []string{"privileged"}
	for _, word := range words {
		quoted = append(quoted, shellword.Quote(word))
	}
	return append(quoted, "--segment", shellword.Quote(segment))
}
