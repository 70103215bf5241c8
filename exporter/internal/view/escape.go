package view

import (
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/proto"

	"github.com/shmetrics/shmetrics/internal/base/legacyname"
)

// escapeNames gives gathered families legacy names. The families whose own names
// change go last, so that they give way to any that had such a name to begin with.
func escapeNames(families []*dto.MetricFamily) []*dto.MetricFamily {
	var plain, renamed []*dto.MetricFamily
	for _, f := range families {
		for i, m := range f.Metric {
			f.Metric[i] = withEscapedLabels(m)
		}
		if name := legacyname.Metric(f.GetName()); name != f.GetName() {
			f.Name = &name
			renamed = append(renamed, f)
		} else {
			plain = append(plain, f)
		}
	}
	return append(plain, renamed...)
}

// withEscapedLabels copies a metric to change it, since its collector may keep it or its labels.
func withEscapedLabels(m *dto.Metric) *dto.Metric {
	if !slices.ContainsFunc(labelsWithExemplars(m), func(l *dto.LabelPair) bool { return legacyname.Label(l.GetName()) != l.GetName() }) {
		return m
	}
	m = proto.CloneOf(m)
	for _, l := range labelsWithExemplars(m) {
		l.Name = new(legacyname.Label(l.GetName()))
	}
	slices.SortFunc(m.Label, func(a, b *dto.LabelPair) int { return strings.Compare(a.GetName(), b.GetName()) })
	return m
}

func labelsWithExemplars(m *dto.Metric) []*dto.LabelPair {
	labels := append(slices.Clip(m.Label), m.Counter.GetExemplar().GetLabel()...)
	for _, b := range m.Histogram.GetBucket() {
		labels = append(labels, b.GetExemplar().GetLabel()...)
	}
	for _, e := range m.Histogram.GetExemplars() {
		labels = append(labels, e.GetLabel()...)
	}
	return labels
}
