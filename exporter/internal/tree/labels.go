package tree

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math/bits"
)

// Labels are a series' labels as the text formats print them: a="x",b="y".
type Labels []byte

// Append adds a label.
func (l Labels) Append(name string, value []byte) Labels {
	if len(l) > 0 {
		l = append(l, ',')
	}
	return append(AppendEscaped(append(append(l, name...), '=', '"'), value, true), '"')
}

// AppendEscaped appends text with backslash and newline escaped, and perhaps quotes.
func AppendEscaped(buf, text []byte, quotes bool) []byte {
	plain := 0
	for i, c := range text {
		if c == '\n' {
			c = 'n'
		} else if c != '\\' && (c != '"' || !quotes) {
			continue
		}
		buf = append(append(buf, text[plain:i]...), '\\', c)
		plain = i + 1
	}
	return append(buf, text[plain:]...)
}

// All yields the names and unescaped values. A value is valid until the next.
func (l Labels) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		var unescaped []byte
		for rest := []byte(l); len(rest) > 0; {
			equals := bytes.IndexByte(rest, '=')
			name := rest[:equals]
			text := rest[equals+2:]
			end := bytes.IndexByte(text, '"')
			value := text[:end]
			if bytes.IndexByte(value, '\\') >= 0 {
				unescaped, end = unescape(unescaped[:0], text)
				value = unescaped
			}
			rest = text[min(end+2, len(text)):]
			if !yield(name, value) {
				return
			}
		}
	}
}

// unescape appends the value at the start of text, and finds its closing quote.
func unescape(buf, text []byte) (value []byte, end int) {
	for ; text[end] != '"'; end++ {
		c := text[end]
		if c == '\\' {
			end++
			c = escapedByte(text[end])
		}
		buf = append(buf, c)
	}
	return buf, end
}

func escapedByte(c byte) byte {
	if c == 'n' {
		return '\n'
	}
	return c
}

// compare orders labels of the same names by their values.
func compare(a, b Labels) int {
	i := 0
	n := min(len(a), len(b))
	for ; i+8 <= n; i += 8 {
		if diff := binary.LittleEndian.Uint64(a[i:]) ^ binary.LittleEndian.Uint64(b[i:]); diff != 0 {
			i += bits.TrailingZeros64(diff) / 8
			break
		}
	}
	for i < n && a[i] == b[i] {
		i++
	}
	if i == n {
		return len(a) - len(b)
	}
	backslashes := 0
	for backslashes < i && a[i-1-backslashes] == '\\' {
		backslashes++
	}
	i -= backslashes % 2
	return rank(a[i:]) - rank(b[i:])
}

// rank returns the next byte of a value, or -1 at its end.
func rank(text []byte) int {
	switch text[0] {
	case '"':
		return -1
	case '\\':
		return int(escapedByte(text[1]))
	}
	return int(text[0])
}
