// Package shellword quotes text for commands that an operator may paste into a shell.
package shellword

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

const plainCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:"

// Quote returns one word that a shell reads as text. It has nothing that a terminal would obey.
func Quote(text string) string {
	if text != "" && strings.Trim(text, plainCharacters) == "" {
		return text
	}
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	escaped := []byte("$'")
	for _, b := range []byte(text) {
		if strings.IndexByte(plainCharacters, b) >= 0 {
			escaped = append(escaped, b)
		} else {
			escaped = fmt.Appendf(escaped, `\%03o`, b)
		}
	}
	return string(escaped) + "'"
}
