package main

// #include "internal.h"
import "C"

import (
	"sync/atomic"
	"unsafe"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

//export goBind
func goBind(handle C.shmetrics_metric, values *C.shmetrics_text, count C.size_t, out *C.shmetrics_series) C.int {
	m := metricOf(handle)
	var series *writer.Series
	if key, ok := m.key(make([]byte, 0, 256), values, count); ok {
		series = m.family.Series(key)
	} else {
		series = m.family.Refused(schema.WrongLabels)
	}
	m.lastID++
	*out = C.shmetrics_series{
		metric: handle, id: m.lastID, patience: writer.MissesPerReport,
		bounds: m.bounds, bound_count: C.uint32_t(len(m.family.Bounds)),
	}
	m.lend(series, out)
	if !series.Bound() {
		return C.SHMETRICS_UNBOUND
	}
	return C.SHMETRICS_OK
}

// lend points s at the series' present cells. They are in a mapping that is
// never removed, and not in Go's heap, so C may keep the pointers.
func (m *metric) lend(series *writer.Series, s *C.shmetrics_series) {
	target := series.ForeignTarget()
	m.targets[s.id] = target
	raw, _ := target.Raw() // all nil if there are no cells to write
	s.cells, s.salt = word(raw.Cell), C.uint64_t(raw.Salt)
	for i := range raw.Watch {
		s.watch[i], s.want[i] = word(raw.Watch[i]), C.uint64_t(raw.Want[i])
	}
}

func word(w *atomic.Uint64) *C.uint64_t { return (*C.uint64_t)(unsafe.Pointer(w)) }

//export goRelease
func goRelease(s *C.shmetrics_series) C.int {
	delete(metricOf(s.metric).targets, s.id)
	s.cells = nil
	return C.SHMETRICS_OK
}

// goUpdate makes an update that C could not, and binds s again.
//
//export goUpdate
func goUpdate(s *C.shmetrics_series, update C.int, operand C.double) C.int {
	m := metricOf(s.metric)
	target, v := m.targets[s.id], float64(operand)
	if s.patience <= 0 {
		target.ReportLostSwaps()
		s.patience = writer.MissesPerReport
	}
	switch update {
	case C.COUNTER_ADD:
		target.Series.AddCount(v)
	case C.GAUGE_ADD:
		target.Series.AddGauge(v)
	case C.GAUGE_SET:
		target.Series.Set(v)
	case C.OBSERVE:
		target.Series.Observe(v)
	case C.FINISH_SUM:
		target.FinishSum(v)
	}
	m.lend(target.Series, s)
	return C.SHMETRICS_OK
}
