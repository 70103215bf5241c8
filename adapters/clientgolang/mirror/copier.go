package mirror

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/metrics"
)

// machineWide are counters of the network namespace. Each worker would add the whole of them.
var machineWide = []string{"process_network_receive_bytes_total", "process_network_transmit_bytes_total"}

var errFeedback = errors.New("the gatherer includes a segment's page, and copying that would count it again")

var segmentTypes = map[dto.MetricType]schema.Type{
	dto.MetricType_COUNTER:   schema.Counter,
	dto.MetricType_GAUGE:     schema.Gauge,
	dto.MetricType_UNTYPED:   schema.Gauge,
	dto.MetricType_HISTOGRAM: schema.Histogram,
	dto.MetricType_SUMMARY:   schema.Summary,
}

// A copier writes gatherings to the segment, and remembers what it has written.
type copier struct {
	reg      *metrics.Registry
	opts     Options
	settings *bridge.Settings
	families map[string]*family // by the source's name
	logged   map[logLine]bool
}

type logLine struct{ message, metric string }

func (c *copier) logOnce(level slog.Level, message, metric string, details ...slog.Attr) {
	if line := (logLine{message, metric}); !c.logged[line] {
		c.logged[line] = true
		c.opts.Logger.LogAttrs(context.Background(), level, message, append([]slog.Attr{slog.String("metric", metric)}, details...)...)
	}
}

// copySource gathers and copies one source. It has logged what copyErr says.
func (c *copier) copySource(from source, now *gathering) (gatherErr, copyErr error) {
	from.mu.Lock()
	defer from.mu.Unlock()
	gathered, gatherErr := gather(from.Gatherer)
	if slices.ContainsFunc(gathered, func(f *dto.MetricFamily) bool { return f.GetName() == "shmetrics_segment_up" }) {
		return errFeedback, nil
	}
	for _, metric := range gathered {
		if err := c.copyFamily(metric, from.ledger, now); err != nil {
			c.logOnce(slog.LevelWarn, "The mirror leaves out a metric, or some of its series", metric.GetName(), slog.Any("err", err))
			copyErr = errors.Join(copyErr, fmt.Errorf("mirror %q: %w", metric.GetName(), err))
		}
	}
	return gatherErr, copyErr
}

// copyFamily copies all the series that it can, and returns the first error.
func (c *copier) copyFamily(metric *dto.MetricFamily, from *ledger, now *gathering) error {
	name := metric.GetName()
	if c.opts.Filter != nil && !c.opts.Filter(name) {
		return nil
	}
	if slices.Contains(machineWide, name) {
		c.logOnce(slog.LevelInfo, "The mirror leaves out a metric that every worker would count again", name)
		return nil
	}
	gathered, err := bridge.Unclaimed(metric)
	if len(gathered) == 0 {
		return err
	}
	f, typeErr := c.familyOf(metric, gathered)
	if typeErr != nil {
		return typeErr
	}
	for _, m := range gathered {
		if seriesErr := f.copySeries(m, from, now); seriesErr != nil && err == nil {
			err = fmt.Errorf("the series %s is left out: %w", describeSeries(name, m), seriesErr)
		}
	}
	if f.hasOtherSource {
		c.logOnce(slog.LevelInfo, "A mirrored summary's quantiles are left out while several workers have it, since they cannot be combined", name)
	}
	if f.zeroIgnored {
		c.logOnce(slog.LevelWarn, "A gauge that has only ever been 0 in this worker is taken as not set, and is left out of the minimum or maximum; see Options.ZeroIsSet", name)
	}
	return err
}

// familyOf returns what the copier remembers of a gathered family.
func (c *copier) familyOf(metric *dto.MetricFamily, gathered []*dto.Metric) (*family, error) {
	kind := segmentTypes[metric.GetType()]
	if kind == 0 {
		return nil, fmt.Errorf("a segment cannot hold the type %v", metric.GetType())
	}
	f := c.families[metric.GetName()]
	if f == nil {
		f = newFamily(c, kind, metric, gathered)
		c.families[metric.GetName()] = f
	}
	if f.spec.Type != kind {
		return nil, fmt.Errorf("it was a %v, and has changed its type", f.spec.Type)
	}
	return f, nil
}

// describeSeries spells a series for a log, as in wait{queue="mail"}.
func describeSeries(name string, m *dto.Metric) string {
	pairs := make([]string, len(m.Label))
	for i, pair := range m.Label {
		pairs[i] = fmt.Sprintf("%s=%q", pair.GetName(), pair.GetValue())
	}
	return name + "{" + strings.Join(pairs, ",") + "}"
}
