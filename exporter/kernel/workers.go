package kernel

import (
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/procfs"
)

// ticksPerSecond is USER_HZ, the unit of CPU time in /proc wherever Go runs.
const ticksPerSecond = 100

// A Process is a live worker.
type Process struct {
	// Segment is the value of the label shmetrics_segment; empty means no label.
	Segment string
	// Slot is the value of the label worker.
	Slot int
	// PID is the worker's id in the caller's PID namespace.
	PID int
}

// NewWorkerCollector returns a collector of the CPU time, resident memory, open
// descriptors and run-queue delay of the processes that list returns at each
// scrape. What /proc does not show is left out. Do not list an exporter.Worker
// whose PID is 0, since that worker is in another PID namespace.
func NewWorkerCollector(list func() []Process) prometheus.Collector {
	return &workerCollector{list: list}
}

type workerCollector struct {
	list func() []Process

	mu    sync.Mutex
	slots map[slotID]*slot
}

type slotID struct {
	segment string
	number  int
}

// A slot holds the counters of one worker number. They do not reset when
// another process takes the number between two scrapes, because a scraper
// cannot always tell a reset from growth.
type slot struct {
	cpuDesc, memoryDesc, fdsDesc, delayDesc *prometheus.Desc

	cpuTicks, delayNanos monotonicSum
}

func newSlot(id slotID) *slot {
	labels := prometheus.Labels{"worker": strconv.Itoa(id.number)}
	if id.segment != "" {
		labels["shmetrics_segment"] = id.segment
	}
	desc := func(name, help string) *prometheus.Desc { return prometheus.NewDesc(name, help, nil, labels) }
	return &slot{
		cpuDesc:    desc("shmetrics_worker_cpu_seconds_total", "User and system CPU time of the worker."),
		memoryDesc: desc("shmetrics_worker_resident_memory_bytes", "Resident memory of the worker, shared pages included."),
		fdsDesc:    desc("shmetrics_worker_open_fds", "Open file descriptors of the worker."),
		delayDesc:  desc("shmetrics_worker_run_queue_delay_seconds_total", "Time that the worker's threads were ready to run and waited for a CPU."),
	}
}

// Describe sends nothing, since the labels depend on the workers.
func (*workerCollector) Describe(chan<- *prometheus.Desc) {}

func (c *workerCollector) Collect(ch chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	live := make(map[slotID]*slot)
	for _, p := range c.list() {
		id := slotID{strings.ToValidUTF8(p.Segment, "\uFFFD"), p.Slot}
		if live[id] != nil {
			continue // a duplicate series would spoil the page
		}
		s := c.slots[id]
		if s == nil {
			s = newSlot(id)
		}
		live[id] = s
		s.collect(ch, p.PID)
	}
	c.slots = live
}

func (s *slot) collect(ch chan<- prometheus.Metric, pid int) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return
	}
	if stat, err := proc.Stat(); err == nil {
		ticks := s.cpuTicks.update(map[uint64]uint64{uint64(pid): uint64(stat.UTime) + uint64(stat.STime)})
		ch <- prometheus.MustNewConstMetric(s.cpuDesc, prometheus.CounterValue, float64(ticks)/ticksPerSecond)
		ch <- prometheus.MustNewConstMetric(s.memoryDesc, prometheus.GaugeValue, float64(stat.ResidentMemory()))
	}
	if fds, err := proc.FileDescriptorsLen(); err == nil {
		ch <- prometheus.MustNewConstMetric(s.fdsDesc, prometheus.GaugeValue, float64(fds))
	}
	if delays := threadDelays(pid); len(delays) > 0 {
		ch <- prometheus.MustNewConstMetric(s.delayDesc, prometheus.CounterValue, float64(s.delayNanos.update(delays))/1e9)
	}
}

// threadDelays gives nanoseconds by thread id. The kernel keeps no total for a
// process: /proc/PID/schedstat is the first thread's alone.
func threadDelays(pid int) map[uint64]uint64 {
	threads, err := procfs.AllThreads(pid)
	if err != nil {
		return nil
	}
	delays := make(map[uint64]uint64, len(threads))
	for _, thread := range threads {
		if stat, err := thread.Schedstat(); err == nil {
			delays[uint64(thread.PID)] = stat.WaitingNanoseconds
		}
	}
	return delays
}
