package gauge

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// The modes that only shmetrics.h names.
const (
	lastingSum metrics.GaugeMode = iota + 7
	lastingMax
	lastingMin
	everyProcess
	mostRecent
	liveMostRecent
	liveAverage
	liveSumIfAny
)

func serverInC(t *testing.T, mode metrics.GaugeMode) *server {
	testseg.StopBackground(t)
	path := testseg.Path(t)
	return &server{Exporter: testseg.Export(t, path), t: t, path: path, gauge: metrics.GaugeOpts{Name: "g", Mode: mode}, inC: []bool{true}}
}

// setAndDie has one worker after another set the series "a".
func (s *server) setAndDie(program string, values ...float64) {
	for _, value := range values {
		w := s.start(program)
		w.set("a", value)
		w.kill()
	}
}

func TestLastingSharesOutliveTheirWorkersInBoundedRoom(t *testing.T) {
	for mode, want := range map[metrics.GaugeMode]float64{lastingSum: 119, lastingMax: 90, lastingMin: -3} {
		t.Run(fmt.Sprint("mode_", mode), func(t *testing.T) {
			s := serverInC(t, mode)
			live := s.start("shop")
			live.set("a", 5)
			s.setAndDie("shop", 7)
			withOneDead := testseg.Sweep(t, s.path, 0)

			s.setAndDie("shop", 90, -3)
			s.sweep()
			s.setAndDie("shop", 12, 8)

			expect.Equal(t, live.value("a"), want)
			s.want(want, "a")
			expect.Equal(t, live.value("a"), want)
			expect.Equal(t, testseg.Sweep(t, s.path, 0), withOneDead)
		})
	}
}

func TestManyProgramsLastingSharesTakeBoundedRoom(t *testing.T) {
	s := serverInC(t, lastingSum)
	runJobs := func(first, end int) (used int64) {
		for i := first; i < end; i++ {
			s.setAndDie(fmt.Sprint("job", i), 1)
		}
		return testseg.Sweep(t, s.path, 0)
	}
	before := runJobs(0, 18)

	after := runJobs(18, 24)

	expect.Equal(t, after, before)
	s.want(24, "a")
}

func TestOnlyTheLatestDeadProcessesAreShown(t *testing.T) {
	s := serverInC(t, everyProcess)
	for i := range 70 {
		s.setAndDie("shop", float64(i))
	}
	last := s.start("shop")
	last.set("a", 70)
	pid := strconv.Itoa(last.(cWorker).PID())
	last.kill()

	s.sweep()

	s.WantCount(64, "g")
	s.Want(70, "g", "k", "a", "pid", pid)
}

func TestTheLastLiveWorkerToWithdrawTakesTheDeadOnesShares(t *testing.T) {
	s := serverInC(t, lastingSum)
	s.setAndDie("shop", 6)
	taker := s.start("shop")
	taker.add("a", -2)

	s.start("shop").withdraw("a")
	s.want(4, "a")
	taker.withdraw("a")

	s.wantSeries(0)
}

func TestARestartEndsOnlyItsProgramsValues(t *testing.T) {
	restarts := map[string]func(*server, metrics.Options){
		"C":  func(s *server, opts metrics.Options) { s.startWith(opts).kill() },
		"Go": func(s *server, opts metrics.Options) { expect.NoError(s.t, testseg.Open(s.t, s.path, opts).Close()) },
	}
	for host, restart := range restarts {
		for _, program := range []string{"first", "last"} {
			clearing := metrics.Options{Program: program, ClearOnRestart: metrics.ClearGauges}
			othersValue := map[string]float64{"first": 30, "last": 3}[program]
			t.Run(host+"/sum/"+program, func(t *testing.T) {
				s := serverInC(t, lastingSum)
				s.setAndDie("first", 1, 2)
				s.setAndDie("last", 10, 20)
				s.want(33, "a")

				restart(s, clearing)

				s.want(othersValue, "a")
			})
			t.Run(host+"/most_recent/"+program, func(t *testing.T) {
				s := serverInC(t, mostRecent)
				for i, name := range []string{"first", "last"} {
					w := s.start(name)
					w.set(name, []float64{3, 30}[i])
					w.kill()
				}
				restart(s, metrics.Options{Program: program})
				s.wantSeries(2)

				restart(s, clearing)

				s.wantSeries(1)
				s.wantAll(othersValue)
			})
		}
	}
}

func TestARestartLeavesTheValuesOfAGaugeThatAnotherProgramHas(t *testing.T) {
	for _, mode := range []metrics.GaugeMode{lastingSum, mostRecent} {
		s := serverInC(t, mode)
		s.start("shop")
		s.setAndDie("job", 6)

		s.startWith(metrics.Options{Program: "job", ClearOnRestart: metrics.ClearGauges})

		s.want(6, "a")
	}
}

func TestTheMostRecentLiveValueIsShown(t *testing.T) {
	s := serverInC(t, liveMostRecent)
	first := s.start("shop")
	second := s.start("shop")
	first.set("a", 9)
	second.set("a", 5)
	first.set("a", 1)
	s.want(1, "a")
	expect.Equal(t, second.value("a"), 1)

	s.removeFile()
	first.keepUp()
	second.keepUp()
	s.want(1, "a")
	first.kill()
	s.want(5, "a")
	second.kill()

	s.WantCount(0, "g")
}

func (s *server) replaceFileWithACopy() {
	expect.NoError(s.t, os.WriteFile(s.path+".copy", metrics.Must(os.ReadFile(s.path)), 0o600))
	expect.NoError(s.t, os.Rename(s.path+".copy", s.path))
}

func TestALastingShareCountsOnceInACopyOfTheFile(t *testing.T) {
	s := serverInC(t, lastingSum)
	s.setAndDie("shop", 10)
	w := s.start("shop")
	w.set("a", 5)

	s.replaceFileWithACopy()
	w.keepUp()

	s.want(15, "a")
	w.set("a", 1)
	s.want(11, "a")
}

func TestALastingShareThatACopyHasFoldedIsNotCarried(t *testing.T) {
	s := serverInC(t, lastingSum)
	w := s.start("shop")
	w.add("a", 5)
	s.setAndDie("shop", 10)

	s.replaceFileWithACopy()
	s.sweep()
	w.keepUp()

	s.want(15, "a")
	w.add("a", -5)
	s.want(10, "a")
}

func TestAWorkerReadsANaNShareAsThePageShowsIt(t *testing.T) {
	for _, mode := range []metrics.GaugeMode{lastingMax, lastingMin} {
		for _, values := range [][]float64{{math.NaN(), 1}, {1, math.NaN()}} {
			s := serverInC(t, mode)
			s.setAndDie("shop", values...)

			read := s.start("shop").value("a")

			expect.Equal(t, fmt.Sprint(read), "NaN")
		}
	}
}
