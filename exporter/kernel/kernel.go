// Package kernel exports what a server cannot see of itself: how long requests
// wait in the kernel, and what its workers cost. The server needs no change.
//
// [Open] watches TCP ports, and [NewWorkerCollector] watches processes. Both
// give a [prometheus.Collector] that reads at scrape time. They need Linux.
package kernel

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

// The compiled objects are committed, so that go install needs no clang. With
// Debian 12's clang-14, llvm-14 and libbpf-dev, this rebuilds them byte for byte.
//go:generate go run github.com/cilium/ebpf/cmd/bpf2go -cc clang-14 -strip llvm-strip-14 -tags linux -no-global-types -type row socketWait bpf/socketwait.c

var probeUpDesc = prometheus.NewDesc("shmetrics_kernel_probe_up",
	"Whether a kernel measurement that was asked for works.", []string{"probe"}, nil)

// Options say what [Open] watches.
type Options struct {
	// Ports are local TCP ports in the caller's network namespace. Their accept
	// queues are exported, which needs no privileges.
	Ports []uint16
	// SocketWait adds a histogram of the time from bytes reaching a socket on
	// one of the Ports to their being read. It loads an eBPF program, which needs
	// Linux 6.3, CAP_BPF and CAP_PERFMON. Call [DropCapabilities] afterwards.
	// The program takes 512 KiB of kernel memory, 6 KiB for each port, and a
	// small record for each watched connection.
	SocketWait bool
	// Logger is told why a measurement is down. The default is [slog.Default].
	Logger *slog.Logger
}

// A probe is one way of measuring ports. It is not safe for concurrent use.
type probe interface {
	// collect reports whether the measurement works. If not, it sends nothing.
	collect(chan<- prometheus.Metric) (up bool)
	close() error
}

// A PortCollector is a [prometheus.Collector] of the kernel's view of TCP ports.
type PortCollector struct {
	mu     sync.Mutex
	probes map[string]probe // by label; nil for one that could not start
}

// Open starts watching ports; with none, the collector is empty. It fails only
// for wrong options, or on a system other than Linux. A measurement that the
// kernel refuses is logged once and shows as 0 in shmetrics_kernel_probe_up.
func Open(opts Options) (*PortCollector, error) {
	ports := slices.Compact(slices.Sorted(slices.Values(opts.Ports)))
	switch {
	case len(ports) == 0 && opts.SocketWait:
		return nil, errors.New("measuring socket wait needs at least one port to watch")
	case len(ports) == 0:
		return &PortCollector{}, nil
	case ports[0] == 0:
		return nil, errors.New("cannot watch port 0: ports run from 1 to 65535")
	}
	probes, err := startProbes(ports, opts.SocketWait, cmp.Or(opts.Logger, slog.Default()))
	if err != nil {
		return nil, err
	}
	return &PortCollector{probes: probes}, nil
}

// Describe implements [prometheus.Collector]. It sends nothing, which makes the
// collector an unchecked one: its metrics depend on what the kernel allows.
func (*PortCollector) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (c *PortCollector) Collect(ch chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, p := range c.probes {
		up := 0.0
		if p != nil && p.collect(ch) {
			up = 1
		}
		ch <- prometheus.MustNewConstMetric(probeUpDesc, prometheus.GaugeValue, up, name)
	}
}

// Close unloads the eBPF program and leaves the collector empty. The kernel
// unloads it too when the process ends, in whatever way.
func (c *PortCollector) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	for _, p := range c.probes {
		if p != nil {
			err = errors.Join(err, p.close())
		}
	}
	c.probes = nil
	return err
}

func portLabel(port uint16) string { return strconv.Itoa(int(port)) }
