package push

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/exporter/internal/wire"
)

// A labelSet is a series' labels as a receiver wants them: sorted by name, and
// none empty. One serves a whole family, so that a series costs only the labels
// in which it differs from the last.
type labelSet struct {
	sorted []*label
	name   *label
}

type label struct {
	name     string
	field    []byte // encoded; empty while the series lacks the label
	external []byte // the field of a series that has no value of its own
}

func newLabelSet(external map[string]string) *labelSet {
	s := &labelSet{}
	s.name = s.label(model.MetricNameLabel)
	for name, value := range external {
		s.label(name).external = wire.Label(nil, seriesLabel, name, value)
	}
	return s
}

// label finds or adds a label.
func (s *labelSet) label(name string) *label {
	at, found := slices.BinarySearchFunc(s.sorted, name, func(l *label, name string) int { return strings.Compare(l.name, name) })
	if !found {
		s.sorted = slices.Insert(s.sorted, at, &label{name: name})
	}
	return s.sorted[at]
}

// reset leaves only the metric's name and the external labels.
func (s *labelSet) reset(name string) {
	for _, l := range s.sorted {
		l.set(nil)
	}
	s.setName(name, "")
}

func (s *labelSet) setName(name, suffix string) {
	s.name.set(append(append(make([]byte, 0, 128), name...), suffix...))
}

func (l *label) set(value []byte) {
	if len(value) == 0 {
		l.field = append(l.field[:0], l.external...)
		return
	}
	b, start := wire.Open(l.field[:0], seriesLabel)
	l.field = wire.Close(wire.Bytes(wire.Bytes(b, labelName, l.name), labelValue, value), start)
}

func (s *labelSet) appendTo(b []byte) []byte {
	for _, l := range s.sorted {
		b = append(b, l.field...)
	}
	return b
}

// boundText is the le or quantile that Prometheus 3 stores after a scrape in any format.
func boundText(bound float64) []byte {
	if bound == 0 {
		bound = math.Abs(bound)
	}
	text := strconv.AppendFloat(nil, bound, 'g', -1, 64)
	if !bytes.ContainsAny(text, "e.IN") {
		text = append(text, ".0"...)
	}
	return text
}
