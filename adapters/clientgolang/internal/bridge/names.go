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
// this metric. It fails if another metric has one of them already, since
// two different things would then be added up as one.
func ReserveNames(reg *metrics.Registry, spec Spec) error {
	source, err := sourceNames(spec)
	if err != nil {
		return err
	}
	return (*writer.Worker)(reg).ReserveNames(MetricName(source.Name), source)
}

func sourceNames(spec Spec) (writer.SourceNames, error) {
	source := writer.SourceNames{Name: spec.Opts.Name, Labels: map[string]string{}, AdaptedType: spec.Type}
	for _, label := range spec.Labels {
		escaped := LabelName(label)
		if other, taken := source.Labels[escaped]; taken && other != label {
			return source, writer.LabelCollision(source.Name, other, label, escaped)
		}
		source.Labels[escaped] = label
	}
	return source, nil
}
