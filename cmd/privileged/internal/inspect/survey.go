package inspect

import (
	"cmp"
	"context"
	"hash/maphash"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A survey is two walks of a segment: one for values, and a later one for all else.
type survey struct {
	seg    *shm.Segment
	movers int // how many to keep

	began  time.Time
	before map[shm.Record]float64

	status   Status
	families map[*schema.Family]*Family
	seed     maphash.Seed
	seen     map[uint64]struct{} // hashes of label values, for counting them
	exts     []shm.Extension
}

type labelID struct {
	family *schema.Family
	index  int
}

func beginSurvey(ctx context.Context, seg *shm.Segment, movers int) (*survey, error) {
	s := &survey{seg: seg, movers: movers, began: time.Now(), before: map[shm.Record]float64{},
		families: map[*schema.Family]*Family{}, seed: maphash.MakeSeed(), seen: map[uint64]struct{}{}}
	_, err := walkSeries(ctx, seg, 0, func(one series) {
		if one.fault == nil {
			s.before[one.record] = progress(one.value)
		}
	})
	return s, err
}

// progress is the number whose change says how fast a series moves.
func progress(v *schema.Value) float64 {
	if n := len(v.Counts); n > 0 {
		return float64(v.Counts[n-1])
	}
	return v.Number
}

func (s *survey) finish(ctx context.Context) (Status, error) {
	s.status = Status{Time: time.Now(), Workers: []Worker{}, Families: []*Family{}, Fastest: []Mover{}}
	w, err := walkSeries(ctx, s.seg, 0, s.visit)
	if err == nil {
		err = s.seg.Guard(func() { s.sumUp(w) })
	}
	return s.status, err
}

func (s *survey) visit(one series) {
	f, bytes := s.family(one.family), s.bytes(one.record)
	f.Bytes += bytes
	if one.fault != nil {
		s.status.Damaged++
		return
	}
	s.noteMovement(one)
	if schema.IsOverflow(one.values) {
		return
	}
	f.Series, f.seriesBytes = f.Series+1, f.seriesBytes+bytes
	i := 0
	for value := range schema.Values(one.values) {
		hash := maphash.Bytes(s.seed, value) ^ maphash.Comparable(s.seed, labelID{one.family, i})
		if _, seen := s.seen[hash]; !seen {
			s.seen[hash] = struct{}{}
			f.Labels[i].Values++
		}
		i++
	}
}

func (s *survey) bytes(r shm.Record) int64 {
	size := r.Size()
	if s.seg.Extended(r) {
		s.exts, _ = s.seg.Extensions(r, s.exts[:0]) // the reading of the value reports damage
		for _, e := range s.exts {
			size += e.Size()
		}
	}
	return int64(size)
}

func (s *survey) family(from *schema.Family) *Family {
	if f := s.families[from]; f != nil {
		return f
	}
	f := &Family{Name: from.Name, Type: from.Type.String(), MaxSeries: max(from.MaxSeries, 0),
		Bytes: s.bytes(from.Record), Labels: []Cardinality{}, Refusals: map[string]uint64{}}
	for _, name := range from.Labels {
		f.Labels = append(f.Labels, Cardinality{Name: name})
	}
	for why, n := range from.Refusals {
		if n > 0 {
			f.Refusals[schema.Reason(why).String()] = n
		}
	}
	if from.HiddenBy != nil {
		f.HiddenBy = from.HiddenBy.Name
		s.status.Conflicts++
	}
	s.families[from] = f
	return f
}

func (s *survey) noteMovement(one series) {
	before, existed := s.before[one.record]
	// A new counter rose from zero. A new gauge did not move, nor did what the first walk could not read.
	if !existed && (one.family.Type == schema.Gauge || one.value.Created < s.began.UnixMilli()) {
		return
	}
	rate := (progress(one.value) - before) / s.status.Time.Sub(s.began).Seconds()
	if rate == 0 || math.IsNaN(rate) || math.IsInf(rate, 0) {
		return
	}
	fastest := s.status.Fastest
	at, _ := slices.BinarySearchFunc(fastest, math.Abs(rate), func(m Mover, speed float64) int {
		if math.Abs(m.PerSecond) >= speed {
			return -1
		}
		return 1
	})
	if at == s.movers {
		return
	}
	mover := Mover{one.family.Name, one.labels(), rate}
	if len(one.value.Counts) > 0 {
		mover.Name += "_count"
	}
	s.status.Fastest = slices.Insert(fastest[:min(len(fastest), s.movers-1)], at, mover)
}

func (s *survey) sumUp(w *walk) {
	st, usage := &s.status, s.seg.Usage()
	st.SizeBytes, st.UsedBytes, st.FreeBytes, st.LastSweep = usage.Size, usage.Used, usage.Free, s.seg.LastSweep()
	if st.LastSweep.Year() < 1970 || st.LastSweep.Year() > 9000 { // damage, which JSON could not carry
		st.LastSweep = time.Time{}
	}
	st.Damaged += w.broken + len(w.catalog.Damage)
	for _, worker := range w.workers {
		st.Workers = append(st.Workers, Worker{worker.Slot, worker.PID})
	}
	for _, from := range w.catalog.Families {
		f := s.family(from)
		f.BytesPerSeries = f.seriesBytes / int64(max(f.Series, 1))
		slices.SortStableFunc(f.Labels, func(a, b Cardinality) int { return cmp.Compare(b.Values, a.Values) })
		st.Families, st.Series = append(st.Families, f), st.Series+f.Series
	}
	slices.SortStableFunc(st.Families, func(a, b *Family) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), strings.Compare(a.Name, b.Name))
	})
}
