package writer

import (
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// move does what contention would, and makes the handle notice.
func move(s *Series) {
	b := s.bound.Load()
	s.spread(b, b.current())
	s.rebind(s.bound.Load())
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

func TestWrongGuessesMakeAStripe(t *testing.T) {
	store := attach(t, "")
	a, b := only(t, store, aCounter, schema.Settings{}), only(t, attach(t, store.Segment().Path()), aCounter, schema.Settings{})
	for i := 0; extensionBytes(a) == 0; i++ { // by turns, so that no other swap is lost
		if a.Inc(); i > 1e6 {
			t.Fatal("two busy writers still share the record")
		}
		b.Inc()
	}
}

func TestAWriterKeepsItsStripeForTheLifeOfItsRecord(t *testing.T) {
	store := attach(t, "")
	s, other := only(t, store, aCounter, schema.Settings{}), only(t, attach(t, store.Segment().Path()), aCounter, schema.Settings{})
	move(s)
	move(s)
	s.divide(s.bound.Load())
	for range 40 {
		if s.rebind(s.bound.Load()); s.bound.Load().stripe != 2 || s.bound.Load().lanes == nil {
			t.Fatal("binding again forgot the stripe, or the processors' lanes")
		}
	}
	s.family.Delete(s.key)
	other.Inc()
	move(other)
	if s.Inc(); s.bound.Load().lanes != nil || s.Read(0).Number != 2 {
		t.Error("the lanes of a deleted record were kept")
	}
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
			s.missed(b, l)
		}
		return s.bound.Load().lanes != nil
	}
	if crowdOut(false); crowdOut(false) || s.bound.Load().stripe != 2 {
		t.Error("a process that misses on one processor did not move as a whole")
	}
	if !crowdOut(true) {
		t.Error("processors that all miss still share a lane")
	}
}

func TestOnlyFrequentMissesAreCrowding(t *testing.T) {
	slow := lane{since: uint32((time.Since(started) - time.Second).Microseconds()), misses: crowdedMisses - 1}
	if slow.miss() != noCrowd {
		t.Error("misses spread over a second are crowding")
	}
	var l lane
	for i := 1; l.miss() == noCrowd; i++ {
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
	s.divide(s.bound.Load())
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
	if s.bound.Load().lanes != nil {
		t.Fatal("the lanes in the closed mapping were kept")
	}
	if s.Inc(); s.Read(0).Number != 1001 {
		t.Errorf("the total is %v", s.Read(0).Number)
	}
}

// This version drops neither stripes nor chunks, but a later one may, beside these workers.
func TestAWriterOutlivesADroppedExtension(t *testing.T) {
	s := attach(t, "")
	striped := only(t, s, aCounter, schema.Settings{})
	native := only(t, s, schema.Definition{Name: "n", Type: schema.Histogram, Native: true}, schema.Settings{MaxBuckets: 100})
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that there is one lane
	move(striped)
	striped.divide(striped.bound.Load())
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
