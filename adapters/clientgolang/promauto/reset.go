package promauto

import (
	"errors"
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
// they differ there is no detector, and Attach returns errResetUnnoticed.
// The methods accept nil.
type resetDetector struct {
	mu      *sync.RWMutex // the MetricVec's
	buckets reflect.Value
}

// markerHash is arbitrary. A child that hashes to it is no more likely than any other collision.
var markerHash = reflect.ValueOf(uint64(0x73686d6574726963))

func newResetDetector(vec *prometheus.MetricVec) *resetDetector {
	if !canNoticeReset() {
		return nil
	}
	return markVec(vec)
}

var errResetUnnoticed = errors.New("with this version of client_golang, a vector's Reset removes only the series that this process has used: " +
	"call promauto.Reset instead, or use the version in shmetrics' go.mod")

// canNoticeReset tries the linked version of client_golang. A deletion mistaken
// for a Reset would remove every worker's counts. And newChild writes the map,
// which is safe only if the MetricVec holds its write lock while it makes a child.
var canNoticeReset = sync.OnceValue(func() bool {
	var detector *resetDetector
	madeUnlocked := false
	desc := prometheus.NewDesc("trial", "", []string{"label"}, nil)
	vec := prometheus.NewMetricVec(desc, func(...string) prometheus.Metric {
		if detector.mu.TryRLock() {
			detector.mu.RUnlock()
			madeUnlocked = true
		}
		return nil
	})
	detector = markVec(vec)
	if detector == nil {
		return false
	}
	_, _ = vec.GetMetricWithLabelValues("value")
	vec.DeleteLabelValues("value")
	_, _ = vec.GetMetricWith(prometheus.Labels{"label": "value"})
	vec.Delete(prometheus.Labels{"label": "value"})
	_, _ = vec.GetMetricWithLabelValues("value")
	vec.DeletePartialMatch(prometheus.Labels{"label": "value"})
	if madeUnlocked || detector.takeLocked() {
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
