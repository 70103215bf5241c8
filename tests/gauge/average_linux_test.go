package gauge

import (
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestAnAverageAndASumIfAnyAreOfTheLiveWorkersShares(t *testing.T) {
	for mode, want := range map[metrics.GaugeMode]float64{liveAverage: 4.5, liveSumIfAny: 9} {
		s := serverInC(t, mode)
		s.setAndDie("shop", 100)
		s.start("shop").lookUp("a")
		withdrawn := s.start("shop")
		withdrawn.set("a", 50)
		s.start("shop").set("a", 2)
		w := s.start("shop")
		w.add("a", 7)

		withdrawn.withdraw("a")

		s.want(want, "a")
		expect.Equal(t, w.value("a"), want)
		got, _ := s.Proto().Value("g", "k", "a")
		expect.Equal(t, got, want)
	}
}

func TestAnAverageAndASumIfAnyNeedALiveShare(t *testing.T) {
	for _, mode := range []metrics.GaugeMode{liveAverage, liveSumIfAny} {
		s := serverInC(t, mode)

		s.setAndDie("shop", 100)

		s.WantCount(0, "g")
		expect.Equal(t, s.start("shop").(cWorker).Ask("read g a"), "")
	}
}

func TestAnAverageOfTwinsCountsEachWorkerOnce(t *testing.T) {
	s := serverInC(t, liveAverage)
	s.start("shop").set("a", 1)
	s.start("shop").set("a", 2)

	ctest.Start(t).Do("open path=%s; declare g gauge k,zone mode=%d; set g a, 9", ctest.List(s.path), liveAverage)

	s.want(4, "a")
}
