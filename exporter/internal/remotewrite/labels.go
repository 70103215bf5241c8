package remotewrite

import (
	"math"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/exporter/internal/sample"
	"github.com/shmetrics/shmetrics/exporter/internal/wire"
)

// A LabelSet is a series' labels as a receiver wants them: sorted by name, and
// none empty. One serves a whole family, so that a series costs only the labels
// in which it differs from the last.
type LabelSet struct {
	sorted []*Label
	name   *Label
}

// A Label is one name in a LabelSet, with its current value.
type Label struct {
	name     string
	field    []byte // encoded; empty while the series lacks the label
	external []byte // the field of a series that has no value of its own
}

// NewLabelSet returns a set whose series get the external labels that they lack. Reset it before use.
func NewLabelSet(external map[string]string) *LabelSet {
	s := &LabelSet{}
	s.name = s.Label(model.MetricNameLabel)
	for name, value := range external {
		s.Label(name).external = wire.Label(nil, seriesLabel, name, value)
	}
	return s
}

// Label finds or adds a label.
func (s *LabelSet) Label(name string) *Label {
	at, found := slices.BinarySearchFunc(s.sorted, name, func(l *Label, name string) int { return strings.Compare(l.name, name) })
	if !found {
		s.sorted = slices.Insert(s.sorted, at, &Label{name: name})
	}
	return s.sorted[at]
}

// Reset leaves only the metric's name and the external labels.
func (s *LabelSet) Reset(name string) {
	for _, l := range s.sorted {
		l.Set(nil)
	}
	s.SetName(name, "")
}

// SetAll sets the labels of a gathered series or exemplar.
func (s *LabelSet) SetAll(pairs []*dto.LabelPair) {
	for _, l := range pairs {
		s.Label(l.GetName()).Set([]byte(l.GetValue()))
	}
}

// SetName sets the metric's name.
func (s *LabelSet) SetName(name, suffix string) {
	s.name.Set(append(append(make([]byte, 0, 128), name...), suffix...))
}

// Set gives the label a value. An empty one removes it, or restores the external value.
func (l *Label) Set(value []byte) {
	if len(value) == 0 {
		l.field = append(l.field[:0], l.external...)
		return
	}
	b, start := wire.Open(l.field[:0], seriesLabel)
	l.field = wire.Close(wire.Bytes(wire.Bytes(b, labelName, l.name), labelValue, value), start)
}

func (s *LabelSet) appendTo(b []byte) []byte {
	for _, l := range s.sorted {
		b = append(b, l.field...)
	}
	return b
}

// BoundText is the le or quantile that Prometheus 3 stores after a scrape in any format.
func BoundText(bound float64) []byte {
	if bound == 0 {
		bound = math.Abs(bound) // -0 is stored as 0
	}
	return sample.AppendBound(nil, bound)
}
