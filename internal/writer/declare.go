package writer

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// A Declaration is a metric as a program asks for it, through the package metrics or an adapter.
type Declaration struct {
	Name      string // without the worker's prefix
	Type      schema.Type
	Mode      GaugeMode
	Labels    []string
	Help      string
	TTL       time.Duration
	MaxSeries int
	Buckets   BucketOptions   // of a histogram
	Quantiles QuantileOptions // of a summary
	// LabelsVary means that the metric's series have several sets of label names, each declared by itself.
	LabelsVary bool
	// Source has the names from before an adapter escaped them. It is nil if nothing was escaped.
	Source *SourceNames
}

// A GaugeMode is a metrics.GaugeMode. The live modes have schema.Mode's numbers.
type GaugeMode uint8

const (
	DefaultMode GaugeMode = 0
	SharedMode  GaugeMode = 6
)

// Stored returns the mode in the gauge's definition.
func (m GaugeMode) Stored() schema.Mode {
	if m == SharedMode {
		return schema.Shared
	}
	return schema.Mode(m)
}

// BucketOptions describe a histogram's buckets. metrics.HistogramOpts explains them.
type BucketOptions struct {
	Bounds []float64
	// DefaultBounds apply if there are no Bounds and no native buckets.
	DefaultBounds       []float64
	NativeFactor        float64
	NativeZeroThreshold float64
	NativeMaxBuckets    uint32
}

// QuantileOptions describe a summary's quantiles. metrics.SummaryOpts explains them.
type QuantileOptions struct {
	Ranks      []float64
	MaxAge     time.Duration
	AgeBuckets uint32
}

// DefaultZeroThreshold is the largest magnitude that a native histogram counts as zero, unless it sets another.
const DefaultZeroThreshold = 0x1p-128

// Declare checks a declaration and registers its family. It counts a failure in the error counter.
func (w *Worker) Declare(m Declaration) (*Family, error) {
	f, err := w.declare(m)
	if err != nil {
		w.report.count(nil)
		return nil, fmt.Errorf("register %v %q: %w", m.Type, w.options.Prefix+m.Name, err)
	}
	return f, nil
}

func (w *Worker) declare(m Declaration) (*Family, error) {
	// The texts are copied, since the caller may overwrite their bytes.
	d := schema.Definition{Name: strings.Clone(w.options.Prefix + m.Name), Type: m.Type, Mode: m.Mode.Stored()}
	for _, label := range m.Labels {
		d.Labels = append(d.Labels, strings.Clone(label))
	}
	if err := cmp.Or(m.validate(), ValidateName(d.Name)); err != nil {
		return nil, err
	}
	quantiles, err := schema.NewQuantiles(m.Quantiles.Ranks, m.Quantiles.MaxAge, m.Quantiles.AgeBuckets)
	if err != nil {
		return nil, err
	}
	name := d.Name[len(w.options.Prefix):]
	if err := w.ReserveNames(name, *cmp.Or(m.Source, new(literalNames(name, d.Labels)))); err != nil {
		return nil, err
	}
	settings := schema.Settings{Help: strings.Clone(schema.RepairUTF8(m.Help)), TTL: m.TTL, MaxSeries: min(m.MaxSeries, math.MaxInt32)}
	settings.LabelsVary = m.LabelsVary
	settings.Quantiles = quantiles
	if m.Type == schema.Histogram {
		m.Buckets.addTo(&d)
		settings.MaxBuckets = int(min(cmp.Or(m.Buckets.NativeMaxBuckets, schema.DefaultMaxBuckets), schema.MostBuckets))
	}
	f, err := w.Register(d, settings)
	if err == nil && m.Type == schema.Gauge {
		f.gauge.isDefault.Store(m.Mode == DefaultMode && !strings.HasSuffix(d.Name, timestampSuffix))
	}
	return f, err
}

// ValidateName says why a program may not give a metric this name.
func ValidateName(name string) error {
	if strings.HasPrefix(name, schema.ReservedPrefix) {
		return fmt.Errorf("names that start with %s are reserved", schema.ReservedPrefix)
	}
	return (&schema.Definition{Name: name, Type: schema.Gauge}).Validate()
}

func (m *Declaration) validate() error {
	switch {
	case m.Mode.Stored() > schema.PerWorker: // later modes are for other languages' adapters
		return fmt.Errorf("mode %d is unknown", m.Mode)
	case m.Name == "":
		return errors.New("the name is empty")
	case m.TTL < 0 || m.TTL > schema.MaxTTL:
		return fmt.Errorf("the TTL is %v, and must be from 0 to 20 years", m.TTL)
	case m.MaxSeries < 0:
		return fmt.Errorf("MaxSeries is %d, and must not be negative", m.MaxSeries)
	case len(m.Help) > schema.MaxHelpLen/3: // repair can triple it
		return fmt.Errorf("the help is longer than %d bytes", schema.MaxHelpLen/3)
	}
	return nil
}

// addTo gives a histogram's definition its buckets.
func (o BucketOptions) addTo(d *schema.Definition) {
	d.Native = o.NativeFactor > 1
	if d.Native {
		resolution := -math.Floor(math.Log2(math.Log2(o.NativeFactor)))
		d.Resolution = int8(min(max(resolution, schema.MinResolution), schema.MaxResolution))
		d.ZeroThreshold = max(cmp.Or(o.NativeZeroThreshold, DefaultZeroThreshold), 0)
	} else if len(o.Bounds) == 0 {
		o.Bounds = o.DefaultBounds
	}
	for i, bound := range o.Bounds {
		if i < len(o.Bounds)-1 || !math.IsInf(bound, 1) {
			d.Bounds = append(d.Bounds, cmp.Or(bound, 0)) // -0 is 0
		}
	}
}
