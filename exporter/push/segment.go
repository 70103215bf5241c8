package push

import (
	"math"
	"slices"
	"strconv"

	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/exporter/internal/wire"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// addSegments adds the shard's series that live in segments.
func (p *pass) addSegments(pl *plan) error {
	shards := pl.shards
	for _, g := range pl.Groups {
		for i := range g.Parts {
			part := &g.Parts[i]
			p.labels = newLabelSet(pl.planner.external)
			p.mayRepeat = p.resumed || pl.planner.canMerge(part.Family)
			bounds := boundTexts(part.Family)
			for _, leaf := range part.Leaves {
				if err := p.addLeaf(part, leaf, shards, bounds); err != nil {
					return err
				}
				shards = shards[len(leaf.Entries):]
			}
		}
	}
	return nil
}

func boundTexts(f *schema.Family) (texts [][]byte) {
	if f.Type == schema.Histogram {
		for _, bound := range append(slices.Clip(f.Bounds), math.Inf(1)) {
			texts = append(texts, boundText(bound))
		}
	}
	return texts
}

func (p *pass) addLeaf(part *view.Part, leaf *tree.Leaf, shards []byte, bounds [][]byte) error {
	mine := &p.leaf
	mine.Entries = mine.Entries[:0]
	for i, shard := range shards[:len(leaf.Entries)] {
		if int(shard) == p.shard.number {
			mine.Entries = append(mine.Entries, leaf.Entries[i])
		}
	}
	p.labels.reset(part.Name)
	p.cursor.Reset()
	p.columns = p.columns[:0]
	changed := func(column int, name, value []byte) {
		if column == len(p.columns) {
			p.columns = append(p.columns, p.labels.label(string(name)))
		}
		p.columns[column].set(value)
	}
	return p.scanner.Leaf(part, mine, func(i int, v *schema.Value) error {
		p.cursor.Move(leaf.Labels(mine.Entries[i]), changed)
		p.addValue(part.Family, v, bounds)
		return p.sendFull()
	})
}

func (p *pass) addValue(f *schema.Family, v *schema.Value, bounds [][]byte) {
	switch {
	case f.Mode == schema.PerWorker:
		for _, share := range v.Shares {
			p.labels.label(schema.WorkerLabel).set(strconv.AppendInt(make([]byte, 0, 20), int64(share.Slot), 10))
			p.float(share.Number)
		}
	case len(v.Counts) == 0:
		p.float(v.Number, p.encodeExemplars(v.Exemplars)...)
	default:
		if f.Native {
			p.labels.setName(f.Name, "")
			p.native(v.Number, func(b []byte) []byte { return appendNative(b, f, &v.Native) }, p.encodeExemplars(v.Exemplars))
		}
		p.sumAndCount(f.Name, v.Number, float64(v.Counts[len(v.Counts)-1]))
		if f.Type == schema.Histogram {
			p.addBuckets(f.Name, v, bounds)
		}
	}
}

func (p *pass) sumAndCount(name string, sum, count float64) {
	p.labels.setName(name, "_sum")
	p.float(sum)
	p.labels.setName(name, "_count")
	p.float(count)
}

func (p *pass) addBuckets(name string, v *schema.Value, bounds [][]byte) {
	p.labels.setName(name, "_bucket")
	le, exemplars := p.labels.label(model.BucketLabel), v.Exemplars
	defer le.set(nil)
	for i, count := range v.Counts {
		n := 0
		// With only native buckets, exemplars are by slot, and all belong to +Inf.
		for n < len(exemplars) && (exemplars[n].Bucket == i || len(v.Counts) == 1) {
			n++
		}
		le.set(bounds[i])
		p.float(float64(count), p.encodeExemplars(exemplars[:n])...)
		exemplars = exemplars[n:]
	}
}

// encodeExemplars returns a slice that the next call overwrites.
func (p *pass) encodeExemplars(from []schema.Exemplar) []exemplar {
	p.encoded, p.text = p.encoded[:0], p.text[:0]
	for i := range from {
		start := len(p.text)
		for name, value := range from[i].Labels() {
			if len(value) > 0 {
				p.text = wire.Label(p.text, exemplarLabel, name, value)
			}
		}
		p.encoded = append(p.encoded, exemplar{p.text[start:], from[i].Value, from[i].Time / 1000})
	}
	return p.encoded
}

func appendNative(b []byte, f *schema.Family, n *schema.Native) []byte {
	b = wire.Sint(wire.Uint(b, histogramCount, n.Count), histogramSchema, int64(n.Resolution))
	b = wire.Uint(wire.Double(b, histogramZeroThreshold, f.ZeroThreshold), histogramZeroCount, n.ZeroCount)
	b = wire.NativeSide(b, histogramNegative, n.Side(schema.Negative))
	return wire.NativeSide(b, histogramPositive, n.Side(schema.Positive))
}
