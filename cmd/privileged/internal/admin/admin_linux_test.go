package admin

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/operator"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// A fixture is a segment with one worker, and a session on it.
type fixture struct {
	Session
	path   string
	reg    *metrics.Registry
	pages  *testseg.Exporter
	output *strings.Builder
}

func newFixture(t *testing.T) fixture {
	reg, pages := testseg.New(t)
	output := new(strings.Builder)
	return fixture{Session{map[string]string{"": reg.Path()}, output, io.Discard}, reg.Path(), reg, pages, output}
}

func requests(reg *metrics.Registry, maxSeries int, labels ...string) *metrics.CounterVec {
	return metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "requests_total", MaxSeries: maxSeries}, labels))
}

func TestMatchersSelectAsPromQLDoes(t *testing.T) {
	// Each series has a value of its own bit, so the sum says which are left.
	const a, ab, odd, empty, overflow = 1, 2, 4, 8, 16
	for arguments, deleted := range map[string]int{
		`requests_total`:                             a | ab | odd | empty | overflow,
		`requests_total{}`:                           a | ab | odd | empty | overflow,
		`requests_total#host=a`:                      a,
		`requests_total#host="a"`:                    a,
		`requests_total# host = 'a' `:                a,
		`requests_total#host=~a`:                     a,
		`requests_total#host=~a|b`:                   a,
		`requests_total#host=~a.*`:                   a | ab,
		`requests_total#host=~a.*#code=500`:          ab,
		`requests_total#host=~"a.*",code!="500"`:     a,
		`requests_total{host=~"a.*", code="500",}`:   ab,
		`requests_total{host=ab,code=500}`:           ab,
		"requests_total#host=~`\\w{1,2}`":            a | ab,
		`requests_total#host=~x.+`:                   odd,
		`requests_total#host="x,\"é\"\n}"`:           odd,
		`requests_total#host=`:                       empty | overflow,
		`requests_total#host!=a#shmetrics_overflow=`: ab | odd | empty,
		`requests_total#host!~a.*`:                   odd | empty | overflow,
		`requests_total#shmetrics_overflow="true"`:   overflow,
		`requests_total#host = a`:                    a,
		`{__name__="requests_total", host="a"}`:      a,
		`requests_total{host="ab",code="500"} 2`:     ab,
		`requests_total#host!=a,code=200`:            odd | empty,
		`requests_total#host!=a, code = 200`:         odd | empty,
		`requests_total#host!=a,#code=200`:           odd | empty,
		`requests_total#host!~a|ab,code!=500`:        odd | empty | overflow,
		`requests_total#host=~a{1,2}`:                a,
		`requests_total#host!= a`:                    ab | odd | empty | overflow,
		"requests_total#host\u00a0!=\u00a0a":         ab | odd | empty | overflow,
		`requests_total#host!==a`:                    ab | odd | empty | overflow,
		`requests_total#host!=“a”`:                   ab | odd | empty | overflow,
		`requests_total{host!=‘a’}`:                  ab | odd | empty | overflow,
		"requests_total#host!=a\r":                   ab | odd | empty | overflow,
		"requests_total#host!~a.*\r":                 odd | empty | overflow,
		`requests_total#host=="a"`:                   a,
		`requests_total#shmetrics_overflow!=true`:    a | ab | odd | empty,
		`requests_total#host=nowhere`:                0,
	} {
		t.Run(arguments, func(t *testing.T) {
			f := newFixture(t)
			v := requests(f.reg, 4, "host", "code")
			v.WithLabelValues("a", "200").Add(a)
			v.WithLabelValues("ab", "500").Add(ab)
			v.WithLabelValues("x,\"é\"\n}", "200").Add(odd)
			v.WithLabelValues("", "200").Add(empty)
			v.WithLabelValues("fifth", "200").Add(overflow)
			words := strings.Split(arguments, "#")

			expect.NoError(t, f.Delete(t.Context(), DeleteOptions{Family: words[0], Matchers: words[1:]}))

			expect.Equal(t, 31-int(f.pages.Page().Sum("requests_total")), deleted)
		})
	}
}

