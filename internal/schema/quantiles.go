package schema

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/shm"
)

// The kinds of extension that a summary with quantiles has.
const (
	KindQuantiles   = 20 // on a family; tag: its registration's stamp. Packed bytes; see Quantiles.
	KindWindowChunk = 21 // tag: a WindowChunk. Counts of neighbouring buckets in one step.
	KindWindowGap   = 22 // on a series or its family; tag: 0. The last Step in which an observation found no room.
)

// The defaults and limits of a window.
const (
	DefaultMaxAge     = 10 * time.Minute
	DefaultAgeBuckets = 5
	MaxAgeBuckets     = 60
	MinStepLength     = 100 * time.Millisecond
	MaxRanks          = 1024
)

// Quantiles are a summary's ranks, and the window of time that they cover. They
// are a setting, so a summary keeps its sum and count when they change.
// A nil *Quantiles is a summary that has none. The fields never change.
type Quantiles struct {
	Ranks []float64 // rising, from 0 to 1
	// The window is so many steps, of which the last is still filling.
	StepMillis, Steps int64
}

// NewQuantiles checks what a program asks for, and fills in the defaults. With no ranks it returns nil.
func NewQuantiles(ranks []float64, maxAge time.Duration, ageBuckets uint32) (*Quantiles, error) {
	if maxAge < 0 {
		return nil, fmt.Errorf("MaxAge is %v, and must not be negative", maxAge)
	}
	if len(ranks) > MaxRanks {
		return nil, fmt.Errorf("there are more than %d quantiles", MaxRanks)
	}
	if len(ranks) == 0 {
		return nil, nil
	}
	q := new(Quantiles)
	for _, rank := range slices.Compact(slices.Sorted(slices.Values(ranks))) {
		if !(rank >= 0 && rank <= 1) {
			return nil, fmt.Errorf("the quantile %v must be from 0 to 1", rank)
		}
		q.Ranks = append(q.Ranks, math.Abs(rank)) // -0 is 0
	}
	maxAge = min(max(cmp.Or(maxAge, DefaultMaxAge), MinStepLength), MaxTTL)
	q.Steps = min(int64(cmp.Or(ageBuckets, DefaultAgeBuckets)), MaxAgeBuckets, int64(maxAge/MinStepLength))
	q.StepMillis = maxAge.Milliseconds() / q.Steps
	return q, nil
}

// MaxAge returns the window's length.
func (q *Quantiles) MaxAge() time.Duration {
	return time.Duration(q.Steps*q.StepMillis) * time.Millisecond
}

// A Step is one part of a window, named by its start in Unix milliseconds.
type Step int64

// StepAt returns the step that a time is in.
func (q *Quantiles) StepAt(now time.Time) Step {
	return Step(now.UnixMilli() / q.StepMillis * q.StepMillis)
}

// Covers reports whether a step is in the window. The next step is too, so that
// a small correction of the system's clock loses nothing.
//
// A step that was written under other settings counts only if it started within
// this window. So no observation counts that is older than MaxAge.
func (q *Quantiles) Covers(step Step, now time.Time) bool {
	age := now.UnixMilli() - int64(step)
	return q != nil && age >= -q.StepMillis && age < q.Steps*q.StepMillis
}

// Equal reports whether two settings are the same.
func (q *Quantiles) Equal(other *Quantiles) bool {
	if q == nil || other == nil {
		return q == other
	}
	return q.StepMillis == other.StepMillis && q.Steps == other.Steps && slices.Equal(q.Ranks, other.Ranks)
}

func (q *Quantiles) encode() (b []byte) {
	if q == nil {
		return nil
	}
	b = binary.LittleEndian.AppendUint64(b, uint64(q.StepMillis))
	b = binary.LittleEndian.AppendUint64(b, uint64(q.Steps))
	for _, rank := range q.Ranks {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(rank))
	}
	return b
}

