package push

import (
	"github.com/shmetrics/shmetrics/exporter/internal/remotewrite"
	"github.com/shmetrics/shmetrics/exporter/internal/sample"
	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// addSegments adds the shard's series that live in segments.
func (p *pass) addSegments(pl *plan) error {
	shards := pl.shards
	for _, g := range pl.Groups {
		for i := range g.Parts {
			part := &g.Parts[i]
			p.labels = remotewrite.NewLabelSet(pl.planner.external)
			p.mayRepeat = p.resumed || pl.planner.canMerge(part.Family)
			p.setLayout(part.Family)
			for _, leaf := range part.Leaves {
				if err := p.addLeaf(part, leaf, shards); err != nil {
					return err
				}
				shards = shards[len(leaf.Entries):]
			}
		}
	}
	return nil
}

// setLayout works out a family's samples once, for all its series.
func (p *pass) setLayout(f *schema.Family) {
	p.layout = sample.AppendFamilyLayout(p.layout[:0], f)
	p.bounds = p.bounds[:0]
	for _, s := range p.layout {
		var text []byte
		if s.Kind.Label() != "" {
			text = remotewrite.BoundText(s.Bound)
			if own, has := sample.OwnSpelling(f, s); has {
				text = []byte(own)
			}
		}
		p.bounds = append(p.bounds, text)
	}
}

// addLeaf adds the series of a leaf that are in this shard. shards starts with the shard of each.
func (p *pass) addLeaf(part *view.Part, leaf *tree.Leaf, shards []byte) error {
	inShard := &p.leaf
	inShard.Entries = inShard.Entries[:0]
	for i, shard := range shards[:len(leaf.Entries)] {
		if int(shard) == p.shard.number {
			inShard.Entries = append(inShard.Entries, leaf.Entries[i])
		}
	}
	p.labels.Reset(part.Name)
	p.cursor.Reset()
	p.columns = p.columns[:0]
	changed := func(column int, name, value []byte) {
		if column == len(p.columns) {
			p.columns = append(p.columns, p.labels.Label(string(name)))
		}
		p.columns[column].Set(value)
	}
	return p.scanner.Leaf(part, inShard, func(i int, v *schema.Value) error {
		p.cursor.Move(leaf.Labels(inShard.Entries[i]), changed)
		p.addValue(part.Family, v)
		return p.sendFull()
	})
}

func (p *pass) addValue(f *schema.Family, v *schema.Value) {
	switch {
	case f.Mode.ShowsShares():
		for _, share := range v.Shares {
			name, value := f.Mode.ShareLabel(share.Owner)
			p.labels.Label(name).Set([]byte(value))
			p.addFloat(share.Number, nil)
		}
	case v.IsScalar():
		p.addFloat(v.Number, p.exemplars.Convert(v.Exemplars))
	default:
		if f.Native {
			p.labels.SetName(f.Name, "")
			p.addNative(remotewrite.SegmentNative(f, v), p.exemplars.Convert(v.Exemplars))
		}
		p.addSamples(f.Name, v)
	}
}

// addSamples adds the classic samples of a histogram or a summary.
func (p *pass) addSamples(name string, v *schema.Value) {
	for i, s := range p.layout {
		if s.Kind == sample.Quantile && v.Window.IsLeftOut() {
			continue
		}
		if i == 0 || s.Kind != p.layout[i-1].Kind {
			p.setKind(name, s.Kind)
		}
		p.addSample(p.bounds[i], s.Value(v), p.exemplars.Convert(s.Exemplars(v)))
	}
}
