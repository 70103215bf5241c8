package promauto

import (
	"math"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

func TestAGaugeRoundsAsTheClientDoes(t *testing.T) {
	w, exp := setup(t)
	ours := w.attach(nil).NewGauge(prometheus.GaugeOpts{Name: "g"})
	plain := prometheus.NewGauge(prometheus.GaugeOpts{Name: "g"})
	numbers := []float64{1, -1, 1, -1, 0, math.Copysign(0, -1), 0.1, -0.1, 0.5, 1 << 31, -1 << 31, 1<<52 - 1, 1e300, math.Inf(1)}
	random := rand.New(rand.NewPCG(1, 1))

	for range 500 {
		update := prometheus.Gauge.Add
		if random.IntN(4) == 0 {
			update = prometheus.Gauge.Set
		}
		number := numbers[random.IntN(len(numbers))]
		update(ours, number)
		update(plain, number)

		expect.Equal(t, testutil.ToFloat64(ours), testutil.ToFloat64(plain))
		expect.Equal(t, exp.Page().Sum("g"), testutil.ToFloat64(plain))
	}
}

func TestWholeAndFractionalStepsOfGoroutinesAllCount(t *testing.T) {
	const steps = 20_000
	w, exp := setup(t)
	g := w.attach(nil).NewGauge(prometheus.GaugeOpts{Name: "g"})
	var all sync.WaitGroup

	for _, step := range []float64{1, 3, -1, 0.5} {
		all.Go(func() {
			for range steps {
				g.Add(step)
			}
		})
	}
	all.Wait()

	expect.Equal(t, exp.Page().Sum("g"), 3.5*steps)
}
