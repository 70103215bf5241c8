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

	"github.com/shmetrics/shmetrics/cmd/privileged/internal/human"
)

// maxValueRunes is where a label's value is cut for display. JSON and dump cut nothing.
const maxValueRunes = 80

// escapeUnprintable escapes what a terminal or browser would obey or hide: control
// characters, direction marks and the like. Newlines stay.
func escapeUnprintable(text string) string {
	return replaceUnprintable(text, func(r rune) string { return strings.Trim(strconv.QuoteRune(r), "'") })
}

func replaceUnprintable(text string, escapeRune func(rune) string) string {
	var b strings.Builder
	for _, r := range text {
		if r == '\n' || strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(escapeRune(r))
		}
	}
	return b.String()
}

// writeJSON prints indented JSON. It also escapes the characters that JSON
// allows but a terminal would obey.
func writeJSON[T any](w io.Writer, value T) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(w, replaceUnprintable(string(encoded), func(r rune) (escape string) {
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

// Rate formats PerSecond for display.
func (m SeriesRate) Rate() string {
	speed := math.Abs(m.PerSecond)
	sign := "+"
	if m.PerSecond < 0 {
		sign = "-"
	}
	if speed >= 100 && speed < 1e12 {
		return sign + human.WithCommas(uint64(math.Round(speed)))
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
	return human.WithCommas(n) + " " + many
}
