// Package labeltext reads labels and their values as people type them: as in
// PromQL, or as a shell leaves them once it has taken the quotes away.
package labeltext

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Pair is a label, one of the operators =, !=, =~ and !~, and a value.
type Pair struct {
	Label, Operator, Value string
	// Quoted means that the value stood in quotes.
	Quoted bool
	// Verbatim is all that follows the operator, which a series could also have as its value.
	// It is Value where PromQL's quotes or braces leave no doubt.
	Verbatim string
}

const (
	plainQuotes = "\"'`"
	// Word processors and chat programs put these in place of plain quotes.
	curlyQuotes  = `“”„‘’‚«»`
	quotedString = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`" + `|[“”„][^“”]*[“”]|[‘’‚][^‘’]*[‘’]|«[^»]*»`
	space        = `[\s\p{Zs}]*`
)

var (
	pairStart   = regexp.MustCompile(`^` + space + `([^\s\p{Zs}=!~,{}]+)` + space + `(=~|!~|!=|=)`)
	quotedValue = regexp.MustCompile(`(?s)^` + space + `(` + quotedString + `)` + space + `(?:,` + space + `|$)`)
	// In braces a value without quotes ends at any comma.
	valueInBraces = regexp.MustCompile(`^([^,` + plainQuotes + `]*)(?:,` + space + `|$)`)
	// Outside them it may hold commas, but none that another pair follows, and none at its end.
	valueOutside = regexp.MustCompile(`(?s)^(.*?)(?:,` + space + `([\pL_][\w.]*` + space + `(?:=|!=|!~).*)?)?$`)
)

// Parse reads pairs with commas between them, which may stand in braces.
func Parse(text string) (pairs []Pair, err error) {
	inner, inBraces := strings.CutPrefix(strings.TrimSpace(text), "{")
	if inBraces {
		var closed bool
		if text, closed = strings.CutSuffix(inner, "}"); !closed {
			return nil, fmt.Errorf("it must end with %q", "}")
		}
		if strings.TrimSpace(text) == "" {
			return nil, nil
		}
	}
	// An empty text is an error: it may be a script's unset variable, and must not select everything.
	for {
		var pair Pair
		if pair, text, err = cutPair(text, inBraces); err != nil {
			return nil, err
		}
		pairs = append(pairs, pair)
		if text == "" {
			return pairs, nil
		}
	}
}

func cutPair(text string, inBraces bool) (p Pair, rest string, err error) {
	start := pairStart.FindStringSubmatch(text)
	if start == nil {
		return p, "", fmt.Errorf("want LABEL=VALUE, not %q", text)
	}
	p = Pair{Label: start[1], Operator: start[2], Verbatim: text[len(start[0]):]}
	text = p.Verbatim
	if strings.HasSuffix(p.Operator, "=") {
		text = strings.TrimLeft(text, "=") // as in == and !==
	}
	if quoted := quotedValue.FindStringSubmatch(text); quoted != nil {
		p.Quoted = true
		p.Value, err = unquote(quoted[1])
		rest = text[len(quoted[0]):]
	} else {
		p.Value, rest, err = cutBareValue(text, inBraces)
	}
	if inBraces || p.Quoted && startsWithAny(p.Verbatim, plainQuotes) {
		p.Verbatim = p.Value
	}
	return p, rest, err
}

func startsWithAny(text, chars string) bool {
	return strings.IndexAny(strings.TrimSpace(text), chars) == 0
}

func cutBareValue(text string, inBraces bool) (value, rest string, err error) {
	bare := valueInBraces.FindStringSubmatch(text)
	switch {
	case startsWithAny(text, plainQuotes+curlyQuotes) || inBraces && bare == nil:
		return "", "", fmt.Errorf("the quotes in %q do not match, or a comma is missing", text)
	case inBraces:
		return strings.TrimSpace(bare[1]), text[len(bare[0]):], nil
	}
	bare = valueOutside.FindStringSubmatch(text)
	return strings.TrimSpace(bare[1]), bare[2], nil
}

// unquote reads a string in any of PromQL's three kinds of quotes, or in curly ones.
func unquote(quoted string) (string, error) {
	_, opening := utf8.DecodeRuneInString(quoted)
	_, closing := utf8.DecodeLastRuneInString(quoted)
	rest := quoted[opening : len(quoted)-closing]
	quote := quoted[0]
	if quote == '`' {
		return rest, nil
	}
	var value []byte
	for rest != "" {
		r, multibyte, tail, err := strconv.UnquoteChar(rest, quote)
		if err != nil {
			return "", fmt.Errorf(`%q has an unknown escape; within quotes, write a backslash as \\`, quoted)
		}
		if multibyte {
			value = append(value, string(r)...)
		} else {
			value = append(value, byte(r))
		}
		rest = tail
	}
	return string(value), nil
}
