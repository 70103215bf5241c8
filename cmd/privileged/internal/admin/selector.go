package admin

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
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
	label    string
	operator string
	value    string
	matches  func(value []byte) bool
}

const quotedString = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`"

var (
	matcherStart = regexp.MustCompile(`^\s*([^\s=!~,{}]+)\s*(=~|!~|!=|=)`)
	quotedValue  = regexp.MustCompile(`(?s)^\s*(` + quotedString + `)\s*(?:,\s*|$)`)
	// In braces a value may lack its quotes, which a shell takes away.
	valueInBraces = regexp.MustCompile(`^\s*([^,"'` + "`" + `]*?)\s*(?:,\s*|$)`)
	// A line that is pasted from the page ends in its value.
	sampleValue = regexp.MustCompile(`}\s+([-+]?[0-9.]+(e[-+]?[0-9]+)?|[-+]Inf|NaN)\s*$`)
)

// parseSelector reads FAMILY and its matchers. Those may also stand in braces, as in PromQL.
func parseSelector(family string, arguments []string) (s selector, err error) {
	if brace := strings.IndexByte(family, '{'); brace >= 0 {
		braces := sampleValue.ReplaceAllString(family[brace:], "}")
		arguments = append([]string{braces}, arguments...)
		family = family[:brace]
	}
	s.family = strings.TrimSpace(family)
	for _, argument := range arguments {
		matchers, err := parseMatchers(argument)
		if err != nil {
			return s, fmt.Errorf("the matcher %q: %w", argument, err)
		}
		for _, m := range matchers {
			if s.family == "" && m.label == "__name__" && m.operator == "=" {
				s.family = m.value
			} else {
				s.matchers = append(s.matchers, m)
			}
		}
	}
	if s.family == "" {
		return s, errors.New(`the selector needs a metric's name, as in requests_total{host="a"}`)
	}
	return s, nil
}

func parseMatchers(text string) (matchers []matcher, err error) {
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
	// An empty argument is an error: it may be a script's unset variable, and must not select everything.
	for {
		start := matcherStart.FindStringSubmatch(text)
		if start == nil {
			return nil, fmt.Errorf("want LABEL=VALUE, LABEL!=VALUE, LABEL=~REGEXP or LABEL!~REGEXP, not %q", text)
		}
		text = text[len(start[0]):]
		if strings.HasSuffix(start[0], " "+start[2]) { // as in "host = a"
			text = strings.TrimSpace(text)
		}
		value, rest, err := cutValue(text, inBraces)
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
			return matcher{}, quoteRegexpError(err)
		}
		anchored, err := regexp.Compile("^(?s:" + value + ")$")
		if err != nil {
			return matcher{}, quoteRegexpError(err)
		}
		matches = anchored.Match
	}
	want := !strings.HasPrefix(operator, "!")
	return matcher{label, operator, value, func(v []byte) bool { return matches(v) == want }}, nil
}

// quoteRegexpError keeps control characters in a pasted label value from reaching the terminal.
func quoteRegexpError(err error) error {
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		return fmt.Errorf("%v: %q", bad.Code, bad.Expr)
	}
	return err
}

// addedLabels explains the labels that a query's result has and a segment's series do not.
// They are refused and not ignored: instance="b" must not delete on the machine a.
var addedLabels = map[string]string{
	"job":               "Prometheus adds that label, so leave out job and instance",
	"instance":          "Prometheus adds that label, so leave out job and instance",
	"le":                "a histogram's series is deleted with all its buckets, so leave that label out",
	schema.SegmentLabel: "the exporter adds that label, so leave it out, and choose the segment with --segment",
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
		case addedLabels[m.label] != "":
			return fmt.Errorf("%s has no label %q; %s", s.family, m.label, addedLabels[m.label])
		case len(labels) == 0:
			return fmt.Errorf("%s has no label %q, nor any other", s.family, m.label)
		default:
			return fmt.Errorf("%s has no label %q; did you mean %q? Its labels are %s",
				s.family, m.label, nearest(strings.TrimPrefix(m.label, "exported_"), labels), strings.Join(labels, ", "))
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
