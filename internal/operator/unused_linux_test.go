package operator_test

import (
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/operator"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// besideAnUnmarkedWorker returns an operator on a segment whose family nobody has marked.
func besideAnUnmarkedWorker(t *testing.T) (*operator.Operator, *testseg.Exporter) {
	reg, exp := testseg.New(t)
	metrics.Must(reg.NewCounter(metrics.CounterOpts{Name: "jobs_total"})).Inc()
	expect.NoError(t, reg.Close())
	unmarked := metrics.Must(shm.Open(reg.Path(), shm.Options{}))
	t.Cleanup(func() { _ = unmarked.Close() })
	unmarked.SetFlags(0)
	op := metrics.Must(operator.Open(reg.Path()))
	t.Cleanup(func() { _ = op.Close() })
	return op, exp
}

func TestDeleteUnusedRefusesBesideAnUnmarkedWorker(t *testing.T) {
	op, exp := besideAnUnmarkedWorker(t)

	_, err := op.DeleteUnused(t.Context())

	expect.ErrorIs(t, err, operator.ErrUnmarkedWorker)
	exp.Want(1, "jobs_total")
}

func TestNothingIsRetiredBesideAnUnmarkedWorker(t *testing.T) {
	op, exp := besideAnUnmarkedWorker(t)
	sweeper := sweep.New(op.Segment)
	sweeper.RetireAfter = time.Minute

	for hours := range time.Duration(4) {
		sweeper.Now = func() time.Time { return time.Now().Add(hours * time.Hour) }
		metrics.Must(sweeper.Run(t.Context()))
	}

	exp.Want(1, "jobs_total")
}
