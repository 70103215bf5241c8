package gauge

import (
	"fmt"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

var (
	defaultGauge = metrics.GaugeOpts{Name: "g"}
	buildInfo    = metrics.GaugeOpts{Name: "build_info"}
)

func TestRequestsInFlightEndWithAKilledServer(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		killed := s.start("shop")
		killed.add("a", 3)
		killed.kill()

		s.start("shop").add("a", 3)

		s.want(3, "a")
	})
}

func TestAKilledWorkersStepsEndBesideAnIdleSibling(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		idle := s.start("shop")
		killed := s.start("shop")
		killed.add("a", 3)
		expect.Equal(t, idle.value("a"), 3)

		killed.kill()

		expect.Equal(t, idle.value("a"), 0)
		s.want(0, "a")
	})
}

func TestAnInfoEndsAtAReload(t *testing.T) {
	inEveryHost(t, buildInfo, func(t *testing.T, s *server) {
		first := s.start("shop")
		first.set("v1", 1)
		second := s.start("shop")
		second.set("v2", 1)
		third := s.start("shop")
		third.set("v2", 1)
		s.wantSeries(2)

		first.kill()
		second.kill()

		s.wantSeries(1)
		s.want(1, "v2")
	})
}

func TestAnInfoStaysUntilARestart(t *testing.T) {
	inEveryHost(t, buildInfo, func(t *testing.T, s *server) {
		first := s.start("shop")
		first.set("v1", 1)
		first.kill()
		s.start("another")
		s.want(1, "v1")

		s.start("shop").set("v2", 1)

		s.wantSeries(1)
		s.want(1, "v2")
	})
}

func TestARestartDeletesWhatTheEarlierRunSetOrLookedUp(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		earlier := s.start("shop")
		earlier.set("retired", 1)
		earlier.lookUp("unset")
		earlier.kill()

		s.start("shop").set("peer", 1)

		s.wantSeries(1)
	})
}

func TestAValueStaysThroughAReload(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		old := s.start("shop")
		old.add("a", 2)
		old.set("a", 7)

		s.start("shop")
		old.kill()

		s.want(7, "a")
	})
}

func TestReplacingTheOnlyWorkerOfARunIsNoRestart(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		only := s.startWith(metrics.Options{Program: "shop", Run: 1})
		only.set("a", 7)
		only.kill()
		s.startWith(metrics.Options{Program: "another", Run: 2})

		replacement := s.startWith(metrics.Options{Program: "shop", Run: 1})

		s.want(7, "a")
		replacement.kill()
		s.startWith(metrics.Options{Program: "shop", Run: 3})
		s.wantSeries(0)
	})
}

func TestAQueueKeepsItsLengthWhenItsWorkersAreReplaced(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		producer := s.start("producer")
		consumer := s.start("consumer")
		producer.add("a", 5)
		consumer.add("a", -2)
		s.want(3, "a")

		producer.kill()
		producer = s.start("producer")
		consumer.kill()
		consumer = s.start("consumer")

		s.want(3, "a")
		producer.add("a", 1)
		consumer.add("a", -4)
		s.want(0, "a")
	})
}

func TestAQueueKeepsWhatWasAddedBeforeTheFirstTake(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		consumer := s.start("shop")
		producer := s.start("shop")
		producer.add("a", 5)
		producer.kill()
		s.sweep()

		consumer.add("a", -2)

		s.want(3, "a")
		consumer.set("a", 9)
		s.want(9, "a")
	})
}

func TestRoundingDoesNotMakeAQueue(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		s.start("shop")
		killed := s.start("shop")
		killed.add("a", 0.3)
		for range 3 {
			killed.add("a", -0.1)
		}
		s.want(0, "a")
		killed.add("a", 1)

		killed.kill()

		s.want(0, "a")
	})
}

func TestAJobsValuesOutliveOtherPrograms(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		job := s.start("task-a")
		job.set("set", 10)
		job.add("added", 20)
		job.kill()

		s.start("task-b").kill()
		s.startWith(metrics.Options{Program: "shop", ClearOnRestart: metrics.ClearAll})

		s.want(10, "set")
		s.want(20, "added")
	})
}

func TestARestartLeavesWhatAnotherProgramWroteLast(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		shop := s.start("shop")
		job := s.start("job")
		job.set("a", 1)
		shop.set("a", 2)
		job.set("a", 3)
		job.add("b", 4)
		shop.add("b", 5)

		shop.kill()
		s.start("shop")

		s.want(3, "a")
		s.want(4, "b")
	})
}

func TestATimestampOutlivesAFailedRun(t *testing.T) {
	inEveryHost(t, metrics.GaugeOpts{Name: "success_timestamp_seconds"}, func(t *testing.T, s *server) {
		succeeded := s.start("job")
		succeeded.set("a", 1700)
		succeeded.kill()

		s.start("job").lookUp("a")

		s.want(1700, "a")
	})
}

func TestTheTimeOfAWriteOutlivesARestartUnderAnyName(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		now := float64(time.Now().Unix())
		succeeded := s.start("job")
		succeeded.set("a", now)
		succeeded.kill()

		s.start("job")

		s.want(now, "a")
	})
}

func TestSetShowsItsValueButZeroLeavesOthersSteps(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		busy := s.start("shop")
		busy.add("a", 3)
		starting := s.start("shop")

		starting.set("a", 0)

		s.want(3, "a")
		starting.set("a", 10)
		s.want(10, "a")
		busy.add("a", -1)
		s.want(9, "a")
	})
}