func decodeQuantiles(b []byte) (q *Quantiles, sound bool) {
	if len(b) < 3*8 || len(b)%8 != 0 {
		return nil, len(b) == 0
	}
	q = &Quantiles{StepMillis: int64(binary.LittleEndian.Uint64(b)), Steps: int64(binary.LittleEndian.Uint64(b[8:]))}
	for word := range slices.Chunk(b[16:], 8) {
		q.Ranks = append(q.Ranks, math.Float64frombits(binary.LittleEndian.Uint64(word)))
	}
	checked, _ := NewQuantiles(q.Ranks, q.MaxAge(), uint32(q.Steps))
	return q, q.Equal(checked)
}

// StoredQuantiles are a family's quantiles as they were last read. The zero value has read nothing yet.
type StoredQuantiles struct {
	// InForce are the latest registration's.
	InForce *Quantiles
	// Damage is why a Family's could last not be read, or nil. Its sums and counts are right without them.
	Damage error
	source shm.Extension
	// gap is the last step in which a series had no room even for its own KindWindowGap.
	gap Step
}

var errBadQuantiles = fmt.Errorf("%w: a summary's quantiles fail their check", shm.ErrCorrupt)

// Refresh reads a family's quantiles again. After an error, the last ones stay.
func (s *StoredQuantiles) Refresh(seg *shm.Segment, family shm.Record) error {
	var scratch [8]shm.Extension
	for {
		exts, err := seg.Extensions(family, scratch[:0])
		if err != nil {
			return err
		}
		s.gap = gapAmong(seg, exts)
		latest := LatestQuantiles(exts)
		if latest == s.source {
			return nil
		}
		if latest == (shm.Extension{}) {
			*s = StoredQuantiles{} // this is another record than the last
			return nil
		}
		cells := make([]uint64, latest.Len())
		if err := seg.ReadExtension(latest, 0, cells); isGone(err) {
			continue // the sweeper has dropped it for a later one
		} else if err != nil {
			return err
		}
		encoded, isWhole := unpackBytes(nil, cells)
		q, sound := decodeQuantiles(encoded)
		if !isWhole || !sound {
			return errBadQuantiles
		}
		s.InForce = q
		s.source = latest
		return nil
	}
}

func (f *Family) refreshQuantiles(seg *shm.Segment) {
	err := f.StoredQuantiles.Refresh(seg, f.Record)
	if isGone(err) {
		err = nil
	}
	f.StoredQuantiles.Damage = err
}

// Register puts a registration's quantiles in force, unless a later one has stored its own.
func (s *StoredQuantiles) Register(seg *shm.Segment, family shm.Record, q *Quantiles, stamp uint64) error {
	err := s.Refresh(seg, family)
	if err == nil && (s.source.Tag() >= stamp || q.Equal(s.InForce)) {
		return nil
	}
	if q != nil {
		if _, _, err := seg.Extend(family, KindWindowGap, 0, shm.Spec{Cells: 1, Priority: shm.Essential}); err != nil {
			return err
		}
	}
	// A death here leaves the earlier quantiles in force.
	failpoint.Here("register/before-quantiles")
	cells := packBytes(nil, q.encode())
	if _, _, err := seg.Extend(family, KindQuantiles, stamp, shm.Spec{Cells: len(cells), Init: cells, Priority: shm.Essential}); err != nil {
		return err
	}
	return s.Refresh(seg, family)
}

// LatestQuantiles picks the quantiles that count from a family's extensions. With none it returns the zero Extension.
func LatestQuantiles(exts []shm.Extension) (latest shm.Extension) {
	for _, e := range exts {
		if e.Kind() == KindQuantiles && e.Tag() >= latest.Tag() {
			latest = e
		}
	}
	return latest
}

// Ranks returns the ranks of a summary's quantiles, if it has any.
func (f *Family) Ranks() []float64 {
	if q := f.StoredQuantiles.InForce; q != nil {
		return q.Ranks
	}
	return nil
}
