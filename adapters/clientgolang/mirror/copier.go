package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/base/legacyname"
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
}

// A batch is one family's part of a gathering.
type batch struct {
	*family
	gathered []*dto.Metric
	labels   []string // escaped and sorted
}

func (c *copier) copy(gathered []*dto.MetricFamily, now *gathering) error {
	if slices.ContainsFunc(gathered, func(f *dto.MetricFamily) bool { return f.GetName() == "shmetrics_segment_up" }) {
		return errFeedback
	}
	var batches []batch
	var errs []error
	for _, source := range gathered {
		b, err := c.prepare(source)
		if err != nil {
			errs = append(errs, fmt.Errorf("mirror %q: %w", source.GetName(), err))
		}
		if b.family != nil {
			batches = append(batches, b)
		}
	}
	batches = append(batches, c.vanishedSharedGauges(batches)...)
	var catalog map[string][]*schema.Family
	for _, b := range batches {
		if catalog == nil {
			catalog = b.target.Catalog() // after the registrations, which it must show
		}
		if err := b.copy(catalog[b.target.Name], now); err != nil {
			errs = append(errs, fmt.Errorf("mirror %q: %w", b.target.Name, err))
		}
		c.logIgnoredZero(b.family)
	}
	for _, f := range c.families {
		f.forgetVanished(now)
	}
	return errors.Join(errs...)
}

// vanishedSharedGauges returns an empty batch for each Shared gauge that has none.
// Another worker may have added labels, and so have moved the values that are to be removed.
func (c *copier) vanishedSharedGauges(gathered []batch) (vanished []batch) {
	for _, f := range c.families {
		hasSharedValues := f.target.Type == schema.Gauge && f.target.Mode == schema.Shared && len(f.series) > 0
		if hasSharedValues && !slices.ContainsFunc(gathered, func(b batch) bool { return b.family == f }) {
			vanished = append(vanished, batch{family: f})
		}
	}
	return vanished
}

func (c *copier) logIgnoredZero(f *family) {
	if f.zeroIgnored && !f.zeroLogged {
		f.zeroLogged = true
		c.opts.Logger.Warn("A gauge that has only ever been 0 in this worker is taken as not set, and is left out of the minimum or maximum; see Options.ZeroIsSet",
			"metric", f.target.Name)
	}
}

func (c *copier) wants(name string) bool {
	if slices.Contains(machineWide, name) {
		return false
	}
	return c.opts.Filter == nil || c.opts.Filter(name)
}

// prepare chooses the series to copy, and registers the family if it is new.
// If there is nothing to copy, the batch has no family. An error may concern
// only some of the series.
func (c *copier) prepare(source *dto.MetricFamily) (batch, error) {
	if !c.wants(source.GetName()) {
		return batch{}, nil
	}
	spec := bridge.Spec{Type: segmentTypes[source.GetType()]}
	spec.Opts = metrics.HistogramOpts{Name: source.GetName(), Help: source.GetHelp()}
	unclaimed, claimErr := bridge.Unclaimed(source)
	gathered, spec, spellingErr := c.reserveNames(unclaimed, spec)
	namesErr := errors.Join(claimErr, spellingErr)
	if len(gathered) == 0 {
		return batch{}, namesErr
	}
	if spec.Type == 0 {
		return batch{}, fmt.Errorf("a segment cannot hold the type %v", source.GetType())
	}
	f := c.families[source.GetName()]
	if f == nil {
		var err error
		f, err = c.register(spec, gathered[0].Histogram)
		if err != nil {
			return batch{}, err
		}
	}
	if f.target.Type != spec.Type {
		return batch{}, fmt.Errorf("it was a %v, and has changed its type", f.target.Type)
	}
	b := batch{family: f, gathered: gathered}
	for _, name := range spec.Labels {
		b.labels = append(b.labels, legacyname.Label(name))
	}
	return b, namesErr
}

// reserveNames returns the series whose names collide with no others once they
// are escaped, the spec with those series' labels, and the first collision.
func (c *copier) reserveNames(gathered []*dto.Metric, spec bridge.Spec) (accepted []*dto.Metric, _ bridge.Spec, err error) {
	for _, m := range gathered {
		wider := spec
		for _, pair := range m.Label {
			if !slices.Contains(wider.Labels, pair.GetName()) {
				wider.Labels = append(wider.Labels, pair.GetName())
			}
		}
		if len(accepted) == 0 || len(wider.Labels) > len(spec.Labels) {
			if collision := bridge.ReserveNames(c.reg, wider); collision != nil {
				err = cmp.Or(err, collision)
				continue
			}
		}
		spec = wider
		accepted = append(accepted, m)
	}
	slices.SortFunc(spec.Labels, func(a, b string) int { return cmp.Compare(legacyname.Label(a), legacyname.Label(b)) })
	return accepted, spec, err
}

// register adds a family. A histogram gets the buckets of its first series.
func (c *copier) register(spec bridge.Spec, first *dto.Histogram) (*family, error) {
	if first != nil {
		spec.Opts.Buckets = append(bridge.Bounds(first), math.Inf(1)) // so that none does not mean the default
		if first.Schema != nil {
			spec.Opts.NativeHistogramBucketFactor = c.opts.NativeHistogramBucketFactor
		}
	}
	target, err := bridge.Register(c.reg, spec, c.settings)
	if err != nil {
		return nil, err
	}
	f := &family{target: target, series: map[string]*series{}}
	f.zeroIsSet = c.opts.ZeroIsSet != nil && c.opts.ZeroIsSet(spec.Opts.Name)
	c.families[spec.Opts.Name] = f
	return f, nil
}
