package promauto

import (
	"reflect"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

// This file has all of the package's reflection. Only vecBuckets depends on
// what is private to client_golang.

// vecBuckets are a MetricVec's map of hash buckets, and the lock that guards it.
type vecBuckets struct {
	*sync.RWMutex
	byHash reflect.Value
}

// markerHash is arbitrary. A child that hashes to it is no more likely than any other collision.
var markerHash = reflect.ValueOf(uint64(0x73686d6574726963))

// bucketsOf returns false for a version of client_golang whose fields differ.
func bucketsOf(vec *prometheus.MetricVec) (vecBuckets, bool) {
	lock := privateField(vec, "mtx")
	byHash := privateField(vec, "metrics")
	if lock.Kind() != reflect.Struct || lock.Type() != reflect.TypeFor[sync.RWMutex]() {
		return vecBuckets{}, false
	}
	if byHash.Kind() != reflect.Map || byHash.Type().Key() != markerHash.Type() || byHash.Type().Elem().Kind() != reflect.Slice {
		return vecBuckets{}, false
	}
	return vecBuckets{lock.Addr().Interface().(*sync.RWMutex), byHash}, true
}

// privateField returns a field that can be written, or the zero Value.
func privateField(vec *prometheus.MetricVec, name string) reflect.Value {
	field := reflect.ValueOf(vec).Elem().FieldByName(name)
	if !field.IsValid() {
		return field
	}
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}

// addMarker adds an empty bucket, and reports whether that was missing. The caller holds the lock.
func (b vecBuckets) addMarker() (wasMissing bool) {
	if b.byHash.MapIndex(markerHash).IsValid() {
		return false
	}
	b.byHash.SetMapIndex(markerHash, reflect.Zero(b.byHash.Type().Elem()))
	return true
}

// count returns how many buckets have children, if the marker is there. The caller holds the lock.
func (b vecBuckets) count() int { return b.byHash.Len() - 1 }

// sameCollector is ==, but false for nil and for a type on which == would panic.
func sameCollector(a, b prometheus.Collector) bool {
	return a != nil && reflect.ValueOf(a).Comparable() && a == b
}
