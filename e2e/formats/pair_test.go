package formats

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/prometheus/model/histogram"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// A registryPair is one of our registries and one of client_golang's, which get the same operations.
type registryPair struct {
	t        rapid.TB
	ours     *metrics.Registry
	exporter *exporter.Exporter
	theirs   *prometheus.Registry
	families map[string]*familyPair
	// exemplars are all that were given, as exemplarText.
	exemplars []string
}

// A familyPair is one family in both.
type familyPair struct {
	labels       []string
	ours, theirs vec
	// write makes an update, with the label values as we get them and as they are once repaired.
	write      func(raw, repaired []string, u update)
	maxBuckets int
	onlyNative bool
}

type vec struct {
	delete        func(...string) bool
	deleteMatches func(map[string]string) int
	reset         func()
}

func vecOf[L ~map[string]string](v interface {
	DeleteLabelValues(...string) bool
	DeletePartialMatch(L) int
	Reset()
}) vec {
	return vec{v.DeleteLabelValues, func(l map[string]string) int { return v.DeletePartialMatch(l) }, v.Reset}
}

type update struct {
	value    float64
	set      bool // of a gauge, as opposed to adding
	exemplar map[string]string
}

// withRegistryPair runs a test on new registries, and then the checker on its segment.
func withRegistryPair(outer *testing.T, t rapid.TB, test func(*registryPair)) {
	ours := metrics.Must(metrics.NewPrivate(metrics.Options{Size: 1 << 20, Logger: testseg.Quiet}))
	defer ours.Close()
	exp := metrics.Must(exporter.Open(ours.Path(), exporter.Options{Logger: testseg.Quiet}))
	defer exp.Close()
	test(&registryPair{t: t, ours: ours, exporter: exp, theirs: prometheus.NewRegistry(), families: map[string]*familyPair{}})
	testseg.Check(outer, ours.Path())
}

func theirOpts(o metrics.Opts) prometheus.Opts {
	return prometheus.Opts{Name: o.Name, Help: o.Help, ConstLabels: o.ConstLabels}
}

func (p *registryPair) addCounter(o metrics.Opts, labels []string) *familyPair {
	ours := metrics.Must(p.ours.NewCounterVec(metrics.CounterOpts(o), labels))
	theirs := prometheus.NewCounterVec(prometheus.CounterOpts(theirOpts(o)), labels)
	return p.add(o.Name, theirs, &familyPair{labels: labels, ours: vecOf(ours), theirs: vecOf(theirs), write: func(raw, repaired []string, u update) {
		if u.exemplar == nil {
			ours.WithLabelValues(raw...).Add(u.value)
		} else {
			ours.WithLabelValues(raw...).AddWithExemplar(u.value, u.exemplar)
		}
		theirs.WithLabelValues(repaired...).(prometheus.ExemplarAdder).AddWithExemplar(u.value, u.exemplar)
	}})
}

// With one worker, every mode of gauge is a plain one.
func (p *registryPair) addGauge(o metrics.Opts, labels []string, mode metrics.GaugeMode) *familyPair {
	ours := metrics.Must(p.ours.NewGaugeVec(metrics.GaugeOpts{Name: o.Name, Help: o.Help, ConstLabels: o.ConstLabels, Mode: mode}, labels))
	theirLabels := labels
	slot := []string(nil)
	if mode == metrics.PerWorker {
		theirLabels = append(slices.Clip(labels), "worker")
		slot = []string{"0"}
	}
	theirs := prometheus.NewGaugeVec(prometheus.GaugeOpts(theirOpts(o)), theirLabels)
	fp := &familyPair{labels: labels, ours: vecOf(ours), theirs: vecOf(theirs), write: func(raw, repaired []string, u update) {
		a := ours.WithLabelValues(raw...)
		b := theirs.WithLabelValues(slices.Concat(repaired, slot)...)
		if u.set {
			a.Set(u.value)
			b.Set(u.value)
		} else {
			a.Add(u.value)
			b.Add(u.value)
		}
	}}
	fp.theirs.delete = func(values ...string) bool { return theirs.DeleteLabelValues(slices.Concat(values, slot)...) }
	return p.add(o.Name, theirs, fp)
}

