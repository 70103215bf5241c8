package mirror

import (
	"cmp"
	"slices"

	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/base/legacyname"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// A variant is the segment's family for one set of label names. The series of a
// gathered family may have several such sets, as is usual with OpenTelemetry.
// Every worker thus writes a series to the same variant, and nothing ever moves.
type variant struct {
	spec   bridge.Spec
	target *writer.Family // nil until it is registered

	failure  error // of the last registration
	failedIn *gathering
}

// bind returns the segment's series for these labels.
func (f *family) bind(labels []*dto.LabelPair, now *gathering) (*writer.Series, error) {
	labels = slices.SortedFunc(slices.Values(labels), func(a, b *dto.LabelPair) int {
		return cmp.Compare(legacyname.Label(a.GetName()), legacyname.Label(b.GetName()))
	})
	var names, values []string
	for _, pair := range labels {
		names = append(names, pair.GetName())
		values = append(values, pair.GetValue())
	}
	v := f.variantWith(names)
	if v.target == nil && v.failedIn != now {
		v.failure = f.register(v)
		v.failedIn = now
	}
	if v.failure != nil {
		return nil, v.failure
	}
	return bridge.Bind(v.target, values), nil
}

func (f *family) variantWith(names []string) *variant {
	key := string(schema.AppendValues(nil, names...))
	if f.variants[key] == nil {
		f.variants[key] = &variant{spec: f.spec}
		f.variants[key].spec.Labels = names
	}
	return f.variants[key]
}

// register registers a variant. From the second on, it tells the segment that
// none of them replaces another.
func (f *family) register(v *variant) (err error) {
	c := f.copier
	// Register would find a collision too, but would count an error at every copy.
	if err := bridge.ReserveNames(c.reg, v.spec); err != nil {
		return err
	}
	if f.first != nil && !f.first.spec.LabelsVary {
		varying := f.first.spec
		varying.LabelsVary = true
		if _, err := bridge.Register(c.reg, varying, c.settings); err != nil {
			return err
		}
		f.first.spec = varying
	}
	v.spec.LabelsVary = f.first != nil
	if v.target, err = bridge.Register(c.reg, v.spec, c.settings); err != nil {
		return err
	}
	f.first = cmp.Or(f.first, v)
	return nil
}
