// Package nginx measures the nginx adapter inside real nginx.
package nginx

import (
	"io"
	"net/http"
	"slices"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

func get(b *testing.B, url string) []byte {
	resp, err := http.Get(url)
	testseg.NoError(b, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	testseg.NoError(b, err)
	if resp.StatusCode != http.StatusOK {
		b.Fatalf("GET %s: %s", url, resp.Status)
	}
	return body
}

// rounds holds a figure for each round, by unit.
type rounds map[string][]float64

func (r rounds) add(figures map[string]float64) {
	for unit, v := range figures {
		r[unit] = append(r[unit], v)
	}
}

func (r rounds) reportMedians(b *testing.B) {
	b.ReportMetric(0, "ns/op")
	for unit, figures := range r {
		b.ReportMetric(slices.Sorted(slices.Values(figures))[len(figures)/2], unit)
	}
}
