package gauge

import (
	"fmt"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func inEveryMode(t *testing.T, maxSeries int, test func(t *testing.T, s *server)) {
	for _, mode := range []metrics.GaugeMode{metrics.Default, metrics.Shared, metrics.LiveSum, metrics.LiveMax, metrics.LiveMin, metrics.PerWorker} {
		t.Run(fmt.Sprint("mode_", mode), func(t *testing.T) {
			inEveryHost(t, metrics.GaugeOpts{Name: "g", Mode: mode, MaxSeries: maxSeries}, test)
		})
	}
}

// wantAll checks that the page has the gauge, and that every sample of it has this value.
func (s *server) wantAll(value float64) {
	s.t.Helper()
	samples := s.Page().Samples(s.gauge.Name)
	expect.NotEqual(s.t, len(samples), 0)
	for _, sample := range samples {
		expect.Equal(s.t, fmt.Sprint(sample.Value), fmt.Sprint(value)) // as text, which tells -0 from 0
	}
}

func TestADeletionBetweenIncAndDecEndsAtZero(t *testing.T) {
	inEveryMode(t, 0, func(t *testing.T, s *server) {
		busy := s.start("shop")
		other := s.start("shop")
		busy.add("a", 1)
		busy.add("a", 1)

		other.reset()
		busy.add("a", 1)
		s.wantAll(1)
		busy.add("a", -1)
		other.delete("a")
		s.sweep()
		busy.add("a", -1)
		busy.add("a", -1)

		s.wantAll(0)
		busy.add("a", -1)
		s.wantAll(-1)
	})
}

func TestADeletionForgetsPairsThatHadEnded(t *testing.T) {
	inEveryMode(t, 0, func(t *testing.T, s *server) {
		w := s.start("shop")
		w.add("a", 1)
		w.add("a", -1)

		w.delete("a")
		w.add("a", -5)

		s.wantAll(-5)
	})
}

func TestDeclaringADeletedSeriesKeepsItsPairs(t *testing.T) {
	inEveryMode(t, 0, func(t *testing.T, s *server) {
		w := s.start("shop")
		w.add("a", 1)

		w.reset()
		w.set("a", 0)
		w.add("a", -1)

		s.wantAll(0)
	})
}

func TestAResetOfTheOverflowSeriesEndsAtZero(t *testing.T) {
	inEveryMode(t, 1, func(t *testing.T, s *server) {
		w := s.start("shop")
		w.add("in", 1)
		w.add("out", 1)

		s.start("shop").reset()
		w.add("out", -1)
		w.add("in", -1)

		s.wantAll(0)
	})
}

func TestWithdrawingLeavesTheOthersShares(t *testing.T) {
	inEveryHost(t, metrics.GaugeOpts{Name: "g", Mode: metrics.LiveMin}, func(t *testing.T, s *server) {
		leaving := s.start("shop")
		staying := s.start("shop")
		leaving.set("a", 1)
		staying.set("a", 5)

		leaving.withdraw("a")

		s.want(5, "a")
		expect.Equal(t, leaving.value("a"), 5)
		leaving.add("a", 2)
		s.want(2, "a")
	})
}

func TestASeriesGoesWithItsLastWithdrawnShare(t *testing.T) {
	inEveryHost(t, metrics.GaugeOpts{Name: "g", Mode: metrics.LiveSum}, func(t *testing.T, s *server) {
		first := s.start("shop")
		second := s.start("shop")
		first.add("a", 1)
		second.add("a", 2)
		first.withdraw("a")

		second.withdraw("a")

		s.Want(0, "shmetrics_family_series", "family", "g")
		s.wantSeries(0)
		first.add("a", -1)
		s.want(0, "a")
	})
}

// Otherwise a label that differs by worker would fill the segment with series that no page shows.
func TestAHiddenSeriesGoesWithItsLastWorker(t *testing.T) {
	inEveryHost(t, metrics.GaugeOpts{Name: "g", Mode: metrics.LiveMax, MaxSeries: 2}, func(t *testing.T, s *server) {
		staying := s.start("shop")
		killed := s.start("shop")
		staying.set("both", 0)
		killed.set("both", 2)
		killed.set("own", 2)

		killed.kill()
		testseg.Sweep(t, s.path, 0)
		if s.locksMayBeLost() {
			testseg.Sweep(t, s.path, 2*time.Hour)
		}

		s.Want(1, "shmetrics_family_series", "family", "g")
		staying.set("new", 3)
		s.want(0, "both")
		s.want(3, "new")
	})
}

func TestTheSweeperDeletesASeriesWhoseOtherWorkerHasDied(t *testing.T) {
	inEveryHost(t, metrics.GaugeOpts{Name: "g", Mode: metrics.LiveSum}, func(t *testing.T, s *server) {
		leaving := s.start("shop")
		killed := s.start("shop")
		leaving.add("a", 1)
		killed.add("a", 2)
		leaving.withdraw("a")

		killed.kill()

		s.wantSeries(0)
	})
}

func TestDeletingAnEmptyQueueLosesNothing(t *testing.T) {
	for _, mode := range []metrics.GaugeMode{metrics.Default, metrics.Shared, metrics.LiveSum} {
		inEveryHost(t, metrics.GaugeOpts{Name: "g", Mode: mode}, func(t *testing.T, s *server) {
			first := s.start("shop")
			second := s.start("shop")
			first.add("a", 1)
			second.add("a", -1)

			second.delete("a")
			second.add("a", 1)
			first.add("a", -1)

			s.want(0, "a")
		})
	}
}

func TestAQueueIsKnownAsOneInANewFile(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		first := s.start("shop")
		second := s.start("shop")
		first.add("a", 2)
		second.add("a", -1)
		s.removeFile()
		first.keepUp()
		second.keepUp()
		second.add("a", -1)

		second.delete("a")
		second.add("a", 1)
		first.add("a", -1)

		s.want(0, "a")
	})
}

func TestARecomputedGaugeKeepsItsFalls(t *testing.T) {
	inEveryMode(t, 0, func(t *testing.T, s *server) {
		w := s.start("shop")
		w.add("a", 100)

		w.reset()
		w.add("a", -30)
		w.add("a", 100)

		s.wantAll(70)
	})
}

func TestOverlappingPairsOfAnySizeEndAtZero(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		w := s.start("shop")
		w.add("a", 200)
		w.add("a", 300)

		s.start("shop").reset()
		w.add("a", -200)
		w.add("a", -300)

		s.want(0, "a")
	})
}

func TestASetAfterAWithdrawalIsCarriedToANewFile(t *testing.T) {
	inEveryHost(t, metrics.GaugeOpts{Name: "g", Mode: metrics.LiveSum}, func(t *testing.T, s *server) {
		other := s.start("shop")
		other.set("a", 1)
		w := s.start("shop")
		w.set("a", 5)
		w.withdraw("a")
		w.set("a", 7)

		s.removeFile()
		w.keepUp()
		other.keepUp()

		s.want(8, "a")
	})
}
