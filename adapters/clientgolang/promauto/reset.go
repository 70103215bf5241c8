package promauto

import (
	"errors"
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
type resetDetector struct{ buckets vecBuckets }

func newResetDetector(vec *prometheus.MetricVec) *resetDetector {
	if !canNoticeReset() {
		return nil
	}
	return markVec(vec)
}

var errResetUnnoticed = errors.New("with this version of client_golang, a vector's Reset may miss series that other workers have made: " +
	"call promauto.Reset instead, or use the version in shmetrics' go.mod")

// canNoticeReset tries the linked version of client_golang. A deletion mistaken
// for a Reset would remove every worker's counts. And newChild writes the map,
// which is safe only if the MetricVec holds its write lock while it makes a child.
var canNoticeReset = sync.OnceValue(func() bool {
	var detector *resetDetector
	madeUnlocked := false
	desc := prometheus.NewDesc("trial", "", []string{"label"}, nil)
	vec := prometheus.NewMetricVec(desc, func(...string) prometheus.Metric {
		if detector.buckets.TryRLock() {
			detector.buckets.RUnlock()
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
	buckets, found := bucketsOf(vec)
	if !found {
		return nil
	}
	d := &resetDetector{buckets}
	d.take(func() {}) // adds the first marker
	return d
}

// take calls apply, with the MetricVec locked, if there was a Reset since the last call.
func (d *resetDetector) take(apply func()) {
	if d == nil {
		return
	}
	d.buckets.Lock()
	defer d.buckets.Unlock()
	if d.takeLocked() {
		apply()
	}
}

// takeLocked reports whether there was a Reset since the last call. The MetricVec must be locked.
func (d *resetDetector) takeLocked() bool {
	return d != nil && d.buckets.addMarker()
}