func TestAMistakeChangesNothing(t *testing.T) {
	f := newFixture(t)
	requests(f.reg, 0, "host", "code").WithLabelValues("a", "200").Inc()
	for arguments, message := range map[string]string{
		`request_total`:                         `did you mean "requests_total"`,
		`requests_total#hots!=b`:                `did you mean "host"`,
		`requests_total#`:                       "want LABEL=VALUE",
		`requests_total#host`:                   "want LABEL=VALUE",
		`requests_total#host!=“a`:               "do not match",
		`requests_total#host=a,b=c`:             "needs quotes",
		`requests_total#host!=A`:                `no series has host="A"`,
		`requests_total#host!=`:                 "--force",
		`requests_total#host!=a,b`:              "--force",
		`requests_total#host!=a code=500`:       "--force",
		`requests_total#host!=~a`:               "--force",
		`requests_total#host!~a,b`:              `no series has host=~"a,b"`,
		`requests_total#host!="b`:               "do not match",
		`requests_total{host="a"`:               "must end with",
		`{host="a"}`:                            "needs a metric's name",
		`{__name__=~"req.*"}`:                   "needs a metric's name",
		`requests_total{host="a"} > 1`:          "must end with",
		`requests_total{host="a",job="shop"}`:   "Prometheus adds",
		`requests_total{instance="a:9145"}`:     "Prometheus adds",
		`requests_total{shmetrics_segment="a"}`: "--segment",
		`requests_total{exported_host="a"}`:     `did you mean "host"`,
		`requests_total{le="1"}`:                "all its buckets",
		"requests_total#host=~(\x1b":            `missing closing ): "(\x1b"`,
		`requests_total#host=~(`:                "missing closing )",
		`requests_total#host=~a)|(b`:            "unexpected )",
		`requests_total#host!~"b\.c"`:           "unknown escape",
	} {
		words := strings.Split(arguments, "#")
		err := f.Delete(t.Context(), DeleteOptions{Family: words[0], Matchers: words[1:]})
		expect.Contains(t, fmt.Sprint(err), message)
	}
	err := f.SetLimit(t.Context(), "Requests_total", schema.Limit{HasTTL: true})
	expect.Contains(t, fmt.Sprint(err), `did you mean "requests_total"`)
	f.pages.WantCount(1, "requests_total")
}

func TestAnExclusionOfNothingNeedsForce(t *testing.T) {
	f := newFixture(t)
	v := requests(f.reg, 1, "host")
	v.WithLabelValues("a").Inc()
	v.WithLabelValues("overflows").Inc()
	opts := DeleteOptions{Family: "requests_total", Matchers: []string{"host!="}}

	expect.Contains(t, fmt.Sprint(f.Delete(t.Context(), opts)), "--force")
	f.pages.WantCount(2, "requests_total")

	opts.Force = true
	expect.NoError(t, f.Delete(t.Context(), opts))
	f.pages.WantCount(1, "requests_total")
}

func TestAValueWithTwoReadingsNeedsQuotes(t *testing.T) {
	for _, value := range []string{" a", "=a", "a,", "“a”", "a,host=a"} {
		f := newFixture(t)
		v := requests(f.reg, 0, "host")
		v.WithLabelValues("a").Add(1)
		v.WithLabelValues(value).Add(2)

		err := f.Delete(t.Context(), DeleteOptions{Family: "requests_total", Matchers: []string{"host=" + value}})
		expect.Contains(t, fmt.Sprint(err), "double quotes")

		expect.NoError(t, f.Delete(t.Context(), DeleteOptions{Family: "requests_total", Matchers: []string{"host=" + strconv.Quote(value)}}))
		expect.Equal(t, f.pages.Page().Sum("requests_total"), 1)
	}
}

func TestUnusedNeedsForceWhileNoWorkerIsAttached(t *testing.T) {
	f := newFixture(t)
	requests(f.reg, 0, "host").WithLabelValues("a").Inc()
	expect.NoError(t, f.reg.Close())

	expect.Contains(t, fmt.Sprint(f.DeleteUnused(t.Context(), DeleteOptions{})), "no worker is attached")
	f.pages.WantCount(1, "requests_total")

	expect.NoError(t, f.DeleteUnused(t.Context(), DeleteOptions{Force: true}))
	f.pages.WantCount(0, "requests_total")
}

