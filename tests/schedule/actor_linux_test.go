//go:build failpoints

package schedule

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// An actor is a process that reads one line at a time:
//
//	PAUSE SECONDS COMMAND ARGUMENT...
//
// It runs the command and prints "done". But at the PAUSE-th failpoint it prints
// "paused" and the failpoint's name, and waits for a line whose command is "resume".
// SECONDS is how far the sweeper's clock is ahead. The commands are in actorState.run.
const segmentVariable = "SHMETRICS_TEST_SEGMENT"

func TestMain(m *testing.M) {
	if path := os.Getenv(segmentVariable); path != "" {
		runActor(path)
	}
	os.Exit(m.Run())
}

const (
	segmentSize = 128 << 10
	ttl         = time.Hour
)

// A family is one metric, as an actor writes it.
type family struct {
	add    func(key string, step float64)
	set    func(key string, value float64) // of a gauge
	delete func(key string) bool
	reset  func()
}

type actorState struct {
	path     string
	input    *bufio.Scanner
	pauseIn  int
	ahead    time.Duration
	store    *writer.Worker
	families map[string]family
	swept    *shm.Segment
	sweeper  *sweep.Sweeper

	program        string
	clearOnRestart metrics.Clear
}

func runActor(path string) {
	a := &actorState{path: path, input: bufio.NewScanner(os.Stdin), families: map[string]family{}}
	failpoint.Each(func(name string) {
		a.pauseIn--
		if a.pauseIn == 0 {
			fmt.Println("paused", name)
			a.readCommand()
		}
	})
	for {
		a.run(a.readCommand())
		fmt.Println("done")
	}
}

func (a *actorState) readCommand() []string {
	if !a.input.Scan() {
		os.Exit(0)
	}
	words := strings.Fields(a.input.Text())
	a.pauseIn = metrics.Must(strconv.Atoi(words[0]))
	a.ahead = time.Duration(metrics.Must(strconv.Atoi(words[1]))) * time.Second
	return words[2:]
}

func (a *actorState) run(words []string) {
	switch words[0] {
	case "register":
		a.program = words[3]
		a.clearOnRestart = metrics.Clear(metrics.Must(strconv.Atoi(words[4])))
		a.register(words[1] == "1", words[2] == "1")
	case "add":
		a.families[words[1]].add(words[2], metrics.Must(strconv.ParseFloat(words[3], 64)))
	case "set":
		a.families[words[1]].set(words[2], metrics.Must(strconv.ParseFloat(words[3], 64)))
	case "delete":
		a.families[words[1]].delete(words[2])
	case "reset":
		a.families[words[1]].reset()
	case "keepup":
		a.store.KeepUp()
	case "sweep":
		a.sweep()
	case "purge", "prune", "unused", "limit", "resize":
		a.operate(words)
	default:
		panic(words)
	}
}

type vector interface {
	testseg.Vector
	DeleteLabelValues(...string) bool
}

// declare offers a vector under its name. values turns a key into label values.
func (a *actorState) declare(v vector, values func(key string) []string, add func(values []string, step float64)) {
	a.families[testseg.FamilyOf(v).Name] = family{
		add:    func(key string, step float64) { add(values(key), step) },
		delete: func(key string) bool { return v.DeleteLabelValues(values(key)...) },
		reset:  v.Reset,
	}
}

// register opens the segment and declares every family. Each has the label k.
func (a *actorState) register(newDefinition, swapLabels bool) {
	writer.Background = false // the driver says when to keep up and to sweep
	reg := metrics.Must(metrics.Open(a.path, metrics.Options{Size: segmentSize, Logger: testseg.Quiet, Program: a.program, ClearOnRestart: a.clearOnRestart}))
	one := []string{"k"}
	oneValue := func(key string) []string { return []string{key} }
	two := []string{"k", "other"}
	twoValues := func(key string) []string { return []string{key, "x"} }
	if swapLabels {
		two = []string{"other", "k"}
		twoValues = func(key string) []string { return []string{"x", key} }
	}
	counter := func(opts metrics.CounterOpts, labels []string, values func(string) []string) {
		v := metrics.Must(reg.NewCounterVec(opts, labels))
		a.declare(v, values, func(values []string, step float64) { v.WithLabelValues(values...).Add(step) })
		a.store = testseg.FamilyOf(v).Worker()
	}
	gauge := func(opts metrics.GaugeOpts) {
		v := metrics.Must(reg.NewGaugeVec(opts, two))
		a.declare(v, twoValues, func(values []string, step float64) { v.WithLabelValues(values...).Add(step) })
		f := a.families[opts.Name]
		f.set = func(key string, value float64) { v.WithLabelValues(twoValues(key)...).Set(value) }
		a.families[opts.Name] = f
	}
	counter(metrics.CounterOpts{Name: plain}, two, twoValues)
	counter(metrics.CounterOpts{Name: expiring, TTL: ttl}, one, oneValue)
	if newDefinition {
		s := metrics.Must(reg.NewSummaryVec(metrics.SummaryOpts{Name: redefined}, two))
		a.declare(s, twoValues, func(values []string, v float64) { s.WithLabelValues(values...).Observe(v) })
	} else {
		counter(metrics.CounterOpts{Name: redefined}, one, oneValue)
	}
	gauge(metrics.GaugeOpts{Name: shared, Mode: metrics.Shared})
	gauge(metrics.GaugeOpts{Name: followed})
	gauge(metrics.GaugeOpts{Name: live, Mode: metrics.LiveSum, TTL: ttl})
	gauge(metrics.GaugeOpts{Name: paired, Mode: metrics.LiveSum, TTL: ttl, MaxSeries: 2})
	gauge(metrics.GaugeOpts{Name: pairedDefault, MaxSeries: 2})
	gauge(metrics.GaugeOpts{Name: pairedShared, Mode: metrics.Shared, MaxSeries: 2})
	h := metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{Name: histogram, Buckets: []float64{1}}, one))
	a.declare(h, oneValue, func(values []string, v float64) { h.WithLabelValues(values...).Observe(v) })
	// Having written them, this worker carries the shared gauges to a new file.
	for _, key := range keys {
		a.families[shared].add(key, 0)
	}
}

func (a *actorState) sweep() {
	if a.swept == nil || a.swept.Replaced() {
		a.swept = metrics.Must(shm.OpenSweeper(a.path))
		a.sweeper = sweep.New(a.swept)
		a.sweeper.Now = func() time.Time { return time.Now().Add(a.ahead) }
	}
	if _, err := a.sweeper.Run(context.Background()); err != nil && !errors.Is(err, shm.ErrBusy) {
		panic(err)
	}
}
