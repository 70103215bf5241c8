package nginx

import (
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

func TestASummaryHasTheQuantilesOfAllWorkers(t *testing.T) {
	s := start(t, declaring(`
		wait = prometheus:summary("wait", "Wait.", {"zone"}, {1, "0.5", 0.9}, {max_age = 3600, age_buckets = 4})
		plain = prometheus:summary("plain")`))
	s.run(0, `for i = 1, 8 do wait:observe(i, {"a"}) end plain:observe(1)`)
	s.run(1, `wait:observe("20", {"a"}) wait:observe(30, {"a"})`)
	s.killWorkers()
	p := s.page()
	expect.Contains(t, p.text, `# TYPE wait summary
wait{zone="a",quantile="0.5"} 5
wait{zone="a",quantile="0.9"} 20
wait{zone="a",quantile="1"} 30
wait_sum{zone="a"} 86
wait_count{zone="a"} 10
`)
	p.wantCount(0, "plain")
	p.want(1, "plain_count")
	seg := metrics.Must(shm.OpenReader(s.segment))
	defer seg.Close()
	expect.Equal(t, testseg.Families(seg, "wait")[0].StoredQuantiles.InForce.StepMillis, 900_000)
}

func TestABadSummaryIsRefusedByName(t *testing.T) {
	s := start(t, declaring(`prometheus:counter("taken_count")`))
	for call, problem := range map[string]string{
		`"a", "", {}, {0.5, 99}`:             "must be from 0 to 1",
		`"a", "", {}, {[0.5] = 0.05}`:        "the quantiles must be a list",
		`"a", "", {}, {1}, {max_age = -1}`:   "max_age is",
		`"a", "", {}, {1}, {age_buckets=.5}`: "age_buckets is",
		`"a", "", {}, {1}, {maxage = 1}`:     "is not exptime, max_series, max_age or age_buckets",
		`"a", "", {"quantile"}`:              "is invalid, reserved or repeated",
		`"taken"`:                            "it is a duplicate",
	} {
		expect.Contains(t, s.run(0, `ngx.print((select(2, prometheus:summary(`+call+`))))`), problem)
	}
	s.expectLog("cannot register")
}
