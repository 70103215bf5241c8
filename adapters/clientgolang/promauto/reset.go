package promauto

import (
	"reflect"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

// A resetDetector notices calls of a MetricVec's Reset, even on an empty one.
//
// A MetricVec keeps its children in a map of hash buckets. The detector adds an
// empty bucket, which only Reset removes. A child would serve as a marker too,
// but Collect would show it, and testutil would count it.
//
// The map and its lock are private to client_golang. For a version in which
// they differ there is no detector, and Reset removes only the series that this
// process has used. The methods accept nil.
type resetDetector struct {
	mu      *sync.RWMutex // the MetricVec's
	buckets reflect.Value
}

// markerHash is arbitrary. A child that hashes to it is no more likely than any other collision.
var markerHash = reflect.ValueOf(uint64(0x73686d6574726963))

func newResetDetector(vec *prometheus.MetricVec) *resetDetector {
	if !onlyResetRemovesTheMarker() {
		return nil
	}
	return markVec(vec)
}

// onlyResetRemovesTheMarker tries the linked version of client_golang, since a
// deletion mistaken for a Reset would remove every worker's counts.
var onlyResetRemovesTheMarker = sync.OnceValue(func() bool {
	desc := prometheus.NewDesc("trial", "", []string{"label"}, nil)
	vec := prometheus.NewMetricVec(desc, func(...string) prometheus.Metric { return nil })
	detector := markVec(vec)
	_, _ = vec.GetMetricWithLabelValues("value")
	vec.DeleteLabelValues("value")
	_, _ = vec.GetMetricWithLabelValues("value")
	vec.DeletePartialMatch(prometheus.Labels{"label": "value"})
	if detector.takeLocked() {
		return false
	}
	vec.Reset()
	return detector.takeLocked()
})

func markVec(vec *prometheus.MetricVec) *resetDetector {
	lock := privateField(vec, "mtx")
	buckets := privateField(vec, "metrics")
	if lock.Kind() != reflect.Struct || lock.Type() != reflect.TypeFor[sync.RWMutex]() {
		return nil
	}
	if buckets.Kind() != reflect.Map || buckets.Type().Key() != markerHash.Type() || buckets.Type().Elem().Kind() != reflect.Slice {
		return nil
	}
	d := &resetDetector{mu: lock.Addr().Interface().(*sync.RWMutex), buckets: buckets}
	d.take(func() {}) // adds the first marker
	return d
}

// privateField returns a field that can be written, or the zero Value.
func privateField(vec *prometheus.MetricVec, name string) reflect.Value {
	field := reflect.ValueOf(vec).Elem().FieldByName(name)
	if !field.IsValid() {
		return field
	}
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}

// take calls apply, with the MetricVec locked, if there was a Reset since the last call.
func (d *resetDetector) take(apply func()) {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.takeLocked() {
		apply()
	}
}

// takeLocked reports whether there was a Reset since the last call. The MetricVec must be locked.
func (d *resetDetector) takeLocked() bool {
	if d == nil || d.buckets.MapIndex(markerHash).IsValid() {
		return false
	}
	d.buckets.SetMapIndex(markerHash, reflect.Zero(d.buckets.Type().Elem()))
	return true
}
