package main

import (
	"errors"
	"log/slog"
	"slices"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/cmd/internal/flagvalue"
	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/exporter/kernel"
)

type kernelFlags struct {
	ports      [][]uint16
	socketWait bool
}

func addKernelFlags(cmd *kingpin.CmdClause) *kernelFlags {
	f := &kernelFlags{}
	flagvalue.Ports.ListVar(cmd.Flag("kernel.port", "Local TCP port whose accept queue to export. Repeatable.").PlaceHolder("PORT"), &f.ports)
	cmd.Flag("kernel.socket-wait", "Measure by eBPF how long bytes on those ports wait to be read. Needs CAP_BPF and CAP_PERFMON, and drops them.").BoolVar(&f.socketWait)
	return f
}

// start adds the ports' and the workers' metrics to the page. Call it before any change of user.
func (f *kernelFlags) start(exp *exporter.Exporter, logger *slog.Logger) (*kernel.PortCollector, error) {
	if f.socketWait && len(f.ports) == 0 {
		return nil, errors.New("--kernel.socket-wait needs a --kernel.port")
	}
	ports, err := kernel.Open(kernel.Options{Ports: slices.Concat(f.ports...), SocketWait: f.socketWait, Logger: logger})
	if err != nil {
		return nil, err
	}
	if f.socketWait {
		if err := kernel.DropCapabilities(); err != nil {
			return nil, err
		}
	}
	workers := kernel.NewWorkerCollector(func() (visible []kernel.Process) {
		for _, w := range exp.Workers() {
			if w.PID != 0 { // zero means another PID namespace
				visible = append(visible, kernel.Process(w))
			}
		}
		return visible
	})
	return ports, errors.Join(addCollectors(exp, "ports", ports), addCollectors(exp, "workers", workers))
}

func addCollectors(exp *exporter.Exporter, name string, collectors ...prometheus.Collector) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors...)
	return exp.AddGatherer(name, registry)
}
