package schema

import (
	"math"
	"slices"

	"github.com/shmetrics/shmetrics/shm"
)

// A live gauge's share starts with its value. Its length says what else it is.
// Only the C library writes the longer shares, for the modes of Python's prometheus_client.
//
// A timed share has the time of its latest set. In a series with timed shares,
// the page shows the live one that was set last.
//
// A lasting share goes on counting after its worker's death. The sweeper folds two
// dead workers' shares into one. It writes their total into one share, and then
// names the other share there. That second write makes the total count, and the
// other share void, in one step. Neither cell is ever written again.
const (
	CellShareTime   = 1 // Unix microseconds
	TimedShareCells = 2

	CellSharePID      = 2 // after CellShareProgram
	CellShareReplaces = 3 // a worker's id, or zero
	CellShareTotal    = 4
	LastingShareCells = 5
)

// A StoredShare is a live gauge's share as it lies in the segment.
type StoredShare struct {
	shm.Extension
	Number    float64
	Withdrawn bool
	time      uint64 // zero unless the share is timed

	// The rest is zero unless the share is lasting.
	Program  Program // zero if the share holds several programs' values
	pid      uint32
	Replaces shm.WorkerID
	Replaced bool // another share holds this one's value
}

// Worker returns the worker that wrote the share.
func (s *StoredShare) Worker() shm.WorkerID { return shm.WorkerID(s.Tag()) }

// IsLasting reports whether the share outlives its worker.
func (s *StoredShare) IsLasting() bool { return s.Len() == LastingShareCells }

// Lasts reports whether the share counts, whether or not its worker is alive.
func (s *StoredShare) Lasts() bool { return s.IsLasting() && !s.Withdrawn && !s.Replaced }

// AppendShares reads the shares among a series' extensions. It returns false if a
// lasting share was dropped meanwhile, and so may be missing or counted twice.
func AppendShares(shares []StoredShare, seg *shm.Segment, exts []shm.Extension) (_ []StoredShare, whole bool) {
	whole = true
	for _, e := range exts {
		if e.Kind() != KindShare || e.Len() == 0 {
			continue
		}
		if share, found := readShare(seg, e); found {
			shares = append(shares, share)
		} else if share.IsLasting() {
			whole = false
		}
	}
	for i := range shares {
		share := &shares[i]
		var cell [1]uint64
		if share.IsLasting() && seg.ReadExtension(share.Extension, 0, cell[:]) != nil {
			whole = false
		}
		if share.Replaces == 0 {
			continue
		}
		if earlier := slices.IndexFunc(shares, func(s StoredShare) bool { return s.Worker() == share.Replaces }); earlier >= 0 {
			shares[earlier].Replaced = true
		}
	}
	return shares, whole
}

func readShare(seg *shm.Segment, e shm.Extension) (s StoredShare, found bool) {
	s.Extension = e
	var cells [LastingShareCells]uint64
	if seg.ReadExtension(e, 0, cells[:min(e.Len(), len(cells))]) != nil {
		return s, false
	}
	s.Number = math.Float64frombits(cells[CellShareValue])
	s.Withdrawn = cells[CellShareValue] == Withdrawn
	switch e.Len() {
	case TimedShareCells:
		s.time = cells[CellShareTime]
	case LastingShareCells:
		s.Program = Program(cells[CellShareProgram])
		s.pid = uint32(cells[CellSharePID])
		s.Replaces = shm.WorkerID(cells[CellShareReplaces])
	}
	if s.Replaces != 0 {
		s.Number = math.Float64frombits(cells[CellShareTotal])
	}
	return s, true
}

// SharesOf reads the shares of a series. It returns false as AppendShares does.
func SharesOf(seg *shm.Segment, series shm.Record) (shares []StoredShare, whole bool) {
	exts, _ := seg.Extensions(series, nil)
	return AppendShares(nil, seg, exts)
}

// AllWithdrawn reports whether a live gauge's series has a withdrawn share, and no other share that counts.
func AllWithdrawn(seg *shm.Segment, series shm.Record) bool {
	return slices.ContainsFunc(EndedShares(seg, series), func(s StoredShare) bool { return s.Withdrawn })
}

// EndedShares returns a live gauge's shares if none of them counts, and otherwise nil.
func EndedShares(seg *shm.Segment, series shm.Record) []StoredShare {
	shares, whole := SharesOf(seg, series)
	counts := func(s StoredShare) bool { return s.Lasts() || !s.Withdrawn && seg.WorkerAlive(s.Worker()) }
	if !whole || slices.ContainsFunc(shares, counts) {
		return nil
	}
	return shares
}
