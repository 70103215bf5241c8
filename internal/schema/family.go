package schema

import (
	"errors"
	"fmt"
	"time"

	"github.com/shmetrics/shmetrics/shm"
)

// A Reason is why an update did not reach its own series.
type Reason uint8

const (
	Accepted    Reason = iota
	SegmentFull        // went to the overflow series, if it could
	MaxSeries          // likewise
	WrongLabels
	LabelsTooLong
	BadValue
	BadExemplar // the value itself was kept
	Reasons     = iota
)

func (r Reason) String() string {
	return [Reasons]string{"", "segment_full", "max_series", "wrong_labels", "labels_too_long", "bad_value", "bad_exemplar"}[r]
}

// The cells of a family's record. The packed definition follows, then a Clock.
const (
	CellRegistered    = 0 // the latest registration's stamp
	CellTTL           = 1 // nanoseconds
	CellMaxSeries     = 2
	CellMaxBuckets    = 3
	CellSeriesCount   = 4
	cellRefusals      = 5  // the first of one for each Reason
	CellHiddenBy      = 11 // the sweeper's: the ID of the family that hides this one, as a word. Any other value means none.
	CellUnused        = 12 // an UnusedSince
	CellBytes         = 13 // about how many bytes the family's series take
	CellBoundSpelling = 14 // written only by a registration that names one
	CellProgram       = 15 // the Program that registered the family last
	cellDefinition    = 16
)

// OthersShare keeps one family from starving the others. A family's new blocks must
// leave free an eighth of its CellBytes. So a flood stops at about eight ninths of the
// room, and smaller families can go on. The bytes are an estimate, which each sweep corrects.
const OthersShare = 8

// SettingCells is how many cells, from the first, a registration writes.
const SettingCells = CellMaxBuckets + 1

// Cell returns where a family counts refusals for this reason, which is not Accepted.
func (r Reason) Cell() int { return cellRefusals + int(r-SegmentFull) }

// Settings are what a new registration can change without making a new family.
type Settings struct {
	Help       string
	TTL        time.Duration
	MaxSeries  int
	MaxBuckets int // of a native histogram's series
	// LabelsVary has the registration call MarkLabelsVary. It is never read back.
	LabelsVary bool
	// Quantiles are those that a summary's registration asks for. They are read back as StoredQuantiles.
	Quantiles *Quantiles
}

// Cells returns the settings by their cells' numbers, with the registration's stamp.
func (s Settings) Cells(stamp uint64) [SettingCells]uint64 {
	return [...]uint64{CellRegistered: stamp, CellTTL: uint64(s.TTL), CellMaxSeries: uint64(s.MaxSeries), CellMaxBuckets: uint64(s.MaxBuckets)}
}

// FamilySpec describes a new family's record, which is not yet registered.
func FamilySpec(d *Definition, s Settings) shm.Spec {
	settings := s.Cells(0)
	cells := make([]uint64, cellDefinition)
	copy(cells, settings[:])
	cells = packBytes(cells, d.encode())
	return shm.Spec{Cells: len(cells) + 1, Init: cells, Priority: shm.Essential}
}

// HelpSpec describes the extension that holds a family's help.
func HelpSpec(help string) shm.Spec {
	cells := packBytes(nil, []byte(help))
	return shm.Spec{Cells: len(cells), Init: cells, Priority: shm.Essential}
}

// A SeriesCount counts a family's series as added<<32 | removed. Both halves only
// rise, and wrap, so that the sweeper can tell how much changed while it counted.
type SeriesCount uint64

func newSeriesCount(added, removed uint32) SeriesCount {
	return SeriesCount(added)<<32 | SeriesCount(removed)
}
func (t SeriesCount) added() uint32   { return uint32(t >> 32) }
func (t SeriesCount) removed() uint32 { return uint32(t) }

// Series returns the number of series.
func (t SeriesCount) Series() int { return int(int32(t.added() - t.removed())) }

// Plus counts series that were added and removed.
func (t SeriesCount) Plus(added, removed int) SeriesCount {
	return newSeriesCount(t.added()+uint32(added), t.removed()+uint32(removed))
}

// Corrected returns t moved just enough to agree with a walk that met so many
// series. before is the count from when the walk began. The walk may or may not
// have met the series that were added or removed since.
func (t SeriesCount) Corrected(before SeriesCount, met int) SeriesCount {
	low := met - int(t.removed()-before.removed())
	high := met + int(t.added()-before.added())
	return t.Plus(max(max(low, 0)-t.Series(), 0), max(t.Series()-high, 0))
}

// A CellUpdater changes one cell of a family's record, unless the record is gone.
type CellUpdater func(cell int, fn func(old uint64) uint64)

// LowerSeriesCount counts one series fewer. It returns how many there were.
func (update CellUpdater) LowerSeriesCount() (before int) {
	update(CellSeriesCount, func(cell uint64) uint64 {
		before = SeriesCount(cell).Series()
		return uint64(SeriesCount(cell).Plus(0, 1))
	})
	return before
}

