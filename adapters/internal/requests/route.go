package requests

import (
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/shmetrics/shmetrics/metrics"
)

// A Route caches the handles of one pattern. Goroutines that race to fill it in
// may lose each other's work, which costs only a later lookup.
type Route struct {
	pattern   string
	endpoints [len(methodNames)]atomic.Pointer[endpoint]
}

// An endpoint is a route with a method.
type endpoint struct {
	method, route             string
	duration                  *metrics.Histogram
	requestSize, responseSize *metrics.Summary
	counters                  atomic.Pointer[[]statusCounter]
}

// A statusCounter is an endpoint's counter for one status.
type statusCounter struct {
	status int
	total  *metrics.Counter
}

// Route returns the route of a pattern. The caller may overwrite the pattern's bytes afterwards.
// Only the first MaxSeries routes are cached, expired ones included. Any other costs a lookup and some allocations.
func (r *Recorder) Route(pattern string) *Route {
	if pattern == "" {
		return &r.emptyRoute
	}
	if known, ok := r.routes.Load(pattern); ok {
		return known.(*Route)
	}
	route := &Route{pattern: strings.Clone(pattern)}
	if r.freeCacheSlots.Add(-1) >= 0 {
		r.routes.Store(route.pattern, route)
	}
	return route
}

func (r *Recorder) endpoint(route *Route, m Method) *endpoint {
	e := route.endpoints[m].Load()
	if e == nil {
		e = &endpoint{method: methodNames[m], route: route.pattern}
		e.duration = r.duration.WithLabelValues(e.method, e.route)
		e.requestSize = r.requestSize.WithLabelValues(e.method, e.route)
		e.responseSize = r.responseSize.WithLabelValues(e.method, e.route)
		e.counters.Store(new([]statusCounter))
		route.endpoints[m].Store(e)
	}
	return e
}

func (r *Recorder) counter(e *endpoint, status int) *metrics.Counter {
	if status < 100 || status > 999 {
		status = 0
	}
	counters := *e.counters.Load()
	for _, c := range counters {
		if c.status == status {
			return c.total
		}
	}
	total := r.total.WithLabelValues(e.method, e.route, strconv.Itoa(status))
	extended := append(slices.Clip(counters), statusCounter{status, total}) // a copy: others may be reading codes
	e.counters.Store(&extended)
	return total
}
