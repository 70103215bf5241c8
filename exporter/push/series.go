package push

import (
	"cmp"
	"slices"

	"github.com/shmetrics/shmetrics/exporter/internal/remotewrite"
	"github.com/shmetrics/shmetrics/exporter/internal/sample"
)

// openSeries begins a series with the current labels. It refuses a series that
// this push has had already. That happens after a retry, and when an external
// label makes two series the same.
func (p *pass) openSeries(r *request) (id seriesID, ok bool) {
	if r.Size() >= splitSize {
		p.send(r)
	}
	id = idOf(r.OpenSeries(p.labels))
	if p.mayRepeat && !p.seen.add(id) {
		r.DropSeries()
		return id, false
	}
	r.ids = append(r.ids, id)
	return id, true
}

// addFloat adds a sample with the current labels.
func (p *pass) addFloat(value float64, exemplars []remotewrite.Exemplar) {
	r := &p.requests[remotewrite.Floats]
	id, ok := p.openSeries(r)
	if !ok {
		return
	}
	r.AddFloat(value, p.now)
	if len(exemplars) > 0 {
		r.AddExemplars(p.unsent(id, exemplars))
	}
	r.CloseSeries()
}

// setKind readies the current labels for one kind of a histogram's or summary's samples.
func (p *pass) setKind(family string, kind sample.Kind) {
	p.labels.SetName(family, kind.Suffix())
	if p.boundLabel != nil {
		p.boundLabel.Set(nil)
		p.boundLabel = nil
	}
	if name := kind.Label(); name != "" {
		p.boundLabel = p.labels.Label(name)
	}
}

// addSample is addFloat for the kind that was set last. A sum and a count ignore the bound.
func (p *pass) addSample(bound []byte, value float64, exemplars []remotewrite.Exemplar) {
	if p.boundLabel != nil {
		p.boundLabel.Set(bound)
	}
	p.addFloat(value, exemplars)
}

// addNative adds a native histogram with the current labels.
func (p *pass) addNative(h remotewrite.Native, exemplars []remotewrite.Exemplar) {
	if p.skipped[remotewrite.Natives] {
		return
	}
	r := &p.requests[remotewrite.Natives]
	id, ok := p.openSeries(r)
	if !ok {
		return
	}
	r.AddNative(h, p.now)
	r.CloseSeries()
	// Prometheus 2 stores a message's exemplars before its histograms, and drops
	// those of a series that it has yet to meet. So they get a message of their own.
	exemplars = p.unsent(id, exemplars)
	if len(exemplars) > 0 {
		r.OpenSeries(p.labels)
		r.AddExemplars(exemplars)
		r.CloseSeries()
	}
}

// unsent returns the exemplars that are newer than any the series has sent,
// oldest first. Prometheus logs a warning for any other.
func (p *pass) unsent(id seriesID, exemplars []remotewrite.Exemplar) []remotewrite.Exemplar {
	if len(exemplars) == 0 {
		return nil
	}
	newest := p.shard.sent.exemplars[id]
	slices.SortFunc(exemplars, func(a, b remotewrite.Exemplar) int { return cmp.Compare(a.Time, b.Time) })
	kept := exemplars[:0]
	for _, e := range exemplars {
		if e.Time > newest {
			kept = append(kept, e)
			newest = e.Time
		}
	}
	p.sent.exemplars[id] = newest
	return kept
}
