package main

import (
	"log/slog"
	"os"
	"path/filepath"
	"unsafe"

	vm "github.com/VictoriaMetrics/metrics"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/bench/workload"
	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/metrics"
)

const (
	clientGolang  = "client_golang"
	victoria      = "VictoriaMetrics"
	counterName   = "http_requests_total"
	histogramName = "http_request_duration_seconds"
	help          = "Requests served."
)

var quiet = slog.New(slog.DiscardHandler)

// segmentPath returns a place on tmpfs, where users keep theirs.
func segmentPath(s *scope) string {
	dir := must(os.MkdirTemp("/dev/shm", "shmetrics-bench"))
	s.onExit(func() { check(os.RemoveAll(dir)) })
	return filepath.Join(dir, "segment")
}

func newRegistry(s *scope, opts metrics.Options) *metrics.Registry {
	opts.Logger = quiet
	reg := must(metrics.Open(segmentPath(s), opts))
	s.onExit(func() { check(reg.Close()) })
	return reg
}

func newExporter(s *scope, reg *metrics.Registry) *exporter.Exporter {
	exp := must(exporter.Open(reg.Path(), exporter.Options{Logger: quiet}))
	s.onExit(func() { check(exp.Close()) })
	return exp
}

func ourCounters(reg *metrics.Registry) *metrics.CounterVec {
	return must(reg.NewCounterVec(metrics.CounterOpts{Name: counterName, Help: help}, workload.Labels))
}

func ourHistograms(reg *metrics.Registry) *metrics.HistogramVec {
	return must(reg.NewHistogramVec(metrics.HistogramOpts{Name: histogramName, Help: help, Buckets: workload.Buckets}, workload.Labels))
}

func clientCounters() *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: counterName, Help: help}, workload.Labels)
}

func clientHistograms() *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: histogramName, Help: help, Buckets: workload.Buckets}, workload.Labels)
}

func clientRegistry(c prometheus.Collector) *prometheus.Registry {
	reg := prometheus.NewRegistry()
	reg.MustRegister(c)
	return reg
}

func victoriaName(name string, l workload.Set) string {
	return name + `{host="` + l.Host + `",route="` + l.Route + `",status="` + l.Status + `"}`
}

// victoriaUnsafeLookup saves the allocation of the name. A server cannot do
// this, since a series that it created would keep the reused buffer as its name.
func victoriaUnsafeLookup(set *vm.Set, buf []byte, l workload.Set) *vm.Counter {
	buf = append(buf[:0], counterName+`{host="`...)
	buf = append(buf, l.Host...)
	buf = append(buf, `",route="`...)
	buf = append(buf, l.Route...)
	buf = append(buf, `",status="`...)
	buf = append(buf, l.Status...)
	buf = append(buf, `"}`...)
	return set.GetOrCreateCounter(unsafe.String(&buf[0], len(buf)))
}
