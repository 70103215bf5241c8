package promauto

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	dto "github.com/prometheus/client_model/go"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/gatherer"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
)

func quantilesOf(m *dto.Metric) (texts []string) {
	for _, q := range m.Summary.GetQuantile() {
		texts = append(texts, fmt.Sprint(q.GetQuantile(), "=", q.GetValue()))
	}
	return texts
}

func TestTwoWorkersHaveTheQuantilesThatOneProcessWould(t *testing.T) {
	opts := prometheus.SummaryOpts{Name: "a", Objectives: map[float64]float64{0.5: 0.05, 0.9: 0.01, 0.99: 0.001}, MaxAge: time.Hour, AgeBuckets: 3}
	first, exp := setup(t)
	beforeAttach := first.NewSummary(opts)
	first.attach(nil)
	afterAttach := newWorker(t, first.reg.Path()).attach(nil).NewSummaryVec(opts, nil).WithLabelValues()
	single := prometheus.NewSummary(opts)
	for value := 1.0; value <= 15; value++ {
		beforeAttach.Observe(value)
		afterAttach.Observe(value + 15)
		single.Observe(value)
		single.Observe(value + 15)
	}
	var want, written dto.Metric
	expect.NoError(t, single.Write(&want))
	expect.NoError(t, beforeAttach.Write(&written))
	gathered := metrics.Must(gatherer.New(exp.Exporter).Gather())[0].Metric[0]
	expect.DeepEqual(t, quantilesOf(&want), []string{"0.5=15", "0.9=27", "0.99=30"})
	expect.DeepEqual(t, quantilesOf(&written), quantilesOf(&want))
	expect.DeepEqual(t, quantilesOf(gathered), quantilesOf(&want))
	stored := testseg.Families((*writer.Worker)(first.reg).Segment(), "a")[0].StoredQuantiles.InForce
	expect.Equal(t, stored.MaxAge(), time.Hour)
	expect.Equal(t, stored.Steps, 3)
}

func TestSummariesThatDifferInConstantLabelsKeepEachOthersRanks(t *testing.T) {
	w, exp := setup(t)
	w.attach(nil)
	for i, objectives := range []map[float64]float64{{0.5: 0.05}, {0.9: 0.01}, nil} {
		w.NewSummary(prometheus.SummaryOpts{Name: "s", ConstLabels: prometheus.Labels{"k": fmt.Sprint(i)}, Objectives: objectives}).Observe(2)
	}
	exp.Want(2, "s", "k", "0", "quantile", "0.5")
	exp.Want(2, "s", "k", "1", "quantile", "0.9")
}

func TestASummaryWithBadRanksCanStillBeGathered(t *testing.T) {
	w, _ := setup(t)
	opts := prometheus.SummaryOpts{Name: "single", Objectives: map[float64]float64{0.5: 0.05, 99: 0.01, -1: 0.01, math.NaN(): 0.01}}
	w.NewSummary(opts).Observe(2)
	opts.Name = "vector"
	w.NewSummaryVec(opts, nil).WithLabelValues().Observe(2)
	_, err := w.process.attach(w.reg, Options{})
	wantErrorWith(t, err, "must be from 0 to 1")

	err = testutil.GatherAndCompare(w.local, strings.NewReader(`# TYPE single summary
single{quantile="0.5"} 2
single_sum 2
single_count 1
# TYPE vector summary
vector{quantile="0.5"} 2
vector_sum 2
vector_count 1
`))
	testseg.NoError(t, err)
}