func TestADryRunOnlyCounts(t *testing.T) {
	f := newFixture(t)
	requests(f.reg, 0, "host").WithLabelValues("a").Inc()
	expect.NoError(t, f.reg.Close())

	expect.NoError(t, f.Delete(t.Context(), DeleteOptions{Family: "requests_total", DryRun: true}))
	expect.NoError(t, f.DeleteUnused(t.Context(), DeleteOptions{DryRun: true}))

	expect.Contains(t, f.output.String(), "would delete 1 series of requests_total")
	expect.Contains(t, f.output.String(), "this needs --force")
	expect.Contains(t, f.output.String(), "would delete the unused counter requests_total with 1 series")
	f.pages.WantCount(1, "requests_total")
}

func TestDeleteIncludesHiddenFamiliesAndFreesTheRoom(t *testing.T) {
	f := newFixture(t)
	hidden := requests(f.reg, 0, "code", "host")
	shown := requests(testseg.Open(t, f.path, metrics.Options{}), 0, "host")
	empty := testseg.Sweep(t, f.path, 0)
	for i := range 100 {
		hidden.WithLabelValues("200", fmt.Sprint("h", i)).Inc()
		shown.WithLabelValues(fmt.Sprint("h", i)).Inc()
	}

	expect.NoError(t, f.Delete(t.Context(), DeleteOptions{Family: "requests_total", Matchers: []string{"host=~h.*"}}))

	expect.Contains(t, f.output.String(), "deleted 200 series")
	f.pages.Want(float64(empty), "shmetrics_segment_used_bytes")
}

func TestDeleteGoesOnBesideAStoppedSweeper(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	v := requests(f.reg, 2, "host")
	v.WithLabelValues("a").Inc()
	v.WithLabelValues("b").Inc()
	sweeper := metrics.Must(shm.OpenSweeper(f.path))
	defer sweeper.Close()
	bytesBefore := testseg.Families(sweeper, "requests_total")[0].Bytes

	err := sweeper.Sweep(t.Context(), func(*shm.Pass) error {
		return f.Delete(t.Context(), DeleteOptions{Family: "requests_total", Matchers: []string{"host=a"}})
	})

	expect.NoError(t, err)
	expect.Contains(t, f.output.String(), "holds the sweep lock")
	expect.Equal(t, testseg.Families(sweeper, "requests_total")[0].Bytes, bytesBefore/2)
	v.WithLabelValues("c").Inc()
	f.pages.Want(1, "requests_total", "host", "c")
}

func TestALiveShareIsKeptUnlessForced(t *testing.T) {
	f := newFixture(t)
	v := metrics.Must(f.reg.NewGaugeVec(metrics.GaugeOpts{Name: "busy", Mode: metrics.LiveSum}, []string{"host"}))
	v.WithLabelValues("working").Inc()
	v.WithLabelValues("resting").Add(0)

	expect.NoError(t, f.Delete(t.Context(), DeleteOptions{Family: "busy"}))
	expect.Contains(t, f.output.String(), "kept 1 series")
	f.pages.WantCount(1, "busy")
	f.pages.Want(1, "busy", "host", "working")

	expect.NoError(t, f.Delete(t.Context(), DeleteOptions{Family: "busy", Force: true}))
	f.pages.WantCount(0, "busy")
}

func TestUnusedFamiliesGoAndALimitOutlivesThem(t *testing.T) {
	f := newFixture(t)
	metrics.Must(f.reg.NewCounter(metrics.CounterOpts{Name: "kept_total"})).Inc()
	empty := testseg.Sweep(t, f.path, 0)
	gone := testseg.Open(t, f.path, metrics.Options{})
	requests(gone, 0, "host").WithLabelValues("a").Inc()
	expect.NoError(t, gone.Close())
	expect.NoError(t, f.SetLimit(t.Context(), "requests_total", schema.Limit{TTL: 48 * time.Hour, HasTTL: true}))

	expect.NoError(t, f.DeleteUnused(t.Context(), DeleteOptions{}))
	expect.NoError(t, f.ClearLimit(t.Context(), "requests_total"))

	expect.Contains(t, f.output.String(), "has the limit: TTL 2d")
	expect.Contains(t, f.output.String(), "cleared the limit")
	f.pages.Want(1, "kept_total")
	expect.Equal(t, testseg.Sweep(t, f.path, 0), empty)
}

func TestResizeWithWorkersOnlyRaises(t *testing.T) {
	f := newFixture(t)

	expect.NoError(t, f.Resize(t.Context(), 2<<20, 0))

	expect.Contains(t, fmt.Sprint(f.Resize(t.Context(), 1<<20, 0)), "cannot shrink")
	expect.Contains(t, fmt.Sprint(f.Resize(t.Context(), 8<<20, 0)), "privileged resize 4MiB")
	expect.Contains(t, fmt.Sprint(f.Resize(t.Context(), 3<<20, 8<<20)), "stop the workers")
	f.pages.Want(2<<20, "shmetrics_segment_size_bytes")
}

