package admin

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// A selector chooses series as PromQL's does.
type selector struct {
	family   string
	matchers []matcher
}

type matcher struct {
	label   string
	matches func(value []byte) bool
}

const quotedString = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`"

var (
	matcherStart = regexp.MustCompile(`^\s*([^\s=!~,{}]+)\s*(=~|!~|!=|=)`)
	quotedValue  = regexp.MustCompile(`(?s)^\s*(` + quotedString + `)\s*(?:,\s*|$)`)
	// In braces a value may lack its quotes, which a shell takes away.
	valueInBraces = regexp.MustCompile(`^\s*([^,"'` + "`" + `]*?)\s*(?:,\s*|$)`)
)

// parseSelector reads FAMILY and its matchers. Those may also stand in braces, as in PromQL.
func parseSelector(family string, arguments []string) (s selector, err error) {
	if brace := strings.IndexByte(family, '{'); brace >= 0 {
		arguments = append([]string{family[brace:]}, arguments...)
		family = family[:brace]
	}
	s.family = strings.TrimSpace(family)
	for _, argument := range arguments {
		matchers, err := parseMatchers(argument)
		if err != nil {
			return s, fmt.Errorf("the matcher %q: %w", argument, err)
		}
		s.matchers = append(s.matchers, matchers...)
	}
	return s, nil
}

func parseMatchers(text string) (matchers []matcher, err error) {
	inner, inBraces := strings.CutPrefix(strings.TrimSpace(text), "{")
	if inBraces {
		var closed bool
		if text, closed = strings.CutSuffix(inner, "}"); !closed {
			return nil, fmt.Errorf("it lacks its closing %q", "}")
		}
		if strings.TrimSpace(text) == "" {
			return nil, nil
		}
	}
	// An empty argument is an error: it may be a script's unset variable, and must not select everything.
	for {
		start := matcherStart.FindStringSubmatch(text)
		if start == nil {
			return nil, fmt.Errorf("want LABEL=VALUE, LABEL!=VALUE, LABEL=~REGEXP or LABEL!~REGEXP, not %q", text)
		}
		value, rest, err := cutValue(text[len(start[0]):], inBraces)
		if err != nil {
			return nil, err
		}
		m, err := newMatcher(start[1], start[2], value)
		if err != nil {
			return nil, err
		}
		matchers = append(matchers, m)
		if text = rest; text == "" {
			return matchers, nil
		}
	}
}

// cutValue takes a value from the start of text. Outside braces, one without quotes is all the rest.
func cutValue(text string, inBraces bool) (value, rest string, err error) {
	if quoted := quotedValue.FindStringSubmatch(text); quoted != nil {
		value, err = unquote(quoted[1])
		return value, text[len(quoted[0]):], err
	}
	if bare := valueInBraces.FindStringSubmatch(text); inBraces && bare != nil {
		return bare[1], text[len(bare[0]):], nil
	}
	if inBraces || strings.IndexAny(strings.TrimSpace(text), "\"'`") == 0 {
		return "", "", fmt.Errorf("the quotes in %q do not match, or a comma is missing", text)
	}
	return text, "", nil
}

// unquote reads a string in any of PromQL's three kinds of quotes.
func unquote(quoted string) (string, error) {
	quote := quoted[0]
	rest := quoted[1 : len(quoted)-1]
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

func newMatcher(label, operator, value string) (matcher, error) {
	stored := schema.RepairUTF8(value)
	matches := func(v []byte) bool { return string(v) == stored }
	if strings.HasSuffix(operator, "~") {
		// Alone first, or "a)|(b" would escape the anchors.
		if _, err := regexp.Compile(value); err != nil {
			return matcher{}, err
		}
		anchored, err := regexp.Compile("^(?s:" + value + ")$")
		if err != nil {
			return matcher{}, err
		}
		matches = anchored.Match
	}
	want := !strings.HasPrefix(operator, "!")
	return matcher{label, func(v []byte) bool { return matches(v) == want }}, nil
}

// checkLabels fails for a matcher whose label none of the families has.
func (s selector) checkLabels(families []*schema.Family) error {
	var labels []string
	for _, f := range families {
		labels = append(labels, f.Labels...)
	}
	labels = slices.Compact(slices.Sorted(slices.Values(labels)))
	for _, m := range s.matchers {
		switch {
		case m.label == schema.OverflowLabel || slices.Contains(labels, m.label):
		case len(labels) == 0:
			return fmt.Errorf("%s has no label %q, nor any other", s.family, m.label)
		default:
			return fmt.Errorf("%s has no label %q; did you mean %q? Its labels are %s",
				s.family, m.label, nearest(m.label, labels), strings.Join(labels, ", "))
		}
	}
	return nil
}

// match takes a series' label values as they are in its key.
func (s selector) match(f *schema.Family, values []byte) bool {
	return !slices.ContainsFunc(s.matchers, func(m matcher) bool { return !m.matches(labelValue(f, values, m.label)) })
}

// labelValue returns a label's value as the page shows it. A missing label is empty.
func labelValue(f *schema.Family, values []byte, label string) []byte {
	if schema.IsOverflow(values) && label == schema.OverflowLabel {
		return []byte("true")
	}
	place := slices.Index(f.Labels, label)
	for value := range schema.Values(values) {
		if place == 0 {
			return value
		}
		place--
	}
	return nil
}
