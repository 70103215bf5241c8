package promauto

import (
	"bytes"
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// A Vector is a *prometheus.CounterVec, GaugeVec, HistogramVec or SummaryVec.
type Vector interface {
	prometheus.Collector
	DeletePartialMatch(labels prometheus.Labels) int
	Reset()
}

// DeletePartialMatch removes every series of vec that has all the given labels,
// and returns how many. Unlike the method of that name, it acts at once, and
// also reaches series that other workers have made within the last second.
// Of a live gauge it leaves the series that only other live workers have.
//
// It takes time in proportion to the segment's series. For a vector that is not
// attached, it only calls the method.
func DeletePartialMatch(vec Vector, labels prometheus.Labels) int {
	return thisProcess.deletePartialMatch(vec, labels)
}

// Reset is DeletePartialMatch for every series of vec. It also empties the
// overflow series, unless vec is a live gauge.
func Reset(vec Vector) { thisProcess.reset(vec) }

func (p *process) deletePartialMatch(public Vector, labels prometheus.Labels) int {
	if v := p.attachedVec(public); v != nil {
		return v.deletePartialMatch(labels)
	}
	return public.DeletePartialMatch(labels)
}

func (p *process) reset(public Vector) {
	v := p.attachedVec(public)
	if v == nil {
		public.Reset()
		return
	}
	v.deletePartialMatch(nil)
	if d := v.destination.Load(); !d.isLiveGauge() {
		d.ResetOverflow()
	}
}

// attachedVec returns the vec behind a vector, curried or not, or nil.
func (p *process) attachedVec(public Vector) *vec {
	desc := descOf(public)
	for _, v := range p.attachedVecs() {
		if v.desc == desc {
			return v
		}
	}
	return nil
}

// A matcher holds the wanted label values by their position among the variable labels.
type matcher map[int]string

// matches takes variable label values as they are in a key.
func (m matcher) matches(values []byte) bool {
	position := 0
	for value := range schema.Values(values) {
		if wanted, asked := m[position]; asked && wanted != string(value) {
			return false
		}
		position++
	}
	return true
}

func (v *vec) deletePartialMatch(labels prometheus.Labels) (deleted int) {
	wanted := matcher{}
	for name, value := range labels {
		position := slices.Index(v.spec.Labels[len(v.constValues):], name)
		if position < 0 {
			return 0
		}
		wanted[position] = value
	}
	v.reconciling.Lock()
	defer v.reconciling.Unlock()
	for _, f := range v.allFronts() {
		f.DeletePartialMatch(labels)
	}

	v.mu.Lock()
	defer v.mu.Unlock()
	for key, s := range v.series {
		if !wanted.matches([]byte(key)) {
			continue
		}
		// The children become dormant, since another goroutine may just have made one.
		v.release(s, nil)
		if v.destination.Load().isLiveGauge() {
			s.handle.Withdraw()
			deleted++
		}
	}
	return deleted + v.removeMatching(wanted)
}

// removeMatching removes the vector's matching series from the segment, except
// those of a live gauge in which a live worker has a value. It needs v.mu.
func (v *vec) removeMatching(wanted matcher) int {
	d := v.destination.Load()
	constant := schema.AppendValues(nil, v.constValues...)
	return d.DeleteMatching(context.Background(), func(values []byte) bool {
		variable, ours := bytes.CutPrefix(values, constant)
		if !ours || !wanted.matches(variable) {
			return false
		}
		if !d.isLiveGauge() {
			return true
		}
		if v.series[string(variable)] != nil {
			return false
		}
		value := d.Peek(append(d.Key(nil), values...))
		return value != nil && len(value.Shares) == 0
	})
}
