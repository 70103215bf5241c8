package inspect

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/shm"
)

// A survey reads a segment twice. The first reading notes each series' value. The
// second measures sizes, and the change in each value.
type survey struct {
	seg        *shm.Segment
	maxFastest int // how many of the fastest series to keep

	began    time.Time
	baseline *baseline
	seconds  float64 // between the two readings

	status      Status
	families    map[*schema.Family]*Family
	labelValues valueCounter
	extensions  []shm.Extension
}

func beginSurvey(ctx context.Context, seg *shm.Segment, maxFastest int) (*survey, error) {
	s := &survey{seg: seg, maxFastest: maxFastest, began: time.Now(), families: map[*schema.Family]*Family{}, labelValues: newValueCounter()}
	err := withWalk(ctx, seg, 0, func(w *walk) (err error) {
		s.baseline, err = readBaseline(ctx, w)
		return err
	})
	return s, err
}

// rateBasis is the number whose change says how fast a series moves.
func rateBasis(v *schema.Value) float64 {
	if v.IsScalar() {
		return v.Number
	}
	return float64(v.Count())
}

func (s *survey) finish(ctx context.Context) (Status, error) {
	s.status = Status{Time: time.Now(), Workers: []Worker{}, Families: []*Family{}, Fastest: []SeriesRate{}}
	s.seconds = s.status.Time.Sub(s.began).Seconds()
	err := withWalk(ctx, s.seg, 0, func(w *walk) error {
		err := s.baseline.revisit(ctx, w, func(r shm.Record, before uint64) {
			if visited, ok := w.read(r); ok {
				s.visit(visited, before)
			}
		})
		if err != nil {
			return err
		}
		s.status.Damaged += w.brokenChains // before a recount meets them again
		if err := s.countRemainingLabels(ctx, w); err != nil {
			return err
		}
		s.addTotals(w)
		return nil
	})
	return s.status, err
}

// visit takes a series with its value in the baseline.
func (s *survey) visit(visited series, before uint64) {
	f := s.family(visited.family)
	bytes := s.bytes(visited.record)
	f.Bytes += bytes
	if visited.fault != nil {
		s.status.Damaged++
		return
	}
	s.rankByRate(visited, before)
	if visited.hasGap() {
		f.Quantiles.SeriesWithGap++
	}
	if schema.IsOverflow(visited.values) {
		return
	}
	f.Series++
	f.seriesBytes += bytes
	s.labelValues.add(f, visited.values)
}

func (s *survey) bytes(r shm.Record) int64 {
	size := r.Size()
	if s.seg.Extended(r) {
		s.extensions, _ = s.seg.Extensions(r, s.extensions[:0]) // the reading of the value reports damage
		for _, e := range s.extensions {
			size += e.Size()
		}
	}
	return int64(size)
}

func (s *survey) family(from *schema.Family) *Family {
	if f := s.families[from]; f != nil {
		return f
	}
	f := &Family{Name: from.Name, Type: from.Type.String(), MaxSeries: max(from.MaxSeries, 0), heals: sweep.Heals(from),
		Bytes: s.bytes(from.Record), Labels: []Cardinality{}, Refusals: map[string]uint64{}, hashSalt: rand.Uint64()}
	f.Quantiles = newQuantiles(from.StoredQuantiles.InForce)
	f.uncounted = make([]bool, len(from.Labels))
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

func (s *survey) rankByRate(visited series, beforeBits uint64) {
	before := math.Float64frombits(beforeBits)
	if beforeBits == noValue {
		// A counter that is new since the first reading rose from zero. A new gauge has
		// no earlier value, and neither has an old series that the first reading missed.
		if visited.family.Type == schema.Gauge || visited.value.Created < s.began.UnixMilli() {
			return
		}
		before = 0
	}
	rate := (rateBasis(visited.value) - before) / s.seconds
	if rate == 0 || math.IsNaN(rate) || math.IsInf(rate, 0) {
		return
	}
	fastest := s.status.Fastest
	at, _ := slices.BinarySearchFunc(fastest, math.Abs(rate), func(m SeriesRate, speed float64) int {
		if math.Abs(m.PerSecond) >= speed {
			return -1
		}
		return 1
	})
	if at == s.maxFastest {
		return
	}
	entry := SeriesRate{visited.family.Name, visited.labels(), rate}
	if !visited.value.IsScalar() {
		entry.Name += "_count"
	}
	kept := fastest[:min(len(fastest), s.maxFastest-1)] // a full list drops its slowest
	s.status.Fastest = slices.Insert(kept, at, entry)
}

func (s *survey) addTotals(w *walk) {
	st := &s.status
	usage := s.seg.Usage()
	st.SizeBytes = usage.Size
	st.MaxSizeBytes = usage.MaxSize
	st.MemoryBytes = usage.Memory
	st.UsedBytes = usage.Used
	st.FreeBytes = usage.Free
	st.LastSweep = s.seg.LastSweep()
	if st.LastSweep.Year() < 1970 || st.LastSweep.Year() > 9000 { // damage, which JSON could not carry
		st.LastSweep = time.Time{}
	}
	st.Damaged += len(w.catalog.Damage)
	for _, worker := range s.seg.WithoutOperators(w.workers) {
		st.Workers = append(st.Workers, Worker{worker.Slot, worker.PID})
	}
	st.Limits = map[string]*Limit{}
	for name, limit := range w.catalog.Limits {
		st.Limits[name] = newLimit(limit)
	}
	users := schema.UsersAmong(s.seg, w.workers)
	for _, from := range w.catalog.Families {
		f := s.family(from)
		f.Limit = st.Limits[f.Name]
		f.Unused = !users.Have(from.Record)
		f.BytesPerSeries = f.seriesBytes / int64(max(f.Series, 1))
		slices.SortStableFunc(f.Labels, func(a, b Cardinality) int { return cmp.Compare(b.Values, a.Values) })
		st.Families = append(st.Families, f)
		st.Series += f.Series
	}
	slices.SortStableFunc(st.Families, func(a, b *Family) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), strings.Compare(a.Name, b.Name))
	})
}
