package bridge

import (
	"github.com/shmetrics/shmetrics/internal/base/legacyname"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

// ReserveNames gives the escaped forms of a metric's name and label names to
// this metric. It fails if another metric has one of them already, since
// two different things would then be added up as one.
func ReserveNames(reg *metrics.Registry, spec Spec) error {
	source, err := sourceNames(spec)
	if err != nil {
		return err
	}
	return (*writer.Worker)(reg).ReserveNames(legacyname.Metric(source.Name), source)
}

func sourceNames(spec Spec) (writer.SourceNames, error) {
	source := writer.SourceNames{Name: spec.Opts.Name, Labels: map[string]string{}, AdaptedType: spec.Type}
	for _, label := range spec.Labels {
		escaped := legacyname.Label(label)
		if other, taken := source.Labels[escaped]; taken && other != label {
			return source, writer.LabelCollision(source.Name, other, label, escaped)
		}
		source.Labels[escaped] = label
	}
	return source, nil
}
