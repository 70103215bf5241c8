// Package gatherer offers a segment as a prometheus.Gatherer, for a program
// that already serves its metrics with client_golang.
package gatherer

import (
	"bytes"
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/shmetrics/shmetrics/exporter"
)

// New returns a Gatherer of the exporter's page, with its exemplars and native
// histograms. It builds objects for every series, so for a large segment the
// exporter's own handler is much faster.
func New(exp *exporter.Exporter) prometheus.Gatherer {
	// Gatherers puts labels and series in client_golang's order.
	return prometheus.Gatherers{prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return gather(exp) })}
}

func gather(exp *exporter.Exporter) (families []*dto.MetricFamily, err error) {
	var page bytes.Buffer
	if err := exp.WritePage(context.Background(), &page, exporter.Protobuf); err != nil {
		return nil, fmt.Errorf("read the segment: %w", err)
	}
	for page.Len() > 0 {
		family := new(dto.MetricFamily)
		if err := (protodelim.UnmarshalOptions{MaxSize: -1}).UnmarshalFrom(&page, family); err != nil {
			return families, fmt.Errorf("decode the segment's page: %w", err)
		}
		families = append(families, family)
	}
	return families, nil
}
