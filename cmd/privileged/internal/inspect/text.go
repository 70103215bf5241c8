package inspect

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
)

// maxValueRunes is where a label's value is cut for display. JSON and dump cut nothing.
const maxValueRunes = 80

// visible spells out what a terminal or browser would obey or hide: control
// characters, direction marks and the like. Newlines stay.
func visible(text string) string {
	return spellOut(text, func(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") })
}

func spellOut(text string, spell func(rune) string) string {
	var b strings.Builder
	for _, r := range text {
		if r == '\n' || strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(spell(r))
		}
	}
	return b.String()
}

// writeJSON also escapes what JSON allows and a terminal would obey.
func writeJSON[T any](w io.Writer, value T) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(w, spellOut(string(encoded), func(r rune) (escape string) {
		for _, unit := range utf16.AppendRune(nil, r) {
			escape += fmt.Sprintf(`\u%04x`, unit)
		}
		return escape
	}))
	return err
}

// Quoted is the value on one line, with nothing invisible, and cut if it is long.
func (l Label) Quoted() string {
	if runes := []rune(l.Value); len(runes) > maxValueRunes {
		return strconv.Quote(string(runes[:maxValueRunes])) + "…"
	}
	return strconv.Quote(l.Value)
}

func seriesName(name string, labels []Label) string {
	if len(labels) == 0 {
		return name
	}
	pairs := make([]string, len(labels))
	for i, l := range labels {
		pairs[i] = l.Name + "=" + l.Quoted()
	}
	return name + "{" + strings.Join(pairs, ",") + "}"
}

func grouped[N int | uint64](n N) string {
	digits := fmt.Sprint(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func inBytes(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	size, unit := float64(n)/1024, 0
	for ; size >= 1024 && unit < 2; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMG"[unit])
}

// Rate is PerSecond for people.
func (m Mover) Rate() string {
	sign, speed := "+", math.Abs(m.PerSecond)
	if m.PerSecond < 0 {
		sign = "-"
	}
	if speed >= 100 && speed < 1e12 {
		return sign + grouped(uint64(math.Round(speed)))
	}
	return fmt.Sprintf("%s%.3g", sign, speed)
}

func ago(then, now time.Time) string {
	if then.IsZero() {
		return "never"
	}
	return max(now.Sub(then), 0).Round(time.Second).String() + " ago"
}

func plural(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return grouped(n) + " " + many
}
