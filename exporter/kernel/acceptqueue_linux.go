package kernel

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	listenersDesc = portDesc("shmetrics_accept_queue_listeners", "Sockets listening on the port.")
	depthDesc     = portDesc("shmetrics_accept_queue_depth", "Connections waiting to be accepted, over all listeners of the port.")
	limitDesc     = portDesc("shmetrics_accept_queue_limit", "Backlogs of all listeners of the port, added up.")
	dropsDesc     = portDesc("shmetrics_accept_queue_drops_total", "Packets dropped by listeners of the port, mostly handshakes that met a full queue.")
)

func portDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"port"}, nil)
}

// acceptQueues is the probe that reads listeners from sock_diag.
type acceptQueues struct {
	list    func() ([]listener, error)
	drops   map[uint16]*monotonicSum // by watched port
	log     *slog.Logger
	failing bool // the last listing failed; an outage is logged once, at its start
}

func newAcceptQueues(ports []uint16, log *slog.Logger) *acceptQueues {
	a := &acceptQueues{list: listListeners, drops: make(map[uint16]*monotonicSum), log: log}
	for _, port := range ports {
		a.drops[port] = new(monotonicSum)
	}
	return a
}

func (a *acceptQueues) collect(ch chan<- prometheus.Metric) bool {
	listeners, err := a.list()
	if err != nil && !a.failing {
		a.log.Warn("Accept queues are not measured: that needs AF_NETLINK sockets and the kernel's tcp_diag module", "err", err)
	}
	a.failing = err != nil
	if a.failing {
		return false
	}
	for port := range a.drops {
		a.collectPort(ch, port, listeners)
	}
	return true
}

func (a *acceptQueues) collectPort(ch chan<- prometheus.Metric, port uint16, listeners []listener) {
	var depth, limit float64
	drops := make(map[uint64]uint64)
	for _, l := range listeners {
		// A dump that races with a new listener may list an old one twice.
		_, seen := drops[l.cookie]
		if l.port == port && !seen {
			depth += float64(l.depth)
			limit += float64(l.limit)
			drops[l.cookie] = uint64(l.drops)
		}
	}
	label := portLabel(port)
	totalDrops := a.drops[port].update(drops)
	ch <- prometheus.MustNewConstMetric(listenersDesc, prometheus.GaugeValue, float64(len(drops)), label)
	ch <- prometheus.MustNewConstMetric(depthDesc, prometheus.GaugeValue, depth, label)
	ch <- prometheus.MustNewConstMetric(limitDesc, prometheus.GaugeValue, limit, label)
	ch <- prometheus.MustNewConstMetric(dropsDesc, prometheus.CounterValue, float64(totalDrops), label)
}

func (*acceptQueues) close() error { return nil }
