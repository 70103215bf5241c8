package library

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

func TestAnObservationFindsTheFirstBucketThatHoldsIt(t *testing.T) {
	cases := map[string][]float64{
		"usual":       {0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10},
		"one":         {1},
		"dense":       {1, 1.01, 1.02, 1.03, 1.04, 1.25, 1.26},
		"negative":    {-100, -2, -1.5, -1},
		"around zero": {-1, 0, math.SmallestNonzeroFloat64, 1},
		"extreme":     {-math.MaxFloat64, 1e-300, math.MaxFloat64},
	}
	for name, bounds := range cases {
		t.Run(name, func(t *testing.T) {
			values := []float64{math.Inf(-1), math.Copysign(0, -1), 0, 1e-200, 1e200, math.Inf(1)}
			var spelled []string
			for _, bound := range bounds {
				values = append(values, math.Nextafter(bound, math.Inf(-1)), bound, math.Nextafter(bound, math.Inf(1)))
				spelled = append(spelled, fmt.Sprint(bound))
			}
			path := testseg.Path(t)
			worker := open(t, path, "")
			worker.Do("declare h histogram - bounds=%s", strings.Join(spelled, ","))

			for _, v := range values {
				worker.Do("add h - %v", v)
			}

			page := testseg.Export(t, path)
			page.WantCount(len(bounds)+1, "h_bucket")
			for _, bound := range bounds {
				page.Want(countAtMost(values, bound), "h_bucket", "le", strconv.FormatFloat(bound, 'g', -1, 64))
			}
		})
	}
}

func countAtMost(values []float64, bound float64) (n float64) {
	for _, v := range values {
		if v <= bound {
			n++
		}
	}
	return n
}
