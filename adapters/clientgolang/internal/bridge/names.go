package bridge

import (
	"strings"

	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

// MetricName escapes a name as client_golang does for a scraper without UTF-8 names.
func MetricName(name string) string { return model.EscapeName(name, model.UnderscoreEscaping) }

// LabelName is MetricName for a label, which may not have a colon either.
func LabelName(name string) string { return strings.ReplaceAll(MetricName(name), ":", "_") }

// ReserveNames gives the escaped forms of a metric's name and label names to
// these spellings. It fails if another spelling has one of them already, since
// two different things would then be added up as one.
func ReserveNames(reg *metrics.Registry, spec Spec) error {
	name := spec.Opts.Name
	spelling := writer.Spelling{Name: name, Labels: map[string]string{}, AdaptedType: spec.Type}
	for _, label := range spec.Labels {
		escaped := LabelName(label)
		if other, taken := spelling.Labels[escaped]; taken && other != label {
			return writer.LabelCollision(name, other, label, escaped)
		}
		spelling.Labels[escaped] = label
	}
	return writer.ReserveNames(reg, MetricName(name), spelling)
}