func (p *registryPair) addSummary(o metrics.Opts, labels []string) *familyPair {
	ours := metrics.Must(p.ours.NewSummaryVec(metrics.SummaryOpts{Name: o.Name, Help: o.Help, ConstLabels: o.ConstLabels}, labels))
	theirs := prometheus.NewSummaryVec(prometheus.SummaryOpts{Name: o.Name, Help: o.Help, ConstLabels: o.ConstLabels}, labels)
	return p.add(o.Name, theirs, &familyPair{labels: labels, ours: vecOf(ours), theirs: vecOf(theirs), write: func(raw, repaired []string, u update) {
		ours.WithLabelValues(raw...).Observe(u.value)
		theirs.WithLabelValues(repaired...).Observe(u.value)
	}})
}

// client_golang gets no bucket limit. It halves the resolution at most once an
// observation, and so may stay above the limit; adapt applies our rule instead.
func (p *registryPair) addHistogram(o metrics.HistogramOpts, labels []string) *familyPair {
	ours := metrics.Must(p.ours.NewHistogramVec(o, labels))
	theirs := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: o.Name, Help: o.Help, ConstLabels: o.ConstLabels, Buckets: o.Buckets,
		NativeHistogramBucketFactor: o.NativeHistogramBucketFactor, NativeHistogramZeroThreshold: o.NativeHistogramZeroThreshold,
	}, labels)
	return p.add(o.Name, theirs, &familyPair{
		labels: labels, ours: vecOf(ours), theirs: vecOf(theirs),
		maxBuckets: int(o.NativeHistogramMaxBucketNumber), onlyNative: o.NativeHistogramBucketFactor > 1 && len(o.Buckets) == 0,
		write: func(raw, repaired []string, u update) {
			if u.exemplar == nil {
				ours.WithLabelValues(raw...).Observe(u.value)
			} else {
				time.Sleep(time.Microsecond) // the latest exemplar is told by its time
				ours.WithLabelValues(raw...).ObserveWithExemplar(u.value, u.exemplar)
				p.exemplars = append(p.exemplars, exemplarText(u.exemplar, u.value))
			}
			theirs.WithLabelValues(repaired...).(prometheus.ExemplarObserver).ObserveWithExemplar(u.value, u.exemplar)
		},
	})
}

func (p *registryPair) add(name string, theirs prometheus.Collector, fp *familyPair) *familyPair {
	p.theirs.MustRegister(theirs)
	p.families[name] = fp
	return fp
}

// page returns the families under test, without the exporter's own.
func (p *registryPair) page(format exporter.Format) []byte {
	var names []string
	for name := range p.families {
		names = append(names, name)
	}
	var page bytes.Buffer
	if err := p.exporter.WritePage(context.Background(), &page, format, names...); err != nil {
		p.t.Fatal(err)
	}
	return page.Bytes()
}

// expected returns as much of client_golang's metrics as the format can say.
func (p *registryPair) expected(format exporter.Format) []*dto.MetricFamily {
	families, err := p.theirs.Gather()
	if err != nil {
		p.t.Fatal(err)
	}
	for _, family := range families {
		untyped := format == exporter.OpenMetrics && family.GetType() == dto.MetricType_COUNTER && !strings.HasSuffix(family.GetName(), "_total")
		if untyped {
			family.Type = dto.MetricType_UNTYPED.Enum()
		}
		for _, m := range family.Metric {
			if m.Counter != nil && (untyped || format == exporter.Text) {
				m.Counter.Exemplar = nil
			} else if m.Counter != nil && format == exporter.OpenMetrics {
				m.Counter.Exemplar = withoutNUL(m.Counter.Exemplar)
			}
			if m.Histogram != nil {
				p.families[family.GetName()].adapt(m.Histogram, format)
			}
		}
	}
	return families
}

func (fp *familyPair) adapt(h *dto.Histogram, format exporter.Format) {
	h.Exemplars = nil // client_golang chooses them in another way; ours are the buckets'
	for _, b := range h.Bucket {
		if format == exporter.Text {
			b.Exemplar = nil
		} else if format == exporter.OpenMetrics {
			b.Exemplar = withoutNUL(b.Exemplar)
		} else if b.Exemplar != nil {
			h.Exemplars = append(h.Exemplars, b.Exemplar)
		}
	}
	if format != exporter.Protobuf || h.Schema == nil {
		h.Schema = nil
		return
	}
	if fp.onlyNative {
		h.Bucket = nil
	}
	for fp.maxBuckets > 0 && filledBuckets(nativeOf(h)) > fp.maxBuckets && h.GetSchema() > -4 {
		coarsen(h, h.GetSchema()-1)
	}
}

func filledBuckets(h *histogram.Histogram) int {
	compact := h.Copy().Compact(0)
	return len(compact.PositiveBuckets) + len(compact.NegativeBuckets)
}

