package metrics

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// Labels maps label names to values. A prometheus.Labels may be passed as one.
type Labels = map[string]string

// Opts are what every kind of metric is registered with. Only Name is required.
//
// Registering the same metric again is normal, in any process. Help is then the
// latest registration's. Among live workers, the longest TTL and the lowest MaxSeries hold.
type Opts struct {
	// The metric's name is the non-empty ones of these three, joined by "_".
	Namespace, Subsystem, Name string

	Help string
	// ConstLabels are on every series of this vector. Vectors that differ only
	// in their values form one family, which shares TTL, MaxSeries and overflow.
	ConstLabels Labels
	// TTL, if not zero, removes a series that has not been written for so long.
	TTL time.Duration
	// MaxSeries, if not zero, is how many series the family may have. What is
	// sent to any more goes to one labelled shmetrics_overflow="true". Meanwhile
	// a TTL of zero means an hour, except for a gauge.
	MaxSeries int
}

func (o Opts) fullName() string {
	if o.Name == "" {
		return ""
	}
	return strings.Join(slices.DeleteFunc([]string{o.Namespace, o.Subsystem, o.Name}, func(s string) bool { return s == "" }), "_")
}

// register completes a declaration from opts, and sets v up for it.
func (r *Registry) register(v *vec, m writer.Declaration, opts Opts, labels []string) (err error) {
	constant := slices.Sorted(maps.Keys(opts.ConstLabels))
	m.Name = opts.fullName()
	m.Labels = slices.Concat(constant, labels)
	m.Help = opts.Help
	m.TTL = opts.TTL
	m.MaxSeries = opts.MaxSeries
	if v.family, err = r.worker().Declare(m); err != nil {
		return err
	}
	v.names = v.family.Labels[len(constant):]
	v.cachedLen = len(v.names)
	v.prefix = v.family.Key(nil)
	for _, name := range constant {
		v.prefix = schema.AppendValues(v.prefix, opts.ConstLabels[name])
	}
	v.cache.init(r.worker().LookupSize(), len(v.prefix))
	return nil
}
