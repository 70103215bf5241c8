// Scripted is a worker that takes commands on standard input, one a line. It is
// built against every version, so it may use only the oldest release's API.
//
//	scripted SEGMENT
//
//	register NAME KIND LABELS [TTL]
//	add NAME VALUES NUMBER [TIMES]    also set and observe
//	delete NAME VALUES
//	delete-matching NAME LABEL VALUE
//	reset NAME
//
// LABELS and VALUES are lists with commas, and "-" is the empty list. KIND is
// counter, histogram (with the bounds 1 and 10), native, summary, gauge (with no
// mode given), or a gauge's mode: shared, livesum, livemax, livemin or perworker.
//
// It prints "done 0" once it has opened the segment, and "done N" after its Nth
// command. A bad command ends it.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/shmetrics/shmetrics/metrics"
)

// A vector is what all kinds of metric have in common.
type vector interface {
	DeleteLabelValues(values ...string) bool
	DeletePartialMatch(labels metrics.Labels) int
	Reset()
}

var gaugeModes = map[string]metrics.GaugeMode{
	"shared":    metrics.Shared,
	"livesum":   metrics.LiveSum,
	"livemax":   metrics.LiveMax,
	"livemin":   metrics.LiveMin,
	"perworker": metrics.PerWorker,
}

type worker struct {
	registry *metrics.Registry
	vectors  map[string]vector
}

func main() {
	registry := metrics.Must(metrics.Open(os.Args[1], metrics.Options{Size: 4 << 20}))
	w := worker{registry: registry, vectors: map[string]vector{}}
	fmt.Println("done 0")
	lines := bufio.NewScanner(os.Stdin)
	for n := 1; lines.Scan(); n++ {
		words := strings.Fields(lines.Text())
		w.run(words[0], words[1], words[2:])
		fmt.Println("done", n)
	}
}

func (w worker) run(verb, name string, args []string) {
	switch verb {
	case "register":
		ttl := metrics.Must(time.ParseDuration(optional(args, 2, "0")))
		w.vectors[name] = w.register(name, args[0], list(args[1]), ttl)
	case "add", "set", "observe":
		update := updater(w.vectors[name], verb, list(args[0]))
		number := metrics.Must(strconv.ParseFloat(args[1], 64))
		times := metrics.Must(strconv.Atoi(optional(args, 2, "1")))
		for range times {
			update(number)
		}
	case "delete":
		w.vectors[name].DeleteLabelValues(list(args[0])...)
	case "delete-matching":
		w.vectors[name].DeletePartialMatch(metrics.Labels{args[0]: args[1]})
	case "reset":
		w.vectors[name].Reset()
	default:
		log.Fatalf("unknown command %q", verb)
	}
}

func (w worker) register(name, kind string, labels []string, ttl time.Duration) vector {
	switch kind {
	case "counter":
		return metrics.Must(w.registry.NewCounterVec(metrics.CounterOpts{Name: name, TTL: ttl}, labels))
	case "histogram":
		return metrics.Must(w.registry.NewHistogramVec(metrics.HistogramOpts{Name: name, TTL: ttl, Buckets: []float64{1, 10}}, labels))
	case "native":
		return metrics.Must(w.registry.NewHistogramVec(metrics.HistogramOpts{Name: name, TTL: ttl, NativeHistogramBucketFactor: 2}, labels))
	case "gauge":
		return metrics.Must(w.registry.NewGaugeVec(metrics.GaugeOpts{Name: name, TTL: ttl}, labels))
	case "summary":
		return metrics.Must(w.registry.NewSummaryVec(metrics.SummaryOpts{Name: name, TTL: ttl}, labels))
	}
	mode, known := gaugeModes[kind]
	if !known {
		log.Fatalf("unknown kind %q", kind)
	}
	return metrics.Must(w.registry.NewGaugeVec(metrics.GaugeOpts{Name: name, TTL: ttl, Mode: mode}, labels))
}

// updater returns the method of one series that a verb stands for.
func updater(v vector, verb string, values []string) func(float64) {
	switch v := v.(type) {
	case *metrics.CounterVec:
		return v.WithLabelValues(values...).Add
	case *metrics.HistogramVec:
		return v.WithLabelValues(values...).Observe
	case *metrics.SummaryVec:
		return v.WithLabelValues(values...).Observe
	case *metrics.GaugeVec:
		if verb == "set" {
			return v.WithLabelValues(values...).Set
		}
		return v.WithLabelValues(values...).Add
	}
	log.Fatalf("%s of a metric that is not registered", verb)
	return nil
}

func list(text string) []string {
	if text == "-" {
		return nil
	}
	return strings.Split(text, ",")
}

func optional(args []string, index int, byDefault string) string {
	if index < len(args) {
		return args[index]
	}
	return byDefault
}
