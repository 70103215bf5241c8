// Package pagetest is an oracle for metrics pages. It shares no code with the
// exporter: expfmt parses, and this package checks what no parser does.
package pagetest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"
)

// A Page is a valid metrics page. Its methods take sample names, such as
// "h_count" and "h_bucket" for the histogram h.
type Page struct {
	// Families holds the families that have samples, by family name.
	Families map[string]*dto.MetricFamily

	samples map[string][]Sample
	values  map[string]float64 // by seriesKey
}

// A Sample is one line of a page, without its name.
type Sample struct {
	Labels map[string]string
	Value  float64
}

// Must parses a page in the text format, and ends the test if it is invalid.
func Must(t testing.TB, page []byte) Page {
	t.Helper()
	return must(t, Parse, page)
}

// MustProto is Must for delimited protobuf.
func MustProto(t testing.TB, page []byte) Page {
	t.Helper()
	return must(t, ParseProto, page)
}

func must(t testing.TB, parse func([]byte) (Page, error), page []byte) Page {
	t.Helper()
	p, err := parse(page)
	if err != nil {
		t.Fatalf("invalid page: %v\nit begins %.2000q", err, page)
	}
	return p
}

// Value returns the sample with exactly these labels, given as name, value,
// name, value. As in Prometheus, an empty label is the same as none, and a
// bucket's le is a number: "1" finds "1.0".
func (p Page) Value(name string, labelPairs ...string) (float64, bool) {
	if len(labelPairs)%2 != 0 {
		panic(fmt.Sprintf("pagetest: a label has no value in %q", labelPairs))
	}
	labels := map[string]string{}
	for pair := range slices.Chunk(labelPairs, 2) {
		labels[pair[0]] = pair[1]
	}
	v, ok := p.values[p.seriesKey(name, labels)]
	return v, ok
}

// Samples returns the samples of this name in page order.
func (p Page) Samples(name string) []Sample { return p.samples[name] }

// Count returns how many samples have this name.
func (p Page) Count(name string) int { return len(p.samples[name]) }

// Sum adds up the samples of this name.
func (p Page) Sum(name string) float64 {
	var sum float64
	for _, s := range p.samples[name] {
		sum += s.Value
	}
	return sum
}

// seriesKey is equal for two samples that Prometheus stores as one series.
func (p Page) seriesKey(name string, labels map[string]string) string {
	var pairs []string
	for _, label := range slices.Sorted(maps.Keys(labels)) {
		value := labels[label]
		if label == model.BucketLabel && p.isBucket(name) {
			if bound, err := strconv.ParseFloat(value, 64); err == nil {
				value = formatFloat(bound)
			}
		}
		if value != "" {
			pairs = append(pairs, label+"="+strconv.Quote(value))
		}
	}
	return name + "{" + strings.Join(pairs, ",") + "}"
}

func (p Page) isBucket(name string) bool {
	base, ok := strings.CutSuffix(name, "_bucket")
	return ok && p.Families[base] != nil && isHistogram(p.Families[base].GetType())
}

func isHistogram(t dto.MetricType) bool {
	return t == dto.MetricType_HISTOGRAM || t == dto.MetricType_GAUGE_HISTOGRAM
}

func formatFloat(f float64) string { return strconv.FormatFloat(f, 'g', -1, 64) }

func labelMap(m *dto.Metric) map[string]string {
	labels := make(map[string]string, len(m.GetLabel()))
	for _, l := range m.GetLabel() {
		labels[l.GetName()] = l.GetValue()
	}
	return labels
}
