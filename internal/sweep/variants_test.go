package sweep_test

import (
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

// A mailSegment is one on which programs count mails_total with various labels.
type mailSegment struct {
	*testseg.Exporter
	t    *testing.T
	path string
	now  time.Duration // ahead of the real clock
}

func newMailSegment(t *testing.T) *mailSegment {
	testseg.StopBackground(t) // a worker's own sweep would go by the real clock
	path := testseg.Path(t)
	return &mailSegment{Exporter: testseg.Export(t, path), t: t, path: path}
}

func (s *mailSegment) start(program string, ttl time.Duration, labels ...string) (*metrics.Registry, *metrics.CounterVec) {
	reg := testseg.Open(s.t, s.path, metrics.Options{Size: 1 << 20, Program: program})
	return reg, metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "mails_total", TTL: ttl}, labels))
}

// pass sweeps at the start and at the end of some time.
func (s *mailSegment) pass(d time.Duration) {
	testseg.Sweep(s.t, s.path, s.now)
	s.now += d
	testseg.Sweep(s.t, s.path, s.now)
}

func TestAReloadThatChangesLabelsRemovesTheOldSeries(t *testing.T) {
	s := newMailSegment(t)
	old, narrow := s.start("server", 0, "kind")
	narrow.WithLabelValues("in").Inc()
	_, wide := s.start("server", 0, "kind", "relay")
	wide.WithLabelValues("in", "mx").Inc()

	s.pass(2 * sweep.Grace)
	s.WantCount(2, "mails_total") // the old worker is still draining

	expect.NoError(t, old.Close())
	s.pass(sweep.Grace / 2)
	s.WantCount(2, "mails_total") // its last counts are yet to be scraped

	s.pass(sweep.Grace)
	s.WantCount(1, "mails_total")
	s.Want(1, "mails_total", "kind", "in", "relay", "mx")
}

func TestAFailedReloadsLabelsGo(t *testing.T) {
	s := newMailSegment(t)
	_, narrow := s.start("server", 0, "kind")
	narrow.WithLabelValues("in").Inc()
	failed, wide := s.start("server", 0, "kind", "relay")
	wide.WithLabelValues("in", "mx").Inc()
	expect.NoError(t, failed.Close())

	s.pass(2 * sweep.Grace)

	s.WantCount(1, "mails_total")
	s.Want(1, "mails_total", "kind", "in")
}

func TestAJobBetweenRunsKeepsItsSeriesBesideAServersOtherLabels(t *testing.T) {
	s := newMailSegment(t)
	job, narrow := s.start("job", 0, "kind")
	narrow.WithLabelValues("digest").Add(7)
	expect.NoError(t, job.Close())
	s.start("server", 0, "kind", "relay")

	s.pass(30 * 24 * time.Hour)

	s.Want(7, "mails_total", "kind", "digest")
}

func TestAJobThatChangesItsLabelsKeepsOnlyTheLaterOnes(t *testing.T) {
	s := newMailSegment(t)
	for _, label := range []string{"kind", "relay"} {
		job, mails := s.start("job", 0, label)
		mails.WithLabelValues("x").Inc()
		expect.NoError(t, job.Close())
	}

	s.pass(2 * sweep.Grace)

	s.WantCount(1, "mails_total")
	s.Want(1, "mails_total", "relay", "x")
}

func TestLabelsThatVaryOutliveARestartThatMeetsOnlySome(t *testing.T) {
	s := newMailSegment(t)
	earlier, _ := s.start("server", 0, "kind")
	declaration := writer.Declaration{Name: "mails_total", Type: schema.Counter, Labels: []string{"error"}, LabelsVary: true}
	rare := metrics.Must((*writer.Worker)(earlier).Declare(declaration))
	rare.Series(schema.AppendValues(rare.Key(nil), "timeout")).Inc()
	expect.NoError(t, earlier.Close())
	s.start("server", 0, "kind")

	s.pass(2 * sweep.Grace)

	s.Want(1, "mails_total", "error", "timeout")
}

func TestAGaugesOldLabelsGoSoonAfterTheirWorker(t *testing.T) {
	s := newMailSegment(t)
	var workers []*metrics.Registry
	for _, label := range []string{"old", "new"} {
		reg := testseg.Open(t, s.path, metrics.Options{Size: 1 << 20})
		metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "queue"}, []string{label})).WithLabelValues("x").Set(5)
		workers = append(workers, reg)
	}
	expect.NoError(t, workers[0].Close())

	s.pass(sweep.Grace / 10)

	s.WantCount(1, "queue")
	s.Want(5, "queue", "new", "x")
}

func TestATotalDoesNotFallWhenItsOldLabelsGo(t *testing.T) {
	s := newMailSegment(t)
	old, narrow := s.start("server", 0, "kind")
	narrow.WithLabelValues("in").Add(100)
	narrow.WithLabelValues("out").Add(100)
	_, wide := s.start("server", 0, "relay", "kind")
	wide.WithLabelValues("", "in").Inc()
	expect.NoError(t, old.Close())

	s.pass(2 * sweep.Grace)
	s.WantCount(1, "mails_total")
	s.Want(101, "mails_total", "kind", "in")

	wide.Reset()
	s.pass(0)
	s.WantCount(0, "mails_total")
}

func TestTwinsExpireTogether(t *testing.T) {
	s := newMailSegment(t)
	_, narrow := s.start("a", time.Hour, "kind")
	_, wide := s.start("b", time.Hour, "kind", "relay")
	narrow.WithLabelValues("in").Add(100)
	for range 3 {
		wide.WithLabelValues("in", "").Inc()
		s.pass(45 * time.Minute)
	}
	s.Want(103, "mails_total", "kind", "in")

	s.pass(45 * time.Minute)

	s.WantCount(0, "mails_total")
}
