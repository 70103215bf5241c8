package admin

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/shmetrics/shmetrics/cmd/privileged/internal/labeltext"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// A selector chooses series as PromQL's does.
type selector struct {
	family   string
	matchers []matcher
}

type matcher struct {
	labeltext.Pair
	matches func(value []byte) bool
}

// sampleValue ends a line that is pasted from the page.
var sampleValue = regexp.MustCompile(`}\s+([-+]?[0-9.]+(e[-+]?[0-9]+)?|[-+]Inf|NaN)\s*$`)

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
			if s.family == "" && m.Label == "__name__" && m.Operator == "=" {
				s.family = m.Value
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

func parseMatchers(text string) ([]matcher, error) {
	pairs, err := labeltext.Parse(text)
	if err != nil {
		return nil, err
	}
	matchers := make([]matcher, len(pairs))
	for i, pair := range pairs {
		if matchers[i], err = newMatcher(pair); err != nil {
			return nil, err
		}
	}
	return matchers, nil
}

func newMatcher(pair labeltext.Pair) (matcher, error) {
	stored := schema.RepairUTF8(pair.Value)
	matches := func(v []byte) bool { return string(v) == stored }
	if strings.HasSuffix(pair.Operator, "~") {
		// Alone first, or "a)|(b" would escape the anchors.
		if _, err := regexp.Compile(pair.Value); err != nil {
			return matcher{}, quoteRegexpError(err)
		}
		anchored, err := regexp.Compile("^(?s:" + pair.Value + ")$")
		if err != nil {
			return matcher{}, quoteRegexpError(err)
		}
		matches = anchored.Match
	}
	m := matcher{Pair: pair}
	want := !m.excludes()
	m.matches = func(v []byte) bool { return matches(v) == want }
	return m, nil
}

func (m matcher) excludes() bool { return strings.HasPrefix(m.Operator, "!") }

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
	for i, m := range s.matchers {
		switch {
		case m.Label == schema.OverflowLabel || slices.Contains(labels, m.Label):
		case i > 0 && strings.HasSuffix(s.matchers[i-1].Verbatim, m.Label+m.Operator+m.Verbatim):
			return fmt.Errorf("%s has no label %q, only %s; a value with a comma in it needs quotes", s.family, m.Label, strings.Join(labels, ", "))
		case addedLabels[m.Label] != "":
			return fmt.Errorf("%s has no label %q; %s", s.family, m.Label, addedLabels[m.Label])
		case len(labels) == 0:
			return fmt.Errorf("%s has no label %q, nor any other", s.family, m.Label)
		default:
			return fmt.Errorf("%s has no label %q; did you mean %q? Its labels are %s",
				s.family, m.Label, nearest(strings.TrimPrefix(m.Label, "exported_"), labels), strings.Join(labels, ", "))
		}
	}
	return nil
}

// match takes a series' label values as they are in its key.
func (s selector) match(f *schema.Family, values []byte) bool {
	return !slices.ContainsFunc(s.matchers, func(m matcher) bool { return !m.matches(labelValue(f, values, m.Label)) })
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