func TestASharedGaugeOutlivesEverything(t *testing.T) {
	inEveryHost(t, metrics.GaugeOpts{Name: "g_info", Mode: metrics.Shared}, func(t *testing.T, s *server) {
		earlier := s.start("shop")
		earlier.set("a", 4)
		earlier.add("a", 3)
		earlier.kill()

		s.start("shop")

		s.want(7, "a")
	})
}

func TestADefaultGaugeAdoptsAStoredValueAtItsFirstWrite(t *testing.T) {
	inEveryHost(t, metrics.GaugeOpts{Name: "g", Mode: metrics.Shared}, func(t *testing.T, s *server) {
		stored := s.start("shop")
		stored.set("a", 4)
		stored.kill()
		s.gauge.Mode = metrics.Default

		upgraded := s.start("shop")

		s.want(4, "a")
		upgraded.add("a", 1)
		s.want(5, "a")
		upgraded.kill()
		s.start("shop")
		s.wantSeries(0)
	})
}

func TestClearOnRestartLeavesAMetricThatALiveProgramHas(t *testing.T) {
	inEveryHost(t, metrics.GaugeOpts{Name: "g", Mode: metrics.Shared}, func(t *testing.T, s *server) {
		s.start("sidecar").set("a", 4)
		s.start("shop").kill()

		s.startWith(metrics.Options{Program: "shop", ClearOnRestart: metrics.ClearAll})

		s.want(4, "a")
	})
}

func TestADefaultGaugeIsCarriedToANewFile(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		first := s.start("shop")
		second := s.start("shop")
		first.set("a", 10)
		first.add("a", 1)
		second.add("a", 2)

		s.removeFile()
		first.keepUp()
		second.keepUp()

		s.want(13, "a")
		second.kill()
		s.want(11, "a")
	})
}

func TestASeriesThatBecomesAQueueDuringAMoveIsCarriedOnce(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		early := s.start("shop")
		late := s.start("shop")
		dead := s.start("shop")
		dead.add("a", 10)
		dead.kill()
		early.add("a", 5)
		s.removeFile()
		early.keepUp()

		late.add("a", -2)
		late.keepUp()

		s.want(13, "a")
	})
}

func TestAPairEndsAtZeroThroughAnExpiry(t *testing.T) {
	inEveryHost(t, metrics.GaugeOpts{Name: "g", TTL: time.Minute}, func(t *testing.T, s *server) {
		w := s.start("shop")
		w.add("a", 1)
		s.sweep()
		testseg.Sweep(t, s.path, time.Hour)
		s.WantCount(0, "g")

		w.add("a", -1)

		s.want(0, "a")
	})
}

func TestALaterSetOfZeroEmptiesTheGauge(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		flusher := s.start("shop")
		flusher.set("a", 0)
		s.start("shop").add("a", 5)

		flusher.set("a", 0)

		s.want(0, "a")
	})
}

func TestAProducersRestartBeforeTheFirstTakeKeepsTheQueue(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		consumer := s.start("consumer")
		producer := s.start("producer")
		producer.add("a", 5)
		producer.kill()
		s.start("producer")

		consumer.add("a", -2)

		s.want(3, "a")
	})
}

func TestClearOnRestartTakesWhatAnEarlierCommandLineSet(t *testing.T) {
	inEveryHost(t, defaultGauge, func(t *testing.T, s *server) {
		earlier := s.start("shop-v1")
		earlier.set("a", 4)
		earlier.kill()
		s.start("shop-v2").kill()

		s.startWith(metrics.Options{Program: "shop-v2", ClearOnRestart: metrics.ClearGauges})

		s.WantCount(0, "g")
	})
}

func TestJobsThatNeverReturnDoNotFillTheSegment(t *testing.T) {
	for _, gauge := range []metrics.GaugeOpts{defaultGauge, buildInfo} {
		inEveryHost(t, gauge, func(t *testing.T, s *server) {
			runs := 0
			usedAfter := func(more int) int64 {
				for range more {
					runs++
					job := s.start(fmt.Sprint("import-", runs))
					job.add("a", 0)
					if gauge.Name == defaultGauge.Name {
						job.add("a", 1)
					}
					job.kill()
				}
				return testseg.Sweep(t, s.path, 0)
			}
			before := usedAfter(9)

			after := usedAfter(3)

			expect.Equal(t, after, before)
			if gauge.Name == defaultGauge.Name {
				s.want(12, "a")
			}
		})
	}
}

func TestAnInfoOutlivesTheParentOfADaemon(t *testing.T) {
	path := testseg.Path(t)
	daemon := ctest.Start(t)
	daemon.Do("open path=%s; declare build_info gauge k; set build_info v1 1; fork", ctest.List(path))

	daemon.Kill() // the parent
	daemon.Do("keepup")

	testseg.Sweep(t, path, 0)
	testseg.Export(t, path).Want(1, "build_info", "k", "v1")
}

func TestTheEnvironmentNamesTheProgram(t *testing.T) {
	inEveryHost(t, metrics.GaugeOpts{Name: "g"}, func(t *testing.T, s *server) {
		s.setAndDie("shop", 3)
		t.Setenv("SHMETRICS_PROGRAM", ` "shop"`+"\r")
		s.start("job")
		s.want(3, "a")

		s.start("")

		s.wantSeries(0)
	})
}
