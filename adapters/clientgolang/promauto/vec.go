package promauto

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// A vec stands behind the prometheus.MetricVec that the program holds. It makes
// that MetricVec's children, and binds them to series in the segment.
// reconcile.go says how it learns of deletions.
type vec struct {
	plain        *prometheus.MetricVec // makes the metrics that count until Attach
	desc         *prometheus.Desc
	spec         bridge.Spec // its labels are the constant ones, then the variable ones
	constValues  []string
	destination  atomic.Pointer[destination] // nil before Attach
	registration registration

	// The order of the locks is reconciling, a MetricVec's own, mu, a child's.
	reconciling sync.Mutex
	adoption    adoption // under reconciling

	mu     sync.Mutex
	fronts []*front
	series map[string]*series // by variable label values
	round  uint64             // counts the calls of reconcile
	// wasReset means that a live gauge's Reset has yet to reach earlier workers' series.
	wasReset bool
	// adopting is the key of the child that adopt is making, or empty.
	adopting string
}

// A destination is where an attached vector writes.
type destination struct {
	*writer.Family
	ttl time.Duration // as the user chose it, or zero
	log *slog.Logger
}

// isLiveGauge reports whether each worker has a value of its own. Otherwise
// deleting a series destroys what other workers have written.
func (d *destination) isLiveGauge() bool { return d.Mode != schema.Shared }

// A front is a MetricVec through which the program reaches a vec. There is one
// that the constructor returned, and one for each stand-in in the Registerer.
type front struct {
	*prometheus.MetricVec
	resets *resetDetector // nil before Attach
	// inRegisterer means that the Registerer would show this stand-in's children.
	inRegisterer atomic.Bool
	made         int        // children ever made; under the MetricVec's lock
	listed       frontState // from just before the last listing; under vec.reconciling
}

// A series is one that this process's children write. It has several children
// only if the program reached it through several fronts, or changed a label
// value's bytes during a call.
type series struct {
	handle   *writer.Series
	gauge    *gaugeValue // nil for the other types
	children []child
	// isAdopted means that the series came from the segment. Its handle is bound at the first update.
	isAdopted bool
}

// A child is what a MetricVec holds for one set of label values.
type child interface {
	prometheus.Metric
	prometheus.Collector
	base() *childBase
	// bind hands over what was counted so far, and writes to s from then on.
	bind(s *series)
	// unbind keeps later updates from the segment.
	unbind()
}

// childBase is what every kind of child has.
type childBase struct {
	// handleRoom holds the handle of the first series that is made for the child. That saves each update a cache miss.
	handleRoom writer.Series

	vec    *vec
	front  *front
	values []string
	copies []unique.Handle[string] // the same values; these keep them shared with later children
	// waiting means that the child's next update must call reconcile first, which binds or drops it.
	waiting atomic.Bool

	// The rest is under vec.mu.
	state     childState
	changedIn uint64 // the round in which state last changed
	seenIn    uint64 // the last round in which the MetricVec had the child
}

type childState uint8

const (
	childNew     childState = iota // the next reconcile binds it
	childBound                     // it writes to a series
	childDormant                   // its series was deleted some other way, and its next update binds it again
	childDropped                   // the program has deleted it
)

func (c *childBase) base() *childBase                    { return c }
func (c *childBase) key() string                         { return string(schema.AppendValues(nil, c.values...)) }
func (c *childBase) Desc() *prometheus.Desc              { return c.vec.desc }
func (c *childBase) Describe(ch chan<- *prometheus.Desc) { ch <- c.vec.desc }

// setState needs vec.mu.
func (c *childBase) setState(state childState) {
	c.state = state
	c.changedIn = c.vec.round
	c.waiting.Store(state == childDormant)
}

// reconcileIfWaiting is called before an update.
func (c *childBase) reconcileIfWaiting() {
	if c.waiting.Load() {
		c.vec.reconcile(c)
	}
}

func newVec(spec bridge.Spec, plain *prometheus.MetricVec) *vec {
	spec.Opts.Buckets = slices.Clone(spec.Opts.Buckets)
	return &vec{plain: plain, desc: descOf(plain), spec: spec, series: map[string]*series{}}
}

// descOf returns the description of a collector that has exactly one.
func descOf(c prometheus.Collector) *prometheus.Desc {
	descs := make(chan *prometheus.Desc, 1)
	c.Describe(descs)
	return <-descs
}

func (v *vec) addFront() *front {
	f := new(front)
	f.MetricVec = prometheus.NewMetricVec(v.desc, func(values ...string) prometheus.Metric { return v.newChild(f, values) })
	if v.destination.Load() != nil {
		f.resets = newResetDetector(f.MetricVec)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.fronts = append(v.fronts, f)
	return f
}

func (v *vec) allFronts() []*front {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.fronts)
}

