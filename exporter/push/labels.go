package push

import (
	"bytes"
	"math"
	"slices"
	"strconv"

	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/exporter/internal/wire"
	"github.com/shmetrics/shmetrics/internal/schema"
)

var (
	nameLabel     = []byte(model.MetricNameLabel)
	bucketLabel   = []byte(model.BucketLabel)
	quantileLabel = []byte(model.QuantileLabel)
	workerLabel   = []byte(schema.WorkerLabel)
)

// A labelSet is a series' labels as a receiver wants them: sorted by name, and none empty.
type labelSet struct {
	labels []label
	text   []byte // holds the fields; only appended to until the next reset
}

type label struct{ name, field []byte }

// reset makes s equal to base, which must not change while s is in use.
func (s *labelSet) reset(base *labelSet) {
	s.labels, s.text = append(s.labels[:0], base.labels...), s.text[:0]
}

// set adds or replaces a label, unless the value is empty. It keeps name and copies value.
func (s *labelSet) set(name, value []byte) {
	if len(value) == 0 {
		return
	}
	start := len(s.text)
	s.text = wire.Label(s.text, seriesLabel, name, value)
	l, at := label{name, s.text[start:]}, len(s.labels)
	for ; at > 0; at-- {
		if order := bytes.Compare(s.labels[at-1].name, name); order == 0 {
			s.labels[at-1] = l
			return
		} else if order < 0 {
			break
		}
	}
	s.labels = slices.Insert(s.labels, at, l)
}

func (s *labelSet) setName(name, suffix string) {
	s.set(nameLabel, append(append(make([]byte, 0, 128), name...), suffix...))
}

func (s *labelSet) appendTo(b []byte) []byte {
	for _, l := range s.labels {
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
