package compat

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// A pair is a worker and an exporter of each of two versions, on one segment.
type pair struct {
	segment       string
	first, second *worker // the first has created the segment and the families
	pages         exporters
}

// startPair has both workers run the same first commands.
func startPair(t *testing.T, first, second *version, commands ...string) pair {
	p := pair{segment: sharedSegment(t, first, second)}
	p.first = startWorker(t, first, p.segment, commands...)
	p.second = startWorker(t, second, p.segment, commands...)
	p.pages = startReaders(t, p.segment, first, second)
	return p
}

// race has both workers run the same commands at the same time.
func (p pair) race(commands ...string) {
	p.first.send(commands...)
	p.second.send(commands...)
	p.first.wait()
	p.second.wait()
}

// forSeries repeats a command with the numbers below count in place of its %d.
func forSeries(count int, command string) []string {
	var commands []string
	for i := range count {
		commands = append(commands, fmt.Sprintf(command, i))
	}
	return commands
}

func TestVersionsShareCounters(t *testing.T) {
	forEachOrder(t, func(t *testing.T, first, second *version) {
		// The labels are not in alphabetical order, so a version that sorted them would write other series.
		p := startPair(t, first, second, "register c_total counter zone,app,method", "register plain_total counter -")
		p.race("add plain_total - 1 1000000", "add c_total eu,shop,GET 0.5 100000")
		p.race(forSeries(500, "add c_total us,app%d,PUT 3")...)

		p.pages.want(2_000_000, "plain_total")
		p.pages.want(100_000, "c_total", "zone", "eu", "app", "shop", "method", "GET")
		p.pages.want(6, "c_total", "zone", "us", "app", "app499", "method", "PUT")
		p.pages.wantCount(501, "c_total")
		p.pages.want(0, "shmetrics_conflicts")
		p.pages.want(0, "shmetrics_errors_total")
		for _, e := range p.pages {
			if got := e.page().Sum("c_total"); got != 103_000 {
				t.Errorf("the exporter of %s has a total of %v, want 103000", e.version.name, got)
			}
		}
	})
}

func TestVersionsShareGauges(t *testing.T) {
	forEachOrder(t, func(t *testing.T, first, second *version) {
		p := startPair(t, first, second)
		for _, mode := range []string{"shared", "livesum", "livemax", "livemin", "perworker"} {
			p.first.do("register "+mode+" "+mode+" zone,app", "set "+mode+" eu,shop 7")
			p.second.do("register "+mode+" "+mode+" zone,app", "add "+mode+" eu,shop 2")
		}
		labels := []string{"zone", "eu", "app", "shop"}
		p.pages.want(9, "shared", labels...)
		p.pages.want(9, "livesum", labels...)
		p.pages.want(7, "livemax", labels...)
		p.pages.want(2, "livemin", labels...)
		wantShares(t, p.pages, "perworker", 2, 7)

		p.first.Kill()
		p.pages.want(9, "shared", labels...)
		p.pages.want(2, "livesum", labels...)
		p.pages.want(2, "livemax", labels...)
		p.pages.want(2, "livemin", labels...)
		wantShares(t, p.pages, "perworker", 2)
	})
}

func wantShares(t *testing.T, pages exporters, name string, ascending ...float64) {
	t.Helper()
	for _, e := range pages {
		var got []float64
		for _, sample := range e.page().Samples(name) {
			got = append(got, sample.Value)
		}
		slices.Sort(got)
		if !slices.Equal(got, ascending) {
			t.Errorf("the exporter of %s has the shares %v, want %v", e.version.name, got, ascending)
		}
	}
}

func TestVersionsShareHistogramsAndSummaries(t *testing.T) {
	forEachOrder(t, func(t *testing.T, first, second *version) {
		p := startPair(t, first, second)
		labels := []string{"zone", "eu", "app", "shop"}
		for _, kind := range []string{"histogram", "native", "summary"} {
			p.first.do("register "+kind+" "+kind+" zone,app", "observe "+kind+" eu,shop 0")
			p.second.do("register "+kind+" "+kind+" zone,app", "observe "+kind+" eu,shop 1048576")
			p.race("observe "+kind+" eu,shop 0.5 100000", "observe "+kind+" eu,shop 3 50000", "observe "+kind+" eu,shop -2 10")
			p.pages.want(300_022, kind+"_count", labels...)
			p.pages.want(1_048_576+100_000+300_000-40, kind+"_sum", labels...)
		}
		p.pages.want(200_021, "histogram_bucket", append(labels, "le", "1")...)
		p.pages.want(300_021, "histogram_bucket", append(labels, "le", "10")...)

		// With a factor of 2, the native bucket i ends at 2^i.
		want := map[string]int64{"zero": 1, "positive -1": 200_000, "positive 2": 100_000, "positive 20": 1, "negative 1": 20}
		for _, e := range p.pages {
			got := nativeBuckets(e.page().Families["native"].GetMetric()[0].GetHistogram())
			if !maps.Equal(got, want) {
				t.Errorf("the exporter of %s has the native buckets %v, want %v", e.version.name, got, want)
			}
		}
	})
}

