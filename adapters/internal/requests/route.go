package requests

import (
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/shmetrics/shmetrics/metrics"
)

// A Route keeps the handles of one pattern. Goroutines that race to fill it in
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
	codes                     atomic.Pointer[[]code]
}

type code struct {
	status int
	total  *metrics.Counter
}

// Route returns the route of a pattern, whose bytes it does not keep.
func (r *Recorder) Route(pattern string) *Route {
	if pattern == "" {
		return &r.unrouted
	}
	if known, ok := r.routes.Load(pattern); ok {
		return known.(*Route)
	}
	route := &Route{pattern: strings.Clone(pattern)}
	if r.room.Add(-1) >= 0 {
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
		e.codes.Store(new([]code))
		route.endpoints[m].Store(e)
	}
	return e
}

func (r *Recorder) counter(e *endpoint, status int) *metrics.Counter {
	if status < 100 || status > 999 {
		status = 0
	}
	codes := *e.codes.Load()
	for _, c := range codes {
		if c.status == status {
			return c.total
		}
	}
	total := r.total.WithLabelValues(e.method, e.route, strconv.Itoa(status))
	e.codes.Store(new(append(slices.Clip(codes), code{status, total})))
	return total
}
