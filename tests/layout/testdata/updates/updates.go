// Package updates makes each kind of update that should be inlined.
package updates

import "github.com/shmetrics/shmetrics/metrics"

// Update is only compiled.
func Update(c *metrics.Counter, g *metrics.Gauge, value float64) {
	c.Inc()
	c.Add(value)
	g.Set(value)
	g.Inc()
}