// nativeBuckets returns the counts of the buckets that are not empty, by sign and index.
func nativeBuckets(h *dto.Histogram) map[string]int64 {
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

func TestOneVersionDeletesWhatTheOtherWrites(t *testing.T) {
	forEachOrder(t, func(t *testing.T, first, second *version) {
		p := startPair(t, first, second, "register c_total counter zone,app")
		p.first.do("add c_total eu,shop 5", "add c_total eu,blog 5", "add c_total us,blog 5", "add c_total us,shop 5")
		p.pages.wantCount(4, "c_total")

		p.second.do("delete c_total eu,shop")
		p.pages.wantCount(3, "c_total")

		p.second.do("delete-matching c_total app blog")
		p.pages.wantCount(1, "c_total")
		p.pages.want(5, "c_total", "zone", "us", "app", "shop")

		p.second.do("reset c_total")
		p.pages.wantCount(0, "c_total")

		p.first.do("add c_total eu,shop 1")
		p.pages.want(1, "c_total", "zone", "eu", "app", "shop")
		p.pages.want(1, "shmetrics_family_series", "family", "c_total")
	})
}

func TestOneVersionSweepsWhatTheOtherWrote(t *testing.T) {
	const series = 200
	registrations := []string{
		"register kept_total counter id",
		"register deleted native id",
		"register share livesum id",
	}
	// The short TTL makes sweeps frequent.
	const registerExpiring = "register expiring_total counter id 200ms"

	sweepers := map[string]func(t *testing.T, v *version, segment string){
		"by an exporter": func(t *testing.T, v *version, segment string) { startExporter(t, v, segment) },
		"by a worker":    func(t *testing.T, v *version, segment string) { startWorker(t, v, segment, registerExpiring) },
	}
	forEachOrder(t, func(t *testing.T, writing, sweeping *version) {
		for name, startSweeper := range sweepers {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				segment := sharedSegment(t, writing, sweeping)
				writer := startWorker(t, writing, segment, registrations...)
				pages := startReaders(t, segment, writing, sweeping)
				writer.do(forSeries(series, "add kept_total %d 1")...)
				usedBefore := pages[0].page().Sum("shmetrics_segment_used_bytes")
				writer.do(forSeries(series, "observe deleted %d 1")...)
				writer.do(forSeries(series, "set share %d 1")...)
				writer.do("reset deleted", "reset share", "set share 0 1", registerExpiring)
				writer.do(forSeries(series, "add expiring_total %d 1")...)
				writer.Kill() // or it would sweep too

				startSweeper(t, sweeping, segment)
				proctest.Eventually(t, func() error {
					page := pages[0].page()
					if left := page.Count("expiring_total"); left > 0 {
						return fmt.Errorf("%d series have not expired", left)
					}
					// A few families and one gauge stay. Any 200 series would take more than this.
					const allowance = 4096
					if extra := page.Sum("shmetrics_segment_used_bytes") - usedBefore; extra > allowance {
						return fmt.Errorf("%v bytes have not come back", extra)
					}
					return nil
				})
				pages.wantCount(0, "expiring_total")
				pages.wantCount(0, "deleted_count")
				pages.want(0, "share", "id", "0")

				// New series take the memory that the sweep has freed.
				writer = startWorker(t, writing, segment, registrations...)
				writer.do(forSeries(2*series, "add kept_total %d 10")...)
				pages.wantCount(2*series, "kept_total")
				pages.want(11, "kept_total", "id", "0")
				pages.want(10, "kept_total", "id", fmt.Sprint(series))
				pages.want(0, "shmetrics_damaged_records_total")
			})
		}
	})
}
