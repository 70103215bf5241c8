package writer

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// attach opens a worker on the segment at path, or on a new one.
func attach(t *testing.T, path string) *Store {
	t.Helper()
	if path == "" {
		path = filepath.Join(t.TempDir(), "segment")
	}
	seg, err := shm.Open(path, shm.Options{Size: 256 << 10})
	if errors.Is(err, shm.ErrUnsupported) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	s, err := NewStore(seg, shm.Options{}, "errors_total", slog.New(slog.DiscardHandler))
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

func only(t *testing.T, s *Store, d schema.Definition, settings schema.Settings) *Series {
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
	exts, _ := b.home.Extensions(b.record, nil)
	for _, e := range exts {
		n += e.Size()
	}
	return n
}

// move does what contention would, and makes the handle notice.
func move(s *Series) {
	b := s.bound.Load()
	s.spread(b, b.current())
	s.rebind(s.bound.Load())
}

// divide does what contention among this process's own processors would.
func divide(s *Series) {
	b := s.bound.Load()
	b.turns = 2
	s.spread(b, &b.lane)
}

func TestEveryWriterLeavesTheRecordOnceItHasAStripe(t *testing.T) {
	store := attach(t, "")
	d := schema.Definition{Name: "h", Type: schema.Histogram, Bounds: []float64{1}}
	a, b := only(t, store, d, schema.Settings{}), only(t, attach(t, store.Segment().Path()), d, schema.Settings{})
	a.Observe(1)
	if b.Observe(2); extensionBytes(a) != 0 {
		t.Error("a series that is merely shared has a stripe")
	}
	move(a)
	if b.Observe(4); b.bound.Load().current().stripe == 0 {
		t.Error("the other writer stayed")
	}
	for range 10 * schema.MaxStripes {
		move(a)
		a.Observe(1)
	}
	if v := b.Read(0); v.Number != 647 || v.Counts[0] != 641 || v.Counts[1] != 643 {
		t.Errorf("sum %v, counts %v", v.Number, v.Counts)
	}
	if most := schema.MaxStripes * 8 * (3 + schema.StripePadBefore + 3 + schema.StripePadAfter); extensionBytes(a) > most {
		t.Errorf("stripes take %d bytes", extensionBytes(a))
	}
}

func TestIncrementsLeaveTheRecordToo(t *testing.T) {
	store := attach(t, "")
	a, b := only(t, store, aCounter, schema.Settings{}), only(t, attach(t, store.Segment().Path()), aCounter, schema.Settings{})
	b.Inc()
	move(a)
	for range 256 {
		b.Inc()
	}
	if b.bound.Load().stripe == 0 || a.Read(0).Number != 257 {
		t.Errorf("the writer is on stripe %d, and the total is %v", b.bound.Load().stripe, a.Read(0).Number)
	}
}

func TestAnIncrementNeverTakesAFloatForAnInteger(t *testing.T) {
	for _, start := range []float64{0.1, 1<<62 - 512, 1 << 62, 1<<63 - 1024, math.MaxFloat64} {
		s, want := only(t, attach(t, ""), aCounter, schema.Settings{}), schema.Count(0).Plus(start)
		s.AddCount(start)
		for range 2000 {
			s.Inc()
			want = want.Plus(1)
		}
		if got := schema.Count(s.bound.Load().Load(0)); got != want {
			t.Errorf("from %v: the cell holds %#x, want %#x", start, got, want)
		}
	}
}

func TestProcessorsGetLanesOnlyWhenTheyCollide(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	s := only(t, attach(t, ""), aCounter, schema.Settings{})
	collide := func(otherProcessor bool) (perProcessor bool) {
		for b := s.bound.Load(); b == s.bound.Load(); {
			if otherProcessor {
				b.processor = 1
			}
			if b.crowded() {
				s.spread(b, &b.lane)
			}
		}
		return s.bound.Load().current() != &s.bound.Load().lane
	}
	if collide(false) || collide(false) || s.bound.Load().stripe != 2 {
		t.Error("a process that collides with others did not move as a whole")
	}
	if !collide(true) {
		t.Error("processors that collide still share a lane")
	}
}

func TestOnlyFrequentMissesAreCrowding(t *testing.T) {
	slow := lane{since: uint32((time.Since(started) - time.Second).Microseconds()), misses: crowdedMisses - 1}
	if slow.crowded() {
		t.Error("misses spread over a second are crowding")
	}
	var l lane
	for i := 1; !l.crowded(); i++ {
		if i > 1e6 {
			t.Fatal("constant misses are never crowding")
		}
	}
}

func TestAFloatTotalOverStripesNeverFalls(t *testing.T) {
	s := only(t, attach(t, ""), aCounter, schema.Settings{})
	random := rand.New(rand.NewPCG(5, 6))
	last := 0.0
	for range 100 {
		move(s)
		s.AddCount(random.Float64() * math.Pow(10, float64(random.IntN(6))))
		for range 20 {
			now := s.Read(0).Number
			if now < last {
				t.Fatalf("%v after %v", now, last)
			}
			last = now
		}
	}
}

func TestWithNoRoomForAStripeTheRecordServes(t *testing.T) {
	store := attach(t, "")
	s := only(t, store, aCounter, schema.Settings{})
	for i, err := 0, error(nil); err == nil; i++ {
		_, _, err = store.Segment().Insert([]byte{1, byte(i), byte(i >> 8)}, shm.Spec{})
	}
	move(s)
	if s.Inc(); s.Read(0).Number != 1 || extensionBytes(s) != 0 {
		t.Error("the count was lost, or the reserve was spent on a stripe")
	}
}

func TestStripesDoNotOutliveTheirAttachment(t *testing.T) {
	store := attach(t, "")
	s, old := only(t, store, aCounter, schema.Settings{}), store.Segment()
	move(s)
	divide(s)
	for range 1000 { // on every processor that will have us
		s.Inc()
	}
	if err := os.Truncate(old.Path(), 1<<20); err != nil { // the same records, in what counts as another file
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); s.bound.Load().Writable() && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	if s.rebind(s.bound.Load()); store.Segment() == old {
		t.Fatal("the worker did not move")
	}
	if s.bound.Load().extras != nil {
		t.Fatal("the lanes in the closed mapping were kept")
	}
	if s.Inc(); s.Read(0).Number != 1001 {
		t.Errorf("the total is %v", s.Read(0).Number)
	}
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
				if seen++; string(id) != labels[e.Value] {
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
	for limit, most := range map[int]int{160: 22 << 10, 1024: 55 << 10} { // as docs/metrics.md states
		s := only(t, attach(t, ""), d, schema.Settings{MaxBuckets: limit})
		for _, v := range values {
			s.Observe(v)
		}
		if n := s.Read(schema.WithNative).Native; n.Count != 20_000 || n.Resolution != schema.MinResolution || extensionBytes(s) > most {
			t.Errorf("%d observations at schema %d in %d bytes", n.Count, n.Resolution, extensionBytes(s))
		}
	}
}

// This version drops neither stripes nor chunks, but a later one may, beside these workers.
func TestAWriterOutlivesADroppedExtension(t *testing.T) {
	s := attach(t, "")
	striped := only(t, s, aCounter, schema.Settings{})
	native := only(t, s, schema.Definition{Name: "n", Type: schema.Histogram, Native: true}, schema.Settings{MaxBuckets: 100})
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that there is one lane
	move(striped)
	divide(striped)
	b := striped.bound.Load()
	striped.spread(b, b.current()) // to a stripe that is not the binding's
	striped.Inc()
	native.Observe(1)
	seg := s.Segment()
	if err := seg.Sweep(t.Context(), func(p *shm.Pass) error {
		_, err := p.Walk(func(r shm.Record) {
			exts, _ := seg.Extensions(r, nil)
			for _, e := range exts {
				if e.Kind() == schema.KindNative || e.Kind() == schema.KindStripe && e.Tag() != 0 {
					p.Drop(r, e)
				}
			}
		})
		return err
	}); err != nil {
		t.Fatal(err)
	}
	striped.Inc()
	native.Observe(1)
	if c, n := striped.Read(0).Number, native.Read(schema.WithNative).Native.Count; c != 1 || n != 1 {
		t.Errorf("the stripe that is left has %v, and the new chunk %v", c, n)
	}
}
