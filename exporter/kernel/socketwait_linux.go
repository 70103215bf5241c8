package kernel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sys/unix"
)

var socketWaitDesc = portDesc("shmetrics_socket_wait_seconds",
	"Time from bytes reaching a socket on the port to the server reading them.")

const (
	// stripes is the number of rows for each port. A CPU writes to one of
	// them, so that few CPUs share a cache line.
	stripes = 32
	// A row, as bpf/socketwait.c lays it out, is the buckets and then the sum.
	rowBuckets = len(socketWaitRow{}.Buckets)
	rowWords   = rowBuckets + 1
)

var waitBounds = [rowBuckets - 1]time.Duration{
	10 * time.Microsecond, 25 * time.Microsecond, 50 * time.Microsecond,
	100 * time.Microsecond, 250 * time.Microsecond, 500 * time.Microsecond,
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second,
	10 * time.Second, 30 * time.Second, time.Minute, 2 * time.Minute,
}

// socketWait is the probe that runs bpf/socketwait.c. Nothing is pinned, so the
// program lives exactly as long as this process's descriptors.
type socketWait struct {
	ports   []uint16
	objects socketWaitObjects
	links   []link.Link
	rows    io.ReaderAt
}

func attachSocketWait(ports []uint16) (probe, error) {
	types := btf.NewCache()
	if err := checkRequirements(currentGrants(), types.Kernel); err != nil {
		return nil, err
	}
	s := &socketWait{ports: ports}
	if err := s.load(types); err != nil {
		return nil, explainRefusal(err)
	}
	if err := s.attach(); err != nil {
		return nil, errors.Join(explainRefusal(err), s.close())
	}
	return s, nil
}

func explainRefusal(err error) error {
	if errors.Is(err, unix.EPERM) {
		return errors.New("the kernel refuses bpf() in spite of the capabilities: grant CAP_BPF and CAP_PERFMON" +
			" outside any user namespace (no rootless container), and allow bpf() in seccomp and security policies")
	}
	return fmt.Errorf("loading the eBPF program: %w", err)
}

func (s *socketWait) load(types *btf.Cache) error {
	var netns unix.Stat_t
	if err := unix.Stat("/proc/thread-self/ns/net", &netns); err != nil {
		return fmt.Errorf("finding the network namespace in /proc: %w", err)
	}
	spec, err := loadSocketWait()
	if err != nil {
		return err
	}
	var parts socketWaitSpecs
	if err := spec.Assign(&parts); err != nil {
		return err
	}
	parts.Rows.MaxEntries = uint32(len(s.ports) * stripes)
	for i, port := range s.ports {
		parts.PortNumbers.Contents = append(parts.PortNumbers.Contents, ebpf.MapKV{Key: uint32(port), Value: uint32(i + 1)})
	}
	err = errors.Join(parts.Netns.Set(uint32(netns.Ino)), parts.Stripes.Set(uint32(stripes)), parts.BoundsNs.Set(waitBounds))
	if err != nil {
		return err
	}
	return spec.LoadAndAssign(&s.objects, &ebpf.CollectionOptions{Cache: types})
}

func (s *socketWait) attach() (err error) {
	if s.rows, err = s.objects.Rows.Memory(); err != nil {
		return err
	}
	// The program for reads goes first. Otherwise an arrival could be timestamped
	// and its read missed, which would spoil the socket's next sample.
	for _, program := range []*ebpf.Program{s.objects.ShmetricsRead, s.objects.ShmetricsReady} {
		l, err := link.AttachTracing(link.TracingOptions{Program: program})
		if err != nil {
			return err
		}
		s.links = append(s.links, l)
	}
	return nil
}

func (s *socketWait) collect(ch chan<- prometheus.Metric) bool {
	totals := make([][rowWords]uint64, len(s.ports))
	// Word by word: a longer copy might tear a counter that is changing.
	var word [8]byte
	for i := range len(s.ports) * stripes * rowWords {
		if _, err := s.rows.ReadAt(word[:], int64(i*len(word))); err != nil {
			return false
		}
		portIndex := i / (stripes * rowWords)
		totals[portIndex][i%rowWords] += binary.NativeEndian.Uint64(word[:])
	}
	for i, port := range s.ports {
		ch <- waitHistogram(port, totals[i])
	}
	return true
}

// waitHistogram derives the count from the buckets, so that the two agree.
func waitHistogram(port uint16, row [rowWords]uint64) prometheus.Metric {
	var count uint64
	buckets := make(map[float64]uint64, len(waitBounds))
	for i, bound := range waitBounds {
		count += row[i]
		buckets[bound.Seconds()] = count
	}
	count += row[len(waitBounds)]
	return prometheus.MustNewConstHistogram(socketWaitDesc, count, float64(row[rowBuckets])/1e9, buckets, portLabel(port))
}

func (s *socketWait) close() error {
	var err error
	for _, l := range s.links {
		err = errors.Join(err, l.Close())
	}
	return errors.Join(err, s.objects.Close())
}