func TestResizeWithNoWorkerRebuilds(t *testing.T) {
	f := newFixture(t)
	v := requests(f.reg, 0, "host")
	for i := range 2000 {
		v.WithLabelValues(strconv.Itoa(i)).Inc()
	}
	expect.NoError(t, f.reg.Close())

	expect.Contains(t, fmt.Sprint(f.Resize(t.Context(), 64<<10, 0)), "do not fit")
	expect.NoError(t, f.Resize(t.Context(), 512<<10, 16<<20))

	f.pages.Want(512<<10, "shmetrics_segment_size_bytes")
	f.pages.Want(16<<20, "shmetrics_segment_max_size_bytes")
	expect.Equal(t, f.pages.Page().Sum("requests_total"), 2000)
}

func TestACommandActsOnEachSegmentThatHasTheFamily(t *testing.T) {
	f := newFixture(t)
	second := newFixture(t)
	f.Paths["second"] = second.path
	f.Paths["without"] = newFixture(t).path
	requests(f.reg, 0, "host").WithLabelValues("a").Inc()
	requests(second.reg, 0, "code", "host").WithLabelValues("200", "a").Inc()

	expect.NoError(t, f.Delete(t.Context(), DeleteOptions{Family: "requests_total", Matchers: []string{"host=a"}}))
	expect.NoError(t, f.SetLimit(t.Context(), "requests_total", schema.Limit{HasTTL: true}))

	f.pages.WantCount(0, "requests_total")
	second.pages.WantCount(0, "requests_total")
	expect.Equal(t, strings.Count(f.output.String(), "has the limit"), 2)
}

func TestOnlyLongWorkShowsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var printed strings.Builder
		report := Session{Progress: &printed}.progress("/run/segment", "copying")

		report(1, 4)
		time.Sleep(progressInterval)
		report(2, 4)
		report(3, 4)

		expect.Equal(t, printed.String(), "/run/segment: copying, 50%\n")
	})
}

func TestADeletionOfNothingSaysHowValuesMatch(t *testing.T) {
	f := newFixture(t)
	requests(f.reg, 0, "host").WithLabelValues("bot-1").Inc()

	err := f.Delete(t.Context(), DeleteOptions{Family: "requests_total", Matchers: []string{"host=~bot"}})

	expect.NoError(t, err)
	expect.Contains(t, f.output.String(), "the whole value")
}

func TestALimitWithoutAFamilyIsAMetric(t *testing.T) {
	f := newFixture(t)
	requests(f.reg, 0, "host")
	expect.NoError(t, f.reg.Close())
	expect.NoError(t, f.SetLimit(t.Context(), "requests_total", schema.Limit{MaxSeries: 7, HasMaxSeries: true}))

	expect.NoError(t, f.DeleteUnused(t.Context(), DeleteOptions{Force: true}))
	f.pages.Want(7, "shmetrics_family_limit_series", "family", "requests_total")

	expect.NoError(t, f.ClearLimit(t.Context(), "requests_total"))
	f.pages.WantCount(0, "shmetrics_family_limit_series")
}

func TestALimitIsInAScrapeByName(t *testing.T) {
	f := newFixture(t)
	requests(f.reg, 0, "host")
	expect.NoError(t, f.SetLimit(t.Context(), "requests_total", schema.Limit{MaxSeries: 7, HasMaxSeries: true}))

	page := f.pages.Bytes(exporter.Text, "shmetrics_family_limit_series")

	expect.Contains(t, string(page), `{family="requests_total"} 7`)
}

func TestARunningCommandIsNoWorker(t *testing.T) {
	f := newFixture(t)

	command := metrics.Must(operator.Open(f.path))
	defer command.Close()

	f.pages.Want(1, "shmetrics_workers")
}

func TestResizeBesideOnlyACommandChangesNothing(t *testing.T) {
	f := newFixture(t)
	expect.NoError(t, f.reg.Close())
	command := metrics.Must(operator.Open(f.path))
	defer command.Close()

	err := f.Resize(t.Context(), 512<<10, 0)

	expect.Contains(t, fmt.Sprint(err), "a delete or limit command is running")
}
