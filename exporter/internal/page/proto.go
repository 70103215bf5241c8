package page

import (
	"encoding/binary"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/shmetrics/shmetrics/exporter/internal/sample"
	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/exporter/internal/wire"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// A family's message starts with its length, so all its values are read before
// any is sent. They are kept without their labels, which the trees have.
type protoState struct {
	// values holds, for each sample, its entry's index in the leaf, a length, and
	// the Metric's other fields.
	values []byte
	leaves []protoLeaf
	size   int // of all the Metric fields
	leased int // bytes of values that the lease covers
}

type protoLeaf struct {
	labels *tree.Derived
	end    int // in values
}

// Field numbers of io.prometheus.client's messages.
const (
	familyName, familyHelp, familyType, familyMetric = 1, 2, 3, 4

	metricLabel, metricGauge, metricCounter, metricSummary, metricHistogram = 1, 2, 3, 4, 7

	numberValue, counterExemplar, counterCreated = 1, 2, 3

	sampleCount, sampleSum, summaryCreated = 1, 2, 4

	histogramBucket, histogramSchema, histogramZeroThreshold, histogramZeroCount = 3, 5, 6, 7
	histogramNegative, histogramPositive, histogramCreated, histogramExemplar    = 9, 12, 15, 16

	bucketCount, bucketBound, bucketExemplar = 1, 2, 3

	exemplarLabel, exemplarValue, exemplarTime = 1, 2, 3

	timeSeconds, timeNanos = 1, 2
)

var protoTypes = [...]dto.MetricType{
	schema.Counter: dto.MetricType_COUNTER, schema.Gauge: dto.MetricType_GAUGE,
	schema.Histogram: dto.MetricType_HISTOGRAM, schema.Summary: dto.MetricType_SUMMARY,
}

// protoGroup prints a family's classic series, and then its native ones as a
// message of their own. Prometheus 2 reads a whole message as its first series is.
func (p *printer) protoGroup(g *view.Group) error {
	printMessage := p.protoParts
	if g.Gathered != nil {
		printMessage = p.protoGathered
	}
	err := printMessage(g, false)
	if err != nil || g.Type != schema.Histogram {
		return err
	}
	return printMessage(g, true)
}

func (p *printer) protoGathered(g *view.Group, native bool) error {
	family := g.Gathered
	if g.Type == schema.Histogram {
		series := slices.DeleteFunc(slices.Clone(family.Metric), func(m *dto.Metric) bool { return sample.IsNative(m.Histogram) != native })
		family = &dto.MetricFamily{Name: family.Name, Help: family.Help, Type: family.Type, Unit: family.Unit, Metric: series}
	}
	if len(family.Metric) > 0 {
		_, _ = protodelim.MarshalTo(p, family) // it writes all or nothing
	}
	return p.flushIfFull()
}

func (p *printer) protoParts(g *view.Group, native bool) error {
	s := &p.proto
	s.values = s.values[:0]
	s.size = 0
	defer func() {
		clear(s.leaves) // a pooled printer must not keep the labels alive
		s.leaves = s.leaves[:0]
	}()
	for i := range g.Parts {
		if g.Parts[i].Native != native {
			continue
		}
		if err := p.readProtoPart(&g.Parts[i]); err != nil {
			return err
		}
	}
	if s.size == 0 {
		return nil
	}
	head := wire.Bytes(p.labels[:0], familyName, g.Name)
	head = wire.Bytes(head, familyHelp, g.Help)
	head = wire.Uint(head, familyType, uint64(protoTypes[g.Type]))
	p.labels = head
	p.buf = protowire.AppendVarint(p.buf, uint64(len(head)+s.size))
	p.buf = append(p.buf, head...)
	return p.sendProtoSamples()
}

func appendProtoLabels(buf []byte, labels tree.Labels) []byte {
	for name, value := range labels.All() {
		buf = wire.Label(buf, metricLabel, name, value)
	}
	return buf
}

// sampleHead is the size of what precedes a sample's fields in protoState.values.
const sampleHead = 1 + 4

func (p *printer) readProtoPart(part *view.Part) error {
	s := &p.proto
	p.layout = sample.AppendFamilyLayout(p.layout[:0], part.Family)
	for _, leaf := range part.Leaves {
		labels := leaf.Derive(appendProtoLabels)
		addSample := func(i int, fields func([]byte) []byte) {
			start := len(s.values) + sampleHead
			s.values = fields(append(s.values, byte(i), 0, 0, 0, 0))
			binary.LittleEndian.PutUint32(s.values[start-4:], uint32(len(s.values)-start))
			s.size += 1 + protowire.SizeBytes(len(labels.At(i))+len(s.values)-start)
		}
		if err := p.scanner.Leaf(part, leaf, func(i int, v *schema.Value) error {
			if !part.Mode.ShowsShares() {
				addSample(i, func(b []byte) []byte { return appendProtoValue(b, part.Family, p.layout, v) })
				return nil
			}
			for _, share := range v.Shares {
				addSample(i, func(b []byte) []byte {
					name, value := part.Mode.ShareLabel(share.Owner)
					return appendGauge(wire.Label(b, metricLabel, name, value), share.Number)
				})
			}
			return nil
		}); err != nil {
			return err
		}
		s.leaves = append(s.leaves, protoLeaf{labels, len(s.values)})
		if err := p.leaseExcess(); err != nil {
			return err
		}
	}
	return nil
}

func (p *printer) sendProtoSamples() error {
	values := p.proto.values
	at := 0
	for _, leaf := range p.proto.leaves {
		for at < leaf.end {
			labels := leaf.labels.At(int(values[at]))
			fields := values[at+sampleHead:][:binary.LittleEndian.Uint32(values[at+1:])]
			at += sampleHead + len(fields)
			p.buf = append(append(wire.Length(p.buf, familyMetric, len(labels)+len(fields)), labels...), fields...)
			if err := p.flushIfFull(); err != nil {
				return err
			}
			if err := p.scanner.Steps(1); err != nil {
				return err
			}
		}
	}
	return nil
}
