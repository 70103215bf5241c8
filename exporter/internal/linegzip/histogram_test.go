package linegzip

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

func (s *stream) writeHistogram(layout HistogramLayout, h *Histogram) {
	for i, bound := range layout.Bounds {
		s.plain = append(append(append(s.plain, layout.Bucket...), h.Labels...), layout.BoundLabel...)
		s.plain = append(strconv.AppendUint(append(s.plain, bound...), h.Counts[i], 10), '\n')
	}
	s.plain = fmt.Appendf(s.plain, "%s%s} %s\n", layout.Sum, h.Labels, h.Sum)
	s.plain = fmt.Appendf(s.plain, "%s%s} %d\n", layout.Count, h.Labels, h.Counts[len(h.Counts)-1])
	if layout.Created != "" {
		s.plain = fmt.Appendf(s.plain, "%s%s} %s\n", layout.Created, h.Labels, h.Created)
	}
	_ = s.WriteHistogram(h) // Close reports any error
}

// writeRandomHistograms writes series of one layout, with any bytes and lengths that the limits allow.
func writeRandomHistograms(s *stream, r *rand.Rand) {
	text := func(most int) []byte { return randomBytes(r, minLength+r.IntN(most)) }
	layout := HistogramLayout{Bucket: string(text(60)), BoundLabel: string(text(5)), Sum: string(text(60)), Count: string(text(60))}
	longestBound := 1 << r.IntN(9)
	for range 1 + r.IntN(1<<r.IntN(9)) {
		layout.Bounds = append(layout.Bounds, text(longestBound))
	}
	if r.IntN(2) == 0 {
		layout.Created = string(text(60))
	}
	maxLabels := s.SetHistogramLayout(layout)
	if maxLabels < minLength {
		return
	}
	labels := randomBytes(r, maxLabels)
	number := func() []byte { return randomBytes(r, r.IntN(MaxNumber+1)) }
	widest := r.IntN(4) == 0
	for range r.IntN(1 << r.IntN(9)) {
		for range r.IntN(4) {
			at := r.IntN(len(labels))
			labels = slices.Replace(labels, at, min(at+r.IntN(5), len(labels)), slices.Concat(text(5), []byte(`"`))[r.IntN(4):]...)
		}
		length := []int{maxLabels, minLength + r.IntN(maxLabels-minLength+1)}[r.IntN(2)]
		labels = append(labels, randomBytes(r, maxLabels)...)[:length]
		counts := make([]uint64, len(layout.Bounds))
		for i := range counts {
			counts[i] = []uint64{counts[max(i-1, 0)], r.Uint64() >> r.IntN(65), uint64(math.Pow10(r.IntN(19))) - r.Uint64N(2)}[r.IntN(3)]
			if widest {
				counts[i] = math.MaxUint64 - r.Uint64N(2)
			}
		}
		s.writeHistogram(layout, &Histogram{labels, counts, number(), number()})
		if r.IntN(300) == 0 {
			s.write(text(100))
		}
	}
}

func TestSizeOfHistograms(t *testing.T) {
	round := []float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, math.Inf(1)}
	var long []float64
	for i := range 20 {
		long = append(long, 0.001*math.Pow(1.7, float64(i)))
	}
	r := rand.New(rand.NewPCG(1, 1))
	regular := func(i int) string {
		return fmt.Sprintf(`host="h%d.example.com",route="/item%d",status="%d"`, i/100, i/5%20, []int{200, 301, 404, 500, 503}[i%5])
	}
	words := func(i int) string {
		route := []string{"/cart", "/checkout/payment", "/search", "/users/{id}/orders", "/v2/catalog/items"}[i/2%5]
		return fmt.Sprintf(`service="%x",route="%s",method="%s"`, bytes.Repeat([]byte{byte(i / 10)}, 1+i/100), route, []string{"GET", "POST"}[i%2])
	}
	for name, c := range map[string]struct {
		bounds  []float64
		labels  func(i int) string
		step    func() int
		ceiling float64
	}{
		"busy":          {round, regular, func() int { return r.IntN(1 << r.IntN(24)) }, 1.1},
		"quiet":         {round, regular, func() int { return r.IntN(8) / 6 }, 1.25},
		"empty":         {round, regular, func() int { return 0 }, 1.55},
		"long bounds":   {long, regular, func() int { return r.IntN(100) }, 1.1},
		"few buckets":   {round[8:], words, func() int { return r.IntN(100) }, 1.35},
		"varied labels": {round, words, func() int { return r.IntN(100) }, 1.2},
	} {
		t.Run(name, func(t *testing.T) {
			layout := HistogramLayout{Bucket: "duration_seconds_bucket{", BoundLabel: `,le="`, Sum: "duration_seconds_sum{", Count: "duration_seconds_count{"}
			for _, bound := range c.bounds {
				layout.Bounds = append(layout.Bounds, fmt.Appendf(nil, `%v"} `, bound))
			}
			s := start(new(Writer))
			s.SetHistogramLayout(layout)
			for i := range 600 {
				var counts []uint64
				var count uint64
				for range c.bounds {
					count += uint64(c.step())
					counts = append(counts, count)
				}
				s.writeHistogram(layout, &Histogram{Labels: []byte(c.labels(i)), Counts: counts, Sum: fmt.Append(nil, float64(count)*r.Float64())})
			}
			s.finish(t)
			checkSize(t, s, c.ceiling)
		})
	}
}
