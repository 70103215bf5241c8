package mirror

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/metrics"
)

// machineWide are counters of the network namespace. Each worker would add the whole of them.
var machineWide = []string{"process_network_receive_bytes_total", "process_network_transmit_bytes_total"}

var errFeedback = errors.New("the gatherer includes a segment's page, and copying that would count it again")

// A copier remembers what it has copied.
type copier struct {
	reg      *metrics.Registry
	opts     Options
	families map[string]*family
}

// A batch is one family's part of a gathering.
type batch struct {
	*family
	gathered []*dto.Metric
	labels   []string
}

func (c *copier) copy(gathered []*dto.MetricFamily, now time.Time) error {
	if slices.ContainsFunc(gathered, func(f *dto.MetricFamily) bool { return f.GetName() == "shmetrics_segment_up" }) {
		return errFeedback
	}
	batches, errs := c.batches(gathered)
	var catalog map[string][]*schema.Family
	for _, b := range batches {
		if catalog == nil {
			catalog = b.target.Catalog() // after the registrations, which it must show
		}
		if err := b.copy(catalog[b.target.Name], now); err != nil {
			errs = append(errs, fmt.Errorf("mirror %q: %w", b.target.Name, err))
		}
	}
	for _, f := range c.families {
		f.forgetVanished(now)
	}
	return errors.Join(errs...)
}

// batches registers the families that are new.
func (c *copier) batches(gathered []*dto.MetricFamily) (batches []batch, errs []error) {
	for _, source := range gathered {
		name := source.GetName()
		if slices.Contains(machineWide, name) || c.opts.Filter != nil && !c.opts.Filter(name) {
			continue
		}
		b := batch{family: c.families[name], gathered: bridge.Unclaimed(source)}
		if len(b.gathered) == 0 {
			continue
		}
		b.labels = labelNames(b.gathered)
		if b.family == nil {
			var err error
			if b.family, err = c.register(source, b); err != nil {
				errs = append(errs, err)
				continue
			}
			c.families[name] = b.family
		} else if b.target.Type != types[source.GetType()] {
			errs = append(errs, fmt.Errorf("mirror %q: it was a %v, and has changed its type", name, b.target.Type))
			continue
		}
		batches = append(batches, b)
	}
	return batches, errs
}

func labelNames(gathered []*dto.Metric) (names []string) {
	for _, m := range gathered {
		for _, pair := range m.Label {
			if name := bridge.LabelName(pair.GetName()); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names
}

var types = map[dto.MetricType]schema.Type{
	dto.MetricType_COUNTER:   schema.Counter,
	dto.MetricType_GAUGE:     schema.Gauge,
	dto.MetricType_UNTYPED:   schema.Gauge,
	dto.MetricType_HISTOGRAM: schema.Histogram,
	dto.MetricType_SUMMARY:   schema.Summary,
}

func (c *copier) register(source *dto.MetricFamily, b batch) (*family, error) {
	spec := bridge.Spec{Type: types[source.GetType()], Labels: b.labels}
	if spec.Type == 0 {
		return nil, fmt.Errorf("mirror %q: a segment cannot hold the type %v", source.GetName(), source.GetType())
	}
	spec.Opts = metrics.HistogramOpts{Name: source.GetName(), Help: source.GetHelp(), TTL: c.opts.TTL, MaxSeries: c.opts.MaxSeries}
	if h := b.gathered[0].Histogram; h != nil {
		spec.Opts.Buckets = append(bridge.Bounds(h), math.Inf(1)) // so that none does not mean the default
		if h.Schema != nil {
			spec.Opts.NativeHistogramBucketFactor = c.opts.NativeHistogramBucketFactor
		}
	}
	target, err := bridge.Register(c.reg, spec, c.opts.GaugeModes)
	return &family{target: target, series: map[string]*series{}}, err
}
