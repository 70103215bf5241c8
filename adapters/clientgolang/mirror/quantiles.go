package mirror

import (
	"math"
	"slices"

	dto "github.com/prometheus/client_model/go"
)

// ranksOf returns the ranks that any of a summary's series has. A rank outside
// 0 to 1 is left out, since it would keep the sum and the count off the page too.
func ranksOf(gathered []*dto.Metric) (ranks []float64, leftOut bool) {
	for _, m := range gathered {
		for _, q := range m.Summary.GetQuantile() {
			if rank := q.GetQuantile(); !(rank >= 0 && rank <= 1) {
				leftOut = true
			} else if !slices.Contains(ranks, rank) {
				ranks = append(ranks, rank)
			}
		}
	}
	return ranks, leftOut
}

// copyQuantiles stores a series' quantiles as they are. The page shows them while no other source has the series.
func (f *family) copyQuantiles(s *series, summary *dto.Summary) {
	ranks := f.spec.Quantiles.Ranks
	if len(ranks) == 0 {
		return
	}
	valueAt := func(rank float64) float64 {
		i := slices.IndexFunc(summary.GetQuantile(), func(q *dto.Quantile) bool { return q.GetQuantile() == rank })
		if i < 0 {
			return math.NaN()
		}
		return summary.Quantile[i].GetValue()
	}
	if s.handle.SetSourceQuantiles(s.ledger.number, ranks, valueAt) {
		f.hasOtherSource = true
	}
}
