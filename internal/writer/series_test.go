package writer

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/shm"
)

// attach opens a worker on the segment at path, or on a new one.
func attach(t *testing.T, path string) *Worker {
	t.Helper()
	if path == "" {
		path = filepath.Join(t.TempDir(), "segment")
	}
	seg, err := shm.Open(path, shm.Options{Size: 256 << 10})
	if errors.Is(err, shm.ErrUnsupported) {
		proctest.Missing(t, err.Error())
	} else if err != nil {
		t.Fatal(err)
	}
	s, err := NewWorker(seg, Options{ErrorCounter: "errors_total", Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if report, _ := s.Segment().Check(context.Background()); report.Faults != nil {
			t.Error(report.Faults)
		}
		_ = s.Close()
	})
	return s
}

func only(t *testing.T, s *Worker, d schema.Definition, settings schema.Settings) *Series {
	t.Helper()
	f, err := s.Register(d, settings)
	if err != nil {
		t.Fatal(err)
	}
	return f.Series(f.Key(nil))
}

var aCounter = schema.Definition{Name: "c", Type: schema.Counter}

func extensionBytes(s *Series) (n int) {
	b := s.bound.Load()
	exts, _ := b.attachment.Extensions(b.record, nil)
	for _, e := range exts {
		n += e.Size()
	}
	return n
}

func TestExemplarsAreNeverTorn(t *testing.T) {
	s := only(t, attach(t, ""), aCounter, schema.Settings{})
	labels := map[float64]string{1: "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", 2: "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb", 3: string(make([]byte, 120))}
	var stop atomic.Bool
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop.Store(true)
	for step, id := range labels {
		wg.Go(func() {
			for !stop.Load() {
				s.AddCountWithExemplar(step, map[string]string{"id": id})
			}
		})
	}
	for seen := 0; seen < 5000; {
		for _, e := range s.Read(schema.WithExemplars).Exemplars {
			for _, id := range e.Labels() {
				seen++
				if string(id) != labels[e.Value] {
					t.Fatalf("step %v has the label %q", e.Value, id)
				}
			}
		}
	}
}

func TestANativeHistogramsMemoryIsBounded(t *testing.T) {
	d := schema.Definition{Name: "n", Type: schema.Histogram, Native: true, Resolution: schema.MaxResolution}
	random := rand.New(rand.NewPCG(7, 8))
	values := []float64{0, math.Inf(1), math.Inf(-1), math.MaxFloat64, math.SmallestNonzeroFloat64}
	for len(values) < 20_000 {
		if v := math.Float64frombits(random.Uint64()); v == v {
			values = append(values, v)
		}
	}
	for limit, most := range map[int]int{160: 22 << 10, 1024: 55 << 10} { // as metrics.HistogramOpts states
		s := only(t, attach(t, ""), d, schema.Settings{MaxBuckets: limit})
		for _, v := range values {
			s.Observe(v)
		}
		n := s.Read(schema.WithNative).Native
		expect.Equal(t, n.Count, 20_000)
		expect.Equal(t, n.Resolution, schema.MinResolution)
		expect.AtMost(t, extensionBytes(s), most)
	}
}
