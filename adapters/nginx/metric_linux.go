package main

// #include <stdlib.h>
// #include "internal.h"
import "C"

import (
	"fmt"
	"math"
	"runtime/cgo"
	"slices"
	"time"
	"unsafe"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

// A metric is a family as the host uses it. The host caches label lookups, so
// they pass by the vector and its cache.
type metric struct {
	family *writer.Family
	reset  func()
	bounds *C.double // the family's, where C may keep a pointer to them

	targets map[C.uint64_t]writer.ForeignTarget // by the id of each series that the host holds
	lastID  C.uint64_t
}

func metricOf(handle C.shmetrics_metric) *metric { return cgo.Handle(handle).Value().(*metric) }

//export goRegister
func goRegister(reg C.shmetrics_registry, d *C.shmetrics_definition, out *C.shmetrics_metric, failure *C.shmetrics_error) C.int {
	m, err := register(registryOf(reg).Registry, d)
	if err == nil {
		*out = C.shmetrics_metric(cgo.NewHandle(m))
	}
	return status(err, failure)
}

func register(reg *metrics.Registry, d *C.shmetrics_definition) (*metric, error) {
	var labels []string
	for _, label := range unsafe.Slice(d.labels, d.label_count) {
		labels = append(labels, copied(label))
	}
	name, help := copied(d.name), copied(d.help)
	ttl := time.Duration(min(float64(d.ttl)*float64(time.Second), float64(schema.MaxTTL)))
	switch d._type {
	case C.SHMETRICS_COUNTER:
		return newMetric(reg.NewCounterVec(metrics.CounterOpts{Name: name, Help: help, TTL: ttl}, labels))
	case C.SHMETRICS_GAUGE:
		return newMetric(reg.NewGaugeVec(metrics.GaugeOpts{Name: name, Help: help, TTL: ttl}, labels))
	case C.SHMETRICS_HISTOGRAM:
		// With +Inf at the end, no bounds do not mean the default ones.
		bounds := slices.Concat(unsafe.Slice((*float64)(d.bounds), d.bound_count), []float64{math.Inf(1)})
		return newMetric(reg.NewHistogramVec(metrics.HistogramOpts{Name: name, Help: help, TTL: ttl, Buckets: bounds}, labels))
	}
	return nil, fmt.Errorf("register %q: type %d is unknown", name, d._type)
}

type vector interface {
	writer.Vector
	Reset()
}

func newMetric(vec vector, err error) (*metric, error) {
	if err != nil {
		return nil, err
	}
	family := writer.FamilyOf(vec)
	bounds := (*C.double)(C.malloc(C.size_t(len(family.Bounds)) * C.sizeof_double))
	copy(unsafe.Slice((*float64)(bounds), len(family.Bounds)), family.Bounds)
	return &metric{family: family, reset: vec.Reset, bounds: bounds, targets: map[C.uint64_t]writer.ForeignTarget{}}, nil
}

// key appends a series' key to buf. It returns false for a wrong number of values.
func (m *metric) key(buf []byte, values *C.shmetrics_text, count C.size_t) ([]byte, bool) {
	buf = m.family.Key(buf)
	for _, value := range unsafe.Slice(values, count) {
		buf = schema.AppendValues(buf, borrowed(value))
	}
	return buf, int(count) == len(m.family.Labels)
}

//export goDelete
func goDelete(handle C.shmetrics_metric, values *C.shmetrics_text, count C.size_t) C.int {
	m := metricOf(handle)
	if key, ok := m.key(nil, values, count); ok {
		m.family.Delete(key)
	} else {
		m.family.Refuse(schema.WrongLabels)
	}
	return C.SHMETRICS_OK
}

//export goReset
func goReset(handle C.shmetrics_metric) C.int {
	metricOf(handle).reset()
	return C.SHMETRICS_OK
}

//export goRefuse
func goRefuse(handle C.shmetrics_metric, reason C.int) C.int {
	why := schema.BadValue
	if reason == C.SHMETRICS_WRONG_LABELS {
		why = schema.WrongLabels
	}
	metricOf(handle).family.Refuse(why)
	return C.SHMETRICS_OK
}
