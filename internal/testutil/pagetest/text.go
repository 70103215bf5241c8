package pagetest

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Parse reads a page in the text format 0.0.4 and checks that it is valid.
func Parse(page []byte) (Page, error) {
	if !utf8.Valid(page) {
		return Page{}, errors.New("the page is not valid UTF-8")
	}
	families, err := parseText(page)
	if err != nil {
		return Page{}, err
	}
	if err := checkGroups(page); err != nil {
		return Page{}, err
	}
	samples, err := textSamples(page)
	if err != nil {
		return Page{}, err
	}
	return check(families, samples)
}

func parseText(page []byte) (map[string]*dto.MetricFamily, error) {
	parser := expfmt.NewTextParser(model.LegacyValidation)
	return parser.TextToMetricFamilies(bytes.NewReader(page))
}

// textSamples parses the page without its TYPE lines. With them, expfmt merges
// a histogram's lines and so hides the repeated ones.
func textSamples(page []byte) (map[string][]Sample, error) {
	var withoutComments []byte
	for line := range bytes.Lines(page) {
		if !bytes.HasPrefix(bytes.TrimLeft(line, " \t"), []byte("#")) {
			withoutComments = append(withoutComments, line...)
		}
	}
	untyped, err := parseText(withoutComments)
	if err != nil {
		return nil, err
	}
	samples := map[string][]Sample{}
	for name, family := range untyped {
		for _, m := range family.GetMetric() {
			samples[name] = append(samples[name], Sample{labelMap(m), m.GetUntyped().GetValue()})
		}
	}
	return samples, nil
}

// checkGroups requires each family's lines to be adjacent. It also covers
// families without samples, which expfmt leaves out.
func checkGroups(page []byte) error {
	owners := map[string]string{} // sample name to family name, where they differ
	seen := map[string]bool{}
	current := ""
	for line := range strings.Lines(string(page)) {
		family, kind := lineName(line)
		if owner, ok := owners[family]; ok {
			family = owner
		}
		for _, suffix := range suffixes(kind) {
			if seen[family+suffix] {
				return nameClashError(family, suffix)
			}
			owners[family+suffix] = family
		}
		if family == "" || family == current {
			continue
		}
		if seen[family] {
			return fmt.Errorf("family %s is split into several groups", family)
		}
		seen[family] = true
		current = family
	}
	return nil
}

// lineName returns the metric name on a line, if any, and the type that the
// line declares, if any.
func lineName(line string) (string, dto.MetricType) {
	line = strings.TrimSpace(line)
	comment, ok := strings.CutPrefix(line, "#")
	if !ok {
		return line[:max(0, strings.IndexAny(line, "{ \t"))], dto.MetricType_UNTYPED
	}
	switch words := strings.Fields(comment); {
	case len(words) == 3 && words[0] == "TYPE":
		return words[1], dto.MetricType(dto.MetricType_value[strings.ToUpper(words[2])])
	case len(words) >= 2 && words[0] == "HELP":
		return words[1], dto.MetricType_UNTYPED
	}
	return "", dto.MetricType_UNTYPED
}
