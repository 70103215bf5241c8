package exporter_test

import (
	"net"
	"runtime"
	"sync"
	"testing"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/metrics"
)

// A stalledConn takes the start of a response, then blocks until it is released, and fails.
type stalledConn struct {
	net.Conn
	room    int
	stalled func()
	release <-chan struct{}
}

func (c *stalledConn) Write(p []byte) (int, error) {
	c.room -= len(p)
	if c.room > 0 {
		return len(p), nil
	}
	c.stalled()
	<-c.release
	return 0, net.ErrClosed
}

func liveBytes() int {
	runtime.GC()
	runtime.GC() // a sync.Pool takes two to empty
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc + m.StackInuse)
}

// heldByEach returns the memory that each of 100 stalled scrapes holds, its connection included.
func heldByEach(t *testing.T, serve server, exp *exporter.Exporter, format exporter.Format, encoding string) int {
	const scrapes = 100
	var stalled sync.WaitGroup
	stalled.Add(scrapes)
	release := make(chan struct{})
	s := serve.startWith(t, exp, func(c *net.TCPConn) net.Conn {
		return &stalledConn{c, 48 << 10, sync.OnceFunc(stalled.Done), release}
	})
	render(t, exp, format) // the trees belong to no scrape
	before := liveBytes()
	for range scrapes {
		s.dial().send("GET /", acceptHeaders(format, encoding)...)
	}
	stalled.Wait()
	held := liveBytes() - before
	s.waitUnderway(scrapes)
	close(release)
	s.waitUnderway(0)
	return held / scrapes
}

// These are the bounds that docs/formats.md and Options.MaxScrapeMemory state.
const (
	scrapeBytes          = 160 << 10
	protobufSeriesBytes  = 48 // for each series of the largest family
	protobufBucketBytes  = 20 // more for each of its classic buckets
	gzipBytes, zstdBytes = 1 << 20, 1 << 20
)

func TestMemoryOfAHundredScrapes(t *testing.T) {
	reg := newRegistry(t)
	addManySeries(reg, manySeries)
	exp := open(t, reg.Path(), exporter.Options{})
	eachServer(t, func(t *testing.T, serve server) {
		eachFormat(t, func(t *testing.T, format exporter.Format) {
			for i, encoding := range encodings {
				bound := scrapeBytes + []int{0, gzipBytes, zstdBytes}[i]
				if format == exporter.Protobuf {
					bound += manySeries * protobufSeriesBytes
				}
				held := heldByEach(t, serve, exp, format, encoding)
				t.Logf("%s: %d KiB a scrape", encoding, held>>10)
				if held > bound {
					t.Errorf("the bound is %d KiB", bound>>10)
				}
			}
		})
	})
}

func TestMemoryOfAHundredScrapesOfHistograms(t *testing.T) {
	const series = 2000
	reg := newRegistry(t)
	vec := metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{Name: "many"}, []string{"id"}))
	for i := range series {
		vec.WithLabelValues(seriesID(i)).Observe(0)
	}
	exp := open(t, reg.Path(), exporter.Options{})
	eachFormat(t, func(t *testing.T, format exporter.Format) {
		bound := scrapeBytes
		if format == exporter.Protobuf {
			bound += series * (protobufSeriesBytes + len(metrics.DefBuckets)*protobufBucketBytes)
		}
		held := heldByEach(t, fastHTTP(), exp, format, "identity")
		t.Logf("%d KiB a scrape", held>>10)
		if held > bound {
			t.Errorf("the bound is %d KiB", bound>>10)
		}
	})
}
