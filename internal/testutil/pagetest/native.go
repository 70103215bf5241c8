package pagetest

import (
	"fmt"

	dto "github.com/prometheus/client_model/go"
)

// NativeBuckets returns the counts of the zero bucket and of the others that are not empty,
// by names such as "zero" and "positive 3".
func NativeBuckets(h *dto.Histogram) map[string]int64 {
	counts := map[string]int64{"zero": int64(h.GetZeroCount())}
	addSide := func(sign string, spans []*dto.BucketSpan, deltas []int64) {
		var index int32
		var count int64
		for _, span := range spans {
			index += span.GetOffset()
			for range span.GetLength() {
				count += deltas[0]
				deltas = deltas[1:]
				if count != 0 {
					counts[fmt.Sprint(sign, " ", index)] = count
				}
				index++
			}
		}
	}
	addSide("positive", h.PositiveSpan, h.PositiveDelta)
	addSide("negative", h.NegativeSpan, h.NegativeDelta)
	return counts
}
