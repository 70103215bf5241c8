package writer

import (
	"math"
	"slices"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// nativeExemplars is how many a histogram without classic buckets keeps.
const nativeExemplars = 10

// AddCountWithExemplar is AddCount, and replaces the counter's exemplar.
func (s *Series) AddCountWithExemplar(step float64, labels map[string]string) {
	if step >= 0 {
		s.setExemplar(s.add(step), 0, step, labels)
	} else {
		s.family.Refuse(schema.BadValue)
	}
}

// ObserveWithExemplar is Observe, and replaces the bucket's exemplar.
func (s *Series) ObserveWithExemplar(v float64, labels map[string]string) {
	s.setExemplar(s.observe(v), s.family.exemplarSlot(v), v, labels)
}

func (f *Family) exemplarSlot(v float64) int {
	if f.Native && len(f.Bounds) == 0 {
		// By power of two, so that common values do not push out the rare.
		_, exponent := math.Frexp(v)
		return (exponent%nativeExemplars + nativeExemplars) % nativeExemplars
	}
	return f.buckets.of(v)
}

func (s *Series) setExemplar(b *binding, slot int, v float64, labels map[string]string) {
	if b == nil || labels == nil {
		return
	}
	names := make([]string, 0, 8)
	text := make([]byte, 0, 128)
	for name := range labels {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		text = schema.AppendValues(text, name, labels[name])
	}
	packed, tag, size, ok := schema.PackExemplar(make([]uint64, 0, 16), slot, v, time.Now(), text)
	if !ok {
		s.family.Refuse(schema.BadExemplar)
		return
	}
	e, created, err := s.family.extend(b, schema.KindExemplar, tag, shm.Spec{Cells: size, Init: packed}, optional)
	if created || err != nil {
		return // with no room, the value is counted and the exemplar is not worth a refusal
	}
	for i, word := range packed {
		// A death here leaves a mixture, which readers leave out until the next exemplar.
		failpoint.Here("exemplar/before-cell")
		b.finishInExtension(e, i, func(uint64) uint64 { return word })
	}
}
