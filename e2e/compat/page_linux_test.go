package compat

import (
	"maps"
	"slices"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
)

// A page is a scrape with assertions, which let the test go on when they fail.
type page struct {
	pagetest.Page
	t *testing.T
}

// dump reads a segment with the current privileged. Only protobuf has native buckets.
func dump(t *testing.T, segment string) page {
	t.Helper()
	return page{pagetest.MustProto(t, []byte(current.operate(t, segment, "dump", "--format", "protobuf"))), t}
}

// scrape reads a page in the text format.
func scrape(t *testing.T, url string) page {
	t.Helper()
	body, _ := get(t, url, "")
	return page{pagetest.Must(t, body), t}
}

func (p page) want(want float64, name string, labelPairs ...string) {
	p.t.Helper()
	got, found := p.Value(name, labelPairs...)
	if !found {
		p.t.Errorf("the page has no %s%q", name, labelPairs)
	} else if got != want {
		p.t.Errorf("%s%q = %v, want %v", name, labelPairs, got, want)
	}
}

func (p page) wantSum(want int, name string) {
	p.t.Helper()
	if got := p.Sum(name); got != float64(want) {
		p.t.Errorf("%s adds up to %v, want %v", name, got, want)
	}
}

func (p page) wantCount(want int, name string) {
	p.t.Helper()
	if got := p.Count(name); got != want {
		p.t.Errorf("%s has %d samples, want %d", name, got, want)
	}
}

// wantShares checks the values of a gauge that has a series for each process, told apart by a label.
func (p page) wantShares(name, label string, ascending ...float64) {
	p.t.Helper()
	var got []float64
	for _, sample := range p.Samples(name) {
		if sample.Labels[label] != "" {
			got = append(got, sample.Value)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, ascending) {
		p.t.Errorf("%s has the values %v by %s, want %v", name, got, label, ascending)
	}
}

// wantNativeBuckets checks a native histogram that has one series.
func (p page) wantNativeBuckets(name string, want map[string]int64) {
	p.t.Helper()
	series := p.Families[name].GetMetric()
	expect.Equal(p.t, len(series), 1)
	if got := pagetest.NativeBuckets(series[0].GetHistogram()); !maps.Equal(got, want) {
		p.t.Errorf("%s has the native buckets %v, want %v", name, got, want)
	}
}
