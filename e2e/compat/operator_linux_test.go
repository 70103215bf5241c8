package compat

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// operate runs one of the current version's commands on a segment.
func operate(t *testing.T, segment string, args ...string) string {
	t.Helper()
	return mustRun(t, current.command(t, "privileged"), append(args, "--segment", segment)...)
}

// addLarge adds one to each of so many series, which take 8 KB each. 600 outgrow the scripted worker's 4 MiB.
func addLarge(count int) []string { return forSeries(count, "add large_total %08000d 1") }

func TestTheReleaseWorksThroughALiveResize(t *testing.T) {
	registrations := []string{"register c_total counter -", "register large_total counter id"}
	forEachRelease(t, func(t *testing.T, released *version) {
		for _, joins := range []string{"before", "after"} {
			t.Run("its worker joins "+joins, func(t *testing.T) {
				segment := sharedSegment(t, released, current)
				check := func() { mustRun(t, released.command(t, "privileged"), "check", "--segment", segment) }
				workers := []*worker{startWorker(t, current, segment, registrations...)}
				pages := exporters{startExporter(t, released, segment), startExporter(t, current, segment, "--read-only")}
				if joins == "before" {
					workers = append(workers, startWorker(t, released, segment, registrations...))
					check()
				}
				for _, w := range workers {
					w.send("add c_total - 1 5000000")
				}

				expect.Contains(t, operate(t, segment, "resize", "12m"), "raised the size")

				workers[0].do(addLarge(600)...)
				check()
				if joins == "after" {
					workers = append(workers, startWorker(t, released, segment, registrations...))
					workers[1].send("add c_total - 1 5000000")
				}
				workers[1].do(addLarge(700)...)
				workers[0].do(addLarge(800)...)
				pages.want(10_000_000, "c_total")
				pages.wantCount(800, "large_total")
				pages.want(3, "large_total", "id", fmt.Sprintf("%08000d", 599))
				pages.want(0, "shmetrics_errors_total")
				pages.want(0, "shmetrics_damaged_records_total")
			})
		}
	})
}

func TestTheFirstReleasesSegmentIsRebuiltAndThenGrows(t *testing.T) {
	registrations := []string{"register c_total counter zone,app", "register n native -", "register large_total counter id"}
	withFirstRelease(t, func(t *testing.T, released *version) {
		segment := sharedSegment(t, released, current)
		old := startWorker(t, released, segment, registrations...)
		old.do("add c_total eu,shop 5", "observe n - 3 7")
		pages := exporters{startExporter(t, released, segment), startExporter(t, current, segment)}
		_, err := run(current.command(t, "privileged"), "resize", "12m", "--segment", segment)
		expect.Contains(t, fmt.Sprint(err), "stop the workers")
		old.Kill()

		expect.Contains(t, operate(t, segment, "resize", "4m"), "rebuilt")
		p := pair{first: startWorker(t, current, segment, registrations...), second: startWorker(t, released, segment, registrations...)}
		expect.Contains(t, operate(t, segment, "resize", "12m"), "raised the size")

		p.race("add c_total eu,shop 1")
		p.race(addLarge(600)...)
		pages.want(7, "c_total", "zone", "eu", "app", "shop")
		pages.want(7, "n_count")
		pages.wantCount(600, "large_total")
		pages.want(0, "shmetrics_errors_total")
	})
}

func TestOnlyTheFirstReleaseIgnoresALimit(t *testing.T) {
	forEachOrder(t, func(t *testing.T, first, second *version) {
		p := startPair(t, first, second, "register c_total counter id")
		limited := p.first
		other := p.second
		if second == current {
			limited, other = other, limited
		}

		output := operate(t, p.segment, "limit", "c_total", "--max-series", "2")
		limited.do(forSeries(5, "add c_total new%d 1")...)
		other.do(forSeries(5, "add c_total old%d 1")...)

		if first != firstRelease && second != firstRelease {
			p.pages.want(3+5, "c_total", "shmetrics_overflow", "true")
			return
		}
		expect.Contains(t, output, "ignore the limit")
		p.pages.want(3, "c_total", "shmetrics_overflow", "true")
		p.pages.want(7, "shmetrics_family_series", "family", "c_total")
		p.pages.want(0, "shmetrics_damaged_records_total")

		operate(t, p.segment, "delete", "c_total", "id=~old.*")
		other.do("add c_total old0 4")

		p.pages.want(4, "c_total", "id", "old0")
		p.pages.want(3, "shmetrics_family_series", "family", "c_total")
	})
}

func TestDeletingUnusedFamiliesSparesTheFirstReleasesWorkers(t *testing.T) {
	withFirstRelease(t, func(t *testing.T, released *version) {
		segment := sharedSegment(t, released, current)
		quiet := startWorker(t, released, segment, "register quiet_total counter id", "add quiet_total a 1")
		startWorker(t, released, segment, "register gone_total counter id", "add gone_total a 1").Kill()
		stopped := startWorker(t, current, segment, "register stopped_total counter id", "add stopped_total a 1")
		pages := startReaders(t, segment, released, current)

		proctest.Stop(t, quiet.PID())
		_, err := run(current.command(t, "privileged"), "delete", "--unused", "--segment", segment)
		expect.Contains(t, fmt.Sprint(err), fmt.Sprint("PID ", quiet.PID()))
		pages.wantCount(1, "gone_total")

		quiet.Signal(syscall.SIGCONT)
		proctest.Stop(t, stopped.PID())
		operate(t, segment, "delete", "--unused")
		pages.wantCount(0, "gone_total")
		pages.want(1, "quiet_total", "id", "a")
		pages.want(1, "stopped_total", "id", "a")
	})
}
