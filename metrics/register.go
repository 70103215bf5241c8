package metrics

import (
	"errors"
	"fmt"
	"maps"
	"math"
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
// Registering the same metric again is normal, in any process. Help, TTL and
// MaxSeries are then those of the latest registration.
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
	// sent to any more goes to one labelled shmetrics_overflow="true".
	MaxSeries int
}

func (o Opts) fullName() string {
	if o.Name == "" {
		return ""
	}
	return strings.Join(slices.DeleteFunc([]string{o.Namespace, o.Subsystem, o.Name}, func(s string) bool { return s == "" }), "_")
}

func validateName(name string) error {
	if strings.HasPrefix(name, schema.ReservedPrefix) {
		return fmt.Errorf("names that start with %s are reserved", schema.ReservedPrefix)
	}
	return (&schema.Definition{Name: name, Type: schema.Gauge}).Validate()
}

func (o Opts) validate() error {
	switch {
	case o.Name == "":
		return errors.New("the name is empty")
	case o.TTL < 0 || o.TTL > schema.MaxTTL:
		return fmt.Errorf("the TTL is %v, and must be from 0 to 20 years", o.TTL)
	case o.MaxSeries < 0:
		return fmt.Errorf("MaxSeries is %d, and must not be negative", o.MaxSeries)
	case len(o.Help) > schema.MaxHelpLen/3: // repair can triple it
		return fmt.Errorf("the help is longer than %d bytes", schema.MaxHelpLen/3)
	}
	return nil
}

// register completes a definition from opts, and sets v up for it.
func (r *Registry) register(v *vec, d schema.Definition, maxBuckets int, opts Opts, labels []string) error {
	constant := slices.Sorted(maps.Keys(opts.ConstLabels))
	d.Name = r.prefix + opts.fullName()
	d.Labels = slices.Concat(constant, labels)
	for i, name := range d.Labels {
		d.Labels[i] = strings.Clone(name)
	}
	d.Name = strings.Clone(d.Name)
	err := opts.validate()
	if d.Mode > schema.PerWorker { // later modes are for other languages' adapters
		err = fmt.Errorf("mode %d is unknown", d.Mode)
	}
	if err == nil {
		err = validateName(d.Name)
	}
	if err == nil {
		err = writer.ReserveLiteralNames(r, d.Name[len(r.prefix):], d.Labels)
	}
	if err == nil {
		v.family, err = r.store.Register(d, schema.Settings{
			Help: strings.Clone(schema.RepairUTF8(opts.Help)), TTL: opts.TTL,
			MaxSeries: min(opts.MaxSeries, math.MaxInt32), MaxBuckets: maxBuckets,
		})
	}
	if err != nil {
		r.store.CountError()
		return fmt.Errorf("register %v %q: %w", d.Type, d.Name, err)
	}
	v.familyRef = writer.RefTo(v.family)
	v.names = d.Labels[len(constant):]
	v.cachedLen = len(v.names)
	v.prefix = v.family.Key(nil)
	for _, name := range constant {
		v.prefix = schema.AppendValues(v.prefix, opts.ConstLabels[name])
	}
	v.cache.init(r.lookupSize, len(v.prefix))
	return nil
}
