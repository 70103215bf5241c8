// Package kernel_test measures what the socket-wait probe costs a server. It
// needs wrk, and CAP_BPF with CAP_PERFMON. An iteration takes four seconds.
package kernel_test

import (
	"fmt"
	"net/netip"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/exporter/kernel"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// BenchmarkSocketWaitOverhead reports throughput as a ratio to the same round's
// run without the probe: the median, and the quartiles as its spread. The
// control is a second run without the probe, and so shows the noise.
func BenchmarkSocketWaitOverhead(b *testing.B) {
	proctest.RequireSocketProbe(b)
	wrk := proctest.Require(b, "wrk")
	server := proctest.StartWorker(b, proctest.Build(b, "cmd/worker"), "--workers", "1")
	load := func() float64 { return requestsPerSecond(b, wrk, server.URL) }
	served := netip.MustParseAddrPort(server.Addr).Port()
	runs := []struct {
		name    string
		measure func() float64
	}{
		{"off", load},
		{"watched", func() float64 { return withProbe(b, served, true, load) }},
		{"control", load},
		{"unwatched", func() float64 { return withProbe(b, 1, false, load) }},
	}

	load() // warm up
	ratios := make([][]float64, len(runs))
	for round := 0; b.Loop(); round++ {
		rates := make([]float64, len(runs))
		for i := range runs {
			turn := (i + round) % len(runs) // so that drift favours none
			rates[turn] = runs[turn].measure()
		}
		for i, rate := range rates {
			ratios[i] = append(ratios[i], rate/rates[0])
		}
	}

	b.ReportMetric(0, "ns/op")
	for i := 1; i < len(runs); i++ {
		slices.Sort(ratios[i])
		for quartile, suffix := range []string{"-q1", "", "-q3"} {
			b.ReportMetric(ratios[i][len(ratios[i])*(quartile+1)/4], fmt.Sprintf("%s/off%s", runs[i].name, suffix))
		}
	}
}

// withProbe runs load with the probe attached, and checks that it saw the load
// or did not, as expected.
func withProbe(b *testing.B, port uint16, wantSamples bool, load func() float64) float64 {
	c, err := kernel.Open(kernel.Options{Ports: []uint16{port}, SocketWait: true})
	if err != nil {
		b.Fatal(err)
	}
	defer c.Close()
	rate := load()
	if n := samples(b, c); (n > 0) != wantSamples {
		b.Fatalf("port %d has %d samples", port, n)
	}
	return rate
}

func samples(b *testing.B, c prometheus.Collector) uint64 {
	registry := prometheus.NewRegistry()
	registry.MustRegister(c)
	families, err := registry.Gather()
	if err != nil {
		b.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == "shmetrics_socket_wait_seconds" {
			return family.Metric[0].Histogram.GetSampleCount()
		}
	}
	b.Fatal("the probe is down")
	return 0
}

var wrkRate = regexp.MustCompile(`Requests/sec:\s+(\S+)`)

func requestsPerSecond(b *testing.B, wrk, url string) float64 {
	out, err := exec.Command(wrk, "--threads=1", "--connections=32", "--duration=1s", url).CombinedOutput()
	if err != nil {
		b.Fatalf("wrk: %v\n%s", err, out)
	}
	match := wrkRate.FindSubmatch(out)
	if match == nil {
		b.Fatalf("wrk printed no rate:\n%s", out)
	}
	rate, err := strconv.ParseFloat(string(match[1]), 64)
	if err != nil {
		b.Fatal(err)
	}
	return rate
}
