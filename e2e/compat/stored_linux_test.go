package compat

import (
	"fmt"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// registerAll declares a family of each kind that outlives its workers.
func registerAll(labels string) []string {
	commands := []string{"register plain_total counter -", "register many_total counter id", "register live livesum -"}
	for _, kind := range []string{"counter", "gauge", "shared", "histogram", "native", "summary"} {
		commands = append(commands, fmt.Sprint("register ", kind, " ", kind, " ", labels))
	}
	return commands
}

// writeAll adds the same amounts to registerAll's families each time that it runs.
func writeAll(values string) []string {
	commands := append(forSeries(500, "add many_total %d 3"),
		"add plain_total - 1 100000", "add live - 1",
		"add counter "+values+" 0.5 10000", "add gauge "+values+" 2", "add shared "+values+" 2")
	for _, kind := range []string{"histogram", "native", "summary"} {
		for _, observations := range []string{"0", "1048576", "0.5 10000", "3 5000", "-2 10"} {
			commands = append(commands, fmt.Sprint("observe ", kind, " ", values, " ", observations))
		}
	}
	return commands
}

// startWriter has a worker register every family, and set the gauges to 7.
// The labels are not in alphabetical order, so a version that sorted them would find other series.
func startWriter(t *testing.T, v *version, segment string) *worker {
	t.Helper()
	w := startWorker(t, v, segment, registerAll("zone,app,method")...)
	w.do("set gauge eu,shop,GET 7", "set shared eu,shop,GET 7")
	return w
}

// wantAll checks the page after startWriter, and so many runs of writeAll.
func wantAll(got page, runs int) {
	got.t.Helper()
	n := float64(runs)
	labels := []string{"zone", "eu", "app", "shop", "method", "GET"}
	got.want(100_000*n, "plain_total")
	got.wantCount(500, "many_total")
	got.wantSum(1500*runs, "many_total")
	got.want(5000*n, "counter", labels...)
	got.want(7+2*n, "gauge", labels...)
	got.want(7+2*n, "shared", labels...)
	for _, kind := range []string{"histogram", "native", "summary"} {
		got.want(15_012*n, kind+"_count", labels...)
		got.want((1_048_576+5000+15_000-20)*n, kind+"_sum", labels...)
	}
	got.want(10_011*n, "histogram_bucket", append(labels, "le", "1")...)
	got.want(15_011*n, "histogram_bucket", append(labels, "le", "10")...)
	// With a factor of 2, the native bucket i ends at 2^i.
	times := int64(runs)
	got.wantNativeBuckets("native", map[string]int64{
		"zero": times, "positive -1": 10_000 * times, "positive 2": 5000 * times, "positive 20": times, "negative 1": 10 * times,
	})
	got.want(0, "shmetrics_conflicts")
	got.want(0, "shmetrics_errors_total")
	got.want(0, "shmetrics_damaged_records_total")
}

// storedSegment returns a segment that a release's worker wrote, with one run of writeAll, before it was killed.
func storedSegment(t *testing.T, released *version) string {
	t.Helper()
	segment := newSegment(t)
	w := startWriter(t, released, segment)
	w.do(writeAll("eu,shop,GET")...)
	w.do("add many_total deleted 1", "delete many_total deleted")
	w.Kill()
	return segment
}

func TestAStoredSegmentIsReadWhole(t *testing.T) {
	forEach(t, releases, func(t *testing.T, released *version) {
		segment := storedSegment(t, released)

		got := dump(t, segment)

		wantAll(got, 1)
		got.wantSum(0, "live")
	})
}

func TestAStoredSegmentKeepsItsValuesWhenTheProgramStartsAgain(t *testing.T) {
	forEach(t, releases, func(t *testing.T, released *version) {
		segment := storedSegment(t, released)

		startWorker(t, current, segment, registerAll("zone,app,method")...)

		wantAll(dump(t, segment), 1)
	})
}

func TestAStoredSegmentGoesOnBeingWritten(t *testing.T) {
	// A rotation, since a swap of two labels would hide a translation in the wrong direction.
	orders := map[string]string{"zone,app,method": "eu,shop,GET", "app,method,zone": "shop,GET,eu"}
	forEach(t, releases, func(t *testing.T, released *version) {
		for labels, values := range orders {
			t.Run(labels, func(t *testing.T) {
				segment := storedSegment(t, released)

				startWorker(t, current, segment, registerAll(labels)...).do(writeAll(values)...)

				wantAll(dump(t, segment), 2)
			})
		}
	})
}

func TestAStoredSegmentIsRebuiltWhole(t *testing.T) {
	forEach(t, releases, func(t *testing.T, released *version) {
		segment := storedSegment(t, released)

		current.operate(t, segment, "resize", "12m")

		wantAll(dump(t, segment), 1)
	})
}

func TestAStoredTTLStillHolds(t *testing.T) {
	forEach(t, releases, func(t *testing.T, released *version) {
		segment := storedSegment(t, released)
		startWorker(t, released, segment, "register brief_total counter id 1s", "add brief_total a 1").Kill()

		startExporter(t, current, segment)

		proctest.Eventually(t, func() error {
			if left := dump(t, segment).Count("brief_total"); left > 0 {
				return fmt.Errorf("%d series have not expired", left)
			}
			return nil
		})
		wantAll(dump(t, segment), 1)
	})
}

func TestAStoredLimitStillHolds(t *testing.T) {
	t.Parallel()
	segment := storedSegment(t, lastRelease)
	lastRelease.operate(t, segment, "limit", "many_total", "--max-series", "100")

	startWorker(t, current, segment, "register many_total counter id", "add many_total new 4")

	dump(t, segment).want(4, "many_total", "shmetrics_overflow", "true")
}
