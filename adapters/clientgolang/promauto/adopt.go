package promauto

import (
	"bytes"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// A MetricVec shows a deletion only by losing a child. So the vector that the
// program holds gets a child for each series that other workers, or earlier ones,
// have made. Deleting such a series then works as deleting any other does.

// maxAdopted is the most series of a family for which that is done. Every worker
// pays for each series, so a flood in the segment must not become one in all workers.
const maxAdopted = 20_000

// An adoption is what adoptSeries remembers between calls.
type adoption struct {
	count    schema.SeriesCount // the family's, at the last listing
	listings int                // that began at that count
	warned   bool
}

// isCurrent takes two listings, since a worker raises the count before it inserts a series.
func (a *adoption) isCurrent(count schema.SeriesCount) bool {
	if count != a.count {
		a.count = count
		a.listings = 0
	}
	return a.listings >= 2
}

// adoptSeries brings the adopted children into line with the segment.
func (v *vec) adoptSeries() {
	d := v.destination.Load()
	// A worker's deletion of a live gauge ends only its own value, so others' series do not matter.
	if d.isLiveGauge() || len(v.spec.Labels) == len(v.constValues) {
		return
	}
	v.reconciling.Lock()
	defer v.reconciling.Unlock()
	count := d.SeriesCount()
	if v.adoption.isCurrent(count) {
		return
	}
	if count.Series() > maxAdopted {
		if !v.adoption.warned {
			v.adoption.warned = true
			d.log.Info("A metric has so many series that its Delete methods may miss other workers'; promauto.DeletePartialMatch reaches all", "metric", d.Name)
		}
		return
	}
	stored, err := v.storedSeries()
	if err != nil {
		return // the next call tries again
	}
	v.adoption.listings++
	front := v.allFronts()[0]
	for _, s := range v.compareWith(stored) {
		v.disown(front, s)
	}
	for key := range stored {
		v.adopt(front, key)
	}
}

// storedSeries returns the keys of the vector's series in the segment.
func (v *vec) storedSeries() (map[string]bool, error) {
	stored := map[string]bool{}
	constant := schema.AppendValues(nil, v.constValues...)
	err := v.destination.Load().EachSeries(maxAdopted, func(values []byte) {
		if variable, ours := bytes.CutPrefix(values, constant); ours {
			stored[string(variable)] = true
		}
	})
	return stored, err
}

// compareWith takes the series that the vector has out of stored. It returns the
// adopted series that have left the segment, and that this process never wrote.
func (v *vec) compareWith(stored map[string]bool) (gone []*series) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for key, s := range v.series {
		if !stored[key] && s.isAdopted && !s.handle.Bound() {
			gone = append(gone, s)
		}
		delete(stored, key)
	}
	return gone
}

func (v *vec) adopt(f *front, key string) {
	var values []string
	for value := range schema.Values([]byte(key)) {
		values = append(values, string(value))
	}
	v.setAdopting(key)
	defer v.setAdopting("")
	_, _ = f.GetMetricWithLabelValues(values...) // values that it refuses cannot be deleted through it either
}

func (v *vec) setAdopting(key string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.adopting = key
}

// disown forgets an adopted series without deleting it. The program may hold its
// child, which stays bound, so that no update is lost.
func (v *vec) disown(f *front, s *series) {
	v.mu.Lock()
	first := s.children[0].base()
	isOnlyChild := len(s.children) == 1
	v.mu.Unlock()
	if !isOnlyChild || !f.DeleteLabelValues(first.values...) {
		return // the program is using or deleting the series
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.series[first.key()] == s {
		delete(v.series, first.key())
	}
}