// setIdentity gives the vector the name and labels that its Registerer shows.
func (v *vec) setIdentity(id identity) {
	bridge.Claim(id.name, id.constLabels)
	constNames := slices.Sorted(maps.Keys(id.constLabels))
	for _, name := range constNames {
		v.constValues = append(v.constValues, id.constLabels[name])
	}
	v.spec.Opts.Name = id.name
	v.spec.Opts.Help = id.help
	v.spec.Labels = slices.Concat(constNames, v.spec.Labels)
}

func (v *vec) attach(d *destination) {
	for _, f := range v.allFronts() {
		f.resets = newResetDetector(f.MetricVec)
	}
	v.destination.Store(d)
	v.reconcile(nil)
	v.reconciling.Lock()
	v.registerStandIn()
	v.reconciling.Unlock()
	v.adoptSeries()
}

// newChild is called by the front's MetricVec, which holds its own lock meanwhile.
func (v *vec) newChild(f *front, values []string) prometheus.Metric {
	// The MetricVec keeps this very slice. Fiber and fasthttp overwrite the bytes
	// of their strings, and without copies the MetricVec would not find the child again.
	// Children share the copies of equal values, which spares each lookup a cache miss.
	copies := make([]unique.Handle[string], len(values))
	for i, value := range values {
		copies[i] = unique.Make(value)
		values[i] = copies[i].Value()
	}
	f.made++
	c := v.childOfType(f, values)
	c.base().copies = copies
	d := v.destination.Load()
	if d == nil {
		return c
	}

	v.mu.Lock()
	defer v.mu.Unlock()
	if f.resets.takeLocked() {
		v.applyReset(f)
	}
	existing := v.series[c.base().key()]
	switch {
	case f.inRegisterer.Load():
		c.base().waiting.Store(true) // so that reconcile takes the front out of the Registerer
	case existing == nil:
		v.bind(c)
	case d.isLiveGauge() && existing.hasChildOf(f):
		v.restartLiveGauge(existing, c)
	default:
		// The program has probably deleted the earlier child, but only the MetricVec
		// can say, and it is locked. A guess must not delete other workers' counts.
		c.base().waiting.Store(true)
	}
	return c
}

func (v *vec) childOfType(f *front, values []string) child {
	var c child
	switch v.spec.Type {
	case schema.Counter:
		c = &counter{cumulative{plain: v.plainChild(values)}}
	case schema.Histogram:
		c = &histogram{summary{cumulative{plain: v.plainChild(values)}}}
	case schema.Summary:
		c = &summary{cumulative{plain: v.plainChild(values)}}
	default:
		c = newGauge()
	}
	base := c.base()
	base.vec = v
	base.front = f
	base.values = values
	return c
}

// plainChild returns client_golang's own metric, or nil once the vector is attached.
func (v *vec) plainChild(values []string) prometheus.Metric {
	if v.destination.Load() != nil {
		return nil
	}
	defer v.plain.Reset()
	m, _ := v.plain.GetMetricWithLabelValues(values...) // the front has checked the values
	return m
}

// bind needs v.mu.
func (v *vec) bind(c child) {
	key := c.base().key()
	s := v.series[key]
	if s == nil {
		s = v.newSeries(key, &c.base().handleRoom)
		v.series[key] = s
	}
	s.children = append(s.children, c)
	c.bind(s)
	c.base().setState(childBound)
}

// newSeries needs v.mu.
func (v *vec) newSeries(key string, room *writer.Series) *series {
	d := v.destination.Load()
	whole := append(schema.AppendValues(d.Key(nil), v.constValues...), key...)
	if room.Family() != nil {
		room = new(writer.Series)
	}
	s := &series{handle: d.HandleIn(room, whole), isAdopted: key != "" && key == v.adopting}
	// An adopted series may have been deleted since it was listed.
	if !s.isAdopted {
		s.handle.Revive()
	}
	return s
}

// restartLiveGauge gives a series to the child that replaces a deleted one. A
// wrong guess costs only this worker's value, so it need not wait for reconcile. It needs v.mu.
func (v *vec) restartLiveGauge(old *series, c child) {
	v.release(old, c.base().front)
	old.handle.Withdraw()
	v.bind(c)
}

// release forgets a series, and leaves it in the segment. The children of the
// front that deleted it are dropped, and the others become dormant. It needs v.mu.
func (v *vec) release(s *series, deletedBy *front) {
	delete(v.series, s.children[0].base().key())
	for _, c := range s.children {
		if c.base().front == deletedBy {
			c.base().setState(childDropped)
		} else {
			c.base().setState(childDormant)
		}
		c.unbind()
	}
}

func (s *series) hasChildOf(f *front) bool {
	return slices.ContainsFunc(s.children, func(c child) bool { return c.base().front == f })
}