// coarsen merges buckets with Prometheus's own code.
func coarsen(h *dto.Histogram, schema int32) {
	native := nativeOf(h).Copy()
	if err := native.ReduceResolution(schema); err != nil {
		panic(err)
	}
	spans := func(from []histogram.Span) (to []*dto.BucketSpan) {
		for _, s := range from {
			to = append(to, &dto.BucketSpan{Offset: &s.Offset, Length: &s.Length})
		}
		return to
	}
	h.Schema = &schema
	h.PositiveSpan = spans(native.PositiveSpans)
	h.PositiveDelta = native.PositiveBuckets
	h.NegativeSpan = spans(native.NegativeSpans)
	h.NegativeDelta = native.NegativeBuckets
}

// expectedFacts is factsOf, with the types that OpenMetrics allows. A histogram
// with a negative bound is a family for each of its sample names.
func expectedFacts(families []*dto.MetricFamily, format exporter.Format) (all facts) {
	for _, family := range families {
		f := factsOf([]*dto.MetricFamily{family})
		if format == exporter.OpenMetrics && slices.ContainsFunc(family.Metric, hasNegativeBound) {
			f = slices.DeleteFunc(f, func(fact string) bool { return !strings.HasPrefix(fact, "sample ") })
			f.addFamily(family.GetName()+"_sum", "unknown", family.GetHelp())
			f.addFamily(family.GetName()+"_count", "unknown", family.GetHelp())
			f.addFamily(family.GetName()+"_bucket", "unknown", family.GetHelp())
		}
		all = append(all, f...)
	}
	return all
}

func hasNegativeBound(m *dto.Metric) bool {
	buckets := m.Histogram.GetBucket()
	return len(buckets) > 0 && buckets[0].GetUpperBound() < 0
}

// expfmt rejects some OpenMetrics that client_golang prints and Prometheus accepts.
var stricterThanPrometheus = regexp.MustCompile(`line \d+: invalid (exemplar value "[+-]Inf"|sum "(-[^"]+|NaN)")`)

// check fails unless our page is valid, and parses to what client_golang has.
func (p *registryPair) check(format exporter.Format, with parser) {
	p.t.Helper()
	page := p.page(format)
	want := expectedFacts(p.expected(format), format)
	got, err := with.parse(page, format)
	switch {
	case err != nil && stricterThanPrometheus.MatchString(err.Error()):
		p.t.Skip(err)
	case err != nil:
	case format == exporter.Text:
		_, err = pagetest.Parse(page)
	case format == exporter.Protobuf:
		_, err = pagetest.ParseProto(page)
	}
	if err != nil {
		p.t.Fatalf("%s: %v\n%.3000q", contentTypes[format], err, page)
	}
	if format == exporter.Protobuf {
		got = slices.DeleteFunc(got, func(fact string) bool { return p.isOlderExemplar(fact) && !slices.Contains(want, fact) })
	}
	if with.missesNativeExemplars {
		want = slices.DeleteFunc(want, func(fact string) bool {
			fp := p.exemplarOwner(fact)
			return fp != nil && fp.onlyNative && len(fp.labels) > 0 && !slices.Contains(got, fact)
		})
	}
	if diff := got.diff(want); diff != "" {
		p.t.Fatalf("%s has (+) and lacks (-):\n%s\n%.3000q", contentTypes[format], diff, page)
	}
}

// exemplarOwner returns nil unless the fact is an exemplar of a series with its family's name.
func (p *registryPair) exemplarOwner(fact string) *familyPair {
	name, _, _ := strings.Cut(fact, "{")
	return p.families[strings.TrimPrefix(name, "exemplar ")]
}

// isOlderExemplar allows a histogram with only native buckets to keep more than the latest.
func (p *registryPair) isOlderExemplar(fact string) bool {
	fp := p.exemplarOwner(fact)
	return fp != nil && fp.onlyNative && slices.ContainsFunc(p.exemplars, func(text string) bool { return strings.HasSuffix(fact, " # "+text) })
}

// withoutNUL gives an exemplar as OpenMetrics shows it. Prometheus rejects a page with NUL in one.
func withoutNUL(e *dto.Exemplar) *dto.Exemplar {
	e = proto.CloneOf(e)
	for _, l := range e.GetLabel() {
		l.Value = new(strings.ReplaceAll(l.GetValue(), "\x00", "\uFFFD"))
	}
	return e
}
