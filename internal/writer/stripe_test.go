package writer

import (
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/shm"
)

// move does what contention would, and makes the handle notice.
func move(s *Series) {
	b := s.bound.Load()
	s.switchStripe(b, b.current())
	s.rebind(s.bound.Load())
}

func TestEveryWriterLeavesTheRecordOnceItHasAStripe(t *testing.T) {
	store := attach(t, "")
	d := schema.Definition{Name: "h", Type: schema.Histogram, Bounds: []float64{1}}
	a := only(t, store, d, schema.Settings{})
	b := only(t, attach(t, store.Segment().Path()), d, schema.Settings{})
	a.Observe(1)
	b.Observe(2)
	if extensionBytes(a) != 0 {
		t.Error("a series that is merely shared has a stripe")
	}
	move(a)
	b.Observe(4)
	if b.bound.Load().current().stripe == 0 {
		t.Error("the other writer stayed")
	}
	for range 10 * schema.MaxStripes {
		move(a)
		a.Observe(1)
	}
	v := b.Read(0)
	expect.Equal(t, v.Number, 647)
	expect.Equal(t, v.Counts[0], 641)
	expect.Equal(t, v.Counts[1], 643)
	if most := schema.MaxStripes * 8 * (3 + schema.StripePadBefore + 3 + schema.StripePadAfter); extensionBytes(a) > most {
		t.Errorf("stripes take %d bytes", extensionBytes(a))
	}
}

func TestIncrementsLeaveTheRecordToo(t *testing.T) {
	store := attach(t, "")
	a := only(t, store, aCounter, schema.Settings{})
	b := only(t, attach(t, store.Segment().Path()), aCounter, schema.Settings{})
	b.Inc()
	move(a)
	for range 256 {
		b.Inc()
	}
	expect.NotEqual(t, b.bound.Load().stripe, 0)
	expect.Equal(t, a.Read(0).Number, 257)
}

func TestWrongGuessesMakeAStripe(t *testing.T) {
	store := attach(t, "")
	a := only(t, store, aCounter, schema.Settings{})
	b := only(t, attach(t, store.Segment().Path()), aCounter, schema.Settings{})
	for i := 0; extensionBytes(a) == 0; i++ { // by turns, so that no other swap is lost
		a.Inc()
		if i > 1e6 {
			t.Fatal("two busy writers still share the record")
		}
		b.Inc()
	}
}

func TestAWriterKeepsItsStripeForTheLifeOfItsRecord(t *testing.T) {
	store := attach(t, "")
	s := only(t, store, aCounter, schema.Settings{})
	other := only(t, attach(t, store.Segment().Path()), aCounter, schema.Settings{})
	move(s)
	move(s)
	s.splitPerProcessor(s.bound.Load())
	for range 40 {
		s.rebind(s.bound.Load())
		if s.bound.Load().stripe != 2 || s.bound.Load().perProcessor == nil {
			t.Fatal("binding again forgot the stripe, or the processors' lanes")
		}
	}
	s.family.Delete(s.key)
	other.Inc()
	move(other)
	s.Inc()
	expect.Equal(t, s.bound.Load().perProcessor, nil)
	expect.Equal(t, s.Read(0).Number, 2)
}

func TestProcessorsGetLanesOnlyWhenSeveralMiss(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	s := only(t, attach(t, ""), aCounter, schema.Settings{})
	crowdOut := func(several bool) (divided bool) {
		for b := s.bound.Load(); b == s.bound.Load(); {
			l := b.current()
			if several {
				l.processor = math.MaxUint8
			}
			s.noteLostSwap(b, l)
		}
		return s.bound.Load().perProcessor != nil
	}
	crowdOut(false)
	expect.False(t, crowdOut(false))
	expect.Equal(t, s.bound.Load().stripe, 2)
	if !crowdOut(true) {
		t.Error("processors that all miss still share a lane")
	}
}

func TestOnlyFrequentMissesAreCrowding(t *testing.T) {
	slow := writeTarget{since: uint32((time.Since(started) - time.Second).Microseconds()), misses: contendedMisses - 1}
	if slow.countMiss() != noContention {
		t.Error("misses spread over a second are crowding")
	}
	var l writeTarget
	for i := 1; l.countMiss() == noContention; i++ {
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
	s.Inc()
	expect.Equal(t, s.Read(0).Number, 1)
	expect.Equal(t, extensionBytes(s), 0)
}

func TestStripesDoNotOutliveTheirAttachment(t *testing.T) {
	store := attach(t, "")
	s := only(t, store, aCounter, schema.Settings{})
	old := store.Segment()
	move(s)
	s.splitPerProcessor(s.bound.Load())
	for range 1000 { // on every processor that will have us
		s.Inc()
	}
	if err := os.Truncate(old.Path(), 2<<20); err != nil { // the same records, in what counts as another file
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); s.bound.Load().Writable() && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	s.rebind(s.bound.Load())
	if store.Segment() == old {
		t.Fatal("the worker did not move")
	}
	if s.bound.Load().perProcessor != nil {
		t.Fatal("the targets in the closed mapping were kept")
	}
	s.Inc()
	if s.Read(0).Number != 1001 {
		t.Errorf("the total is %v", s.Read(0).Number)
	}
}

// This version drops neither stripes nor chunks, but a later one may, beside these workers.
func TestAWriterOutlivesADroppedExtension(t *testing.T) {
	s := attach(t, "")
	striped := only(t, s, aCounter, schema.Settings{})
	native := only(t, s, schema.Definition{Name: "n", Type: schema.Histogram, Native: true}, schema.Settings{MaxBuckets: 100})
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that there is one target
	move(striped)
	striped.splitPerProcessor(striped.bound.Load())
	b := striped.bound.Load()
	striped.switchStripe(b, b.current()) // to a stripe that is not the binding's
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
	c, n := striped.Read(0).Number, native.Read(schema.WithNative).Native.Count
	expect.Equal(t, c, 1)
	expect.Equal(t, n, 1)
}