// CountDeletedSeries lowers the count and the bytes. It takes the series to have been of the average size.
func (update CellUpdater) CountDeletedSeries() {
	before := uint64(max(update.LowerSeriesCount(), 1))
	update(CellBytes, func(bytes uint64) uint64 { return bytes - bytes/before })
}

// A Family is what a segment says of one at some moment.
type Family struct {
	*Definition
	// Settings are those in force: the Limit's where it has any, and otherwise the live workers'.
	Settings
	Limit       Limit
	limit       LimitRef
	ID          ID
	Record      shm.Record
	Registered  uint64
	Program     Program // that registered it last
	SeriesCount SeriesCount
	Bytes       uint64 // see CellBytes
	Refusals    [Reasons]uint64
	// BoundSpelling is a setting that no Go worker writes.
	BoundSpelling BoundSpelling
	// StoredQuantiles are a summary's.
	StoredQuantiles StoredQuantiles
	// HiddenBy is the later family that has one of this one's names, and hides it.
	HiddenBy *Family
	// Variants are the shown families that have this one's name, this one included, with
	// the fewest labels first. It is nil if there is no other.
	Variants []*Family
}

// ErrForeign means a sound record that this version does not understand.
var ErrForeign = errors.New("record is of an unknown kind")

// ReadFamily reads a family's record. It fails with shm.ErrGone, shm.ErrCorrupt
// or ErrForeign. With the last, the result has the ID if it is a family at all.
func ReadFamily(seg *shm.Segment, r shm.Record) (f Family, err error) {
	key, err := seg.Key(r, nil)
	if err != nil {
		return f, err
	}
	id, ok := FamilyOfKey(key)
	if !ok {
		return f, ErrForeign
	}
	f.ID = id
	f.Record = r
	cells := make([]uint64, max(r.Len()-1-cellDefinition, 0))
	if err := seg.Read(r, cellDefinition, cells); err != nil {
		return f, err
	}
	encoded, ok := unpackBytes(nil, cells)
	if !ok || idOf(encoded) != f.ID {
		return f, fmt.Errorf("%w: the definition of family %x fails its checksum", shm.ErrCorrupt, f.ID)
	}
	d, err := decodeDefinition(encoded)
	if err != nil {
		return f, fmt.Errorf("%w: family %x: %w", ErrForeign, f.ID, err)
	}
	f.Definition = &d
	return f, f.Refresh(seg)
}

// Refresh reads again all but the definition.
func (f *Family) Refresh(seg *shm.Segment) error {
	err := f.RefreshCells(seg)
	if err == nil {
		f.readHelp(seg)
	}
	return err
}

// RefreshCells is Refresh, but leaves out the help.
func (f *Family) RefreshCells(seg *shm.Segment) error {
	var cells [cellDefinition]uint64
	if err := seg.Read(f.Record, 0, cells[:]); err != nil {
		return err
	}
	f.Registered = cells[CellRegistered]
	f.SeriesCount = SeriesCount(cells[CellSeriesCount])
	f.Program = Program(cells[CellProgram])
	f.Bytes = cells[CellBytes]
	f.BoundSpelling = BoundSpelling(cells[CellBoundSpelling])
	f.TTL = ttlOfCell(cells[CellTTL])
	f.MaxSeries = int(int32(cells[CellMaxSeries]))
	f.MaxBuckets = int(int32(cells[CellMaxBuckets]))
	copy(f.Refusals[1:], cells[Reason(1).Cell():])
	f.Limit = f.limit.Read(seg, f.Name)
	f.Settings = f.Limit.Apply(amongLiveWorkers(seg, f.Record, f.Settings))
	if f.Type == Summary {
		f.refreshQuantiles(seg)
	}
	return nil
}

func ttlOfCell(cell uint64) time.Duration { return min(max(time.Duration(cell), 0), MaxTTL) }

// SameRegistration reports whether the family still has the stamp and the limits that were read.
func (f *Family) SameRegistration(seg *shm.Segment) bool {
	now := *f
	return now.RefreshCells(seg) == nil && now.Registered == f.Registered && now.Settings == f.Settings && now.Limit == f.Limit
}

// readHelp keeps the last help if there is no sound one.
func (f *Family) readHelp(seg *shm.Segment) {
	for range 3 { // the sweeper may drop the latest just after a later one comes
		exts, _ := seg.Extensions(f.Record, nil)
		latest, ok := LatestHelp(exts)
		if !ok {
			return
		}
		cells := make([]uint64, latest.Len())
		if seg.ReadExtension(latest, 0, cells) == nil {
			if help, ok := unpackBytes(nil, cells); ok && string(help) != f.Help {
				f.Help = RepairUTF8(string(help))
			}
			return
		}
	}
}

// LatestHelp picks the help that counts from a family's extensions.
func LatestHelp(exts []shm.Extension) (latest shm.Extension, ok bool) {
	for _, e := range exts {
		if e.Kind() == KindHelp && e.Tag() >= latest.Tag() {
			latest = e
			ok = true
		}
	}
	return latest, ok
}
