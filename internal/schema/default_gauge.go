package schema

import (
	"math"

	"github.com/shmetrics/shmetrics/shm"
)

// A default gauge has the definition of a shared one, and follows the program
// that writes it. Its series have three parts:
//
//   - The base is the record's own cell. Set writes it.
//   - Each worker that adds has a share. A dead worker's share stops counting once
//     another worker of its program is alive. The sweeper then retires the share.
//   - The Claim says which program wrote the series last. A restart of that program deletes the series.
//
// A series without a claim is a plain shared gauge.
const (
	CellClaim        = 0 // of a KindClaim
	CellRetired      = 1 // likewise
	CellShareValue   = 0 // of a KindDefaultShare
	CellShareProgram = 1 // likewise
	// DefaultGaugeCells is the length of both kinds of extension.
	DefaultGaugeCells = 2
)

// A Claim is program<<8 | flags. A flag is never cleared.
type Claim uint64

const (
	// ClaimHasShares is set before the first step goes to a share, so that Set need not look for shares until then.
	ClaimHasShares Claim = 1 << iota
	// ClaimShared makes the series a shared gauge: every share counts, retired
	// ones too, and no restart deletes it. It is set when a share would go below
	// zero, as in a queue that one worker fills and another empties.
	ClaimShared
	// ClaimInfo makes the series end like a share, once no live worker has a share in it.
	ClaimInfo
	// ClaimKept lets only a restart that clears gauges delete the series, and only while no worker has its family.
	ClaimKept

	claimProgramShift = 8
)

// Has reports whether any of these flags is set.
func (c Claim) Has(flags Claim) bool { return c&flags != 0 }

// Program returns the program that wrote the series last.
func (c Claim) Program() Program { return Program(c >> claimProgramShift) }

// WithProgram replaces the program.
func (c Claim) WithProgram(p Program) Claim {
	return Claim(p)<<claimProgramShift | c%(1<<claimProgramShift)
}

// A DefaultShare is what one worker has added to a default gauge.
type DefaultShare struct {
	shm.Extension
	Number  float64
	Program Program
}

// Worker returns the worker that the share belongs to.
func (s DefaultShare) Worker() shm.WorkerID { return shm.WorkerID(s.Tag()) }

// GaugeParts are the extensions of a default gauge's series, as they were at about one moment.
type GaugeParts struct {
	Claim   Claim // zero if the series has none
	Claimed shm.Extension
	Retired float64
	Shares  []DefaultShare
}

// Read replaces the parts with those among a series' extensions. It skips any that are gone.
func (g *GaugeParts) Read(seg *shm.Segment, exts []shm.Extension) {
	*g = GaugeParts{Shares: g.Shares[:0]}
	for _, e := range exts {
		var cells [DefaultGaugeCells]uint64
		if kind := e.Kind(); (kind == KindClaim || kind == KindDefaultShare) && seg.ReadExtension(e, 0, cells[:]) == nil {
			g.add(e, &cells)
		}
	}
}

// add takes in an extension, if it is one of the parts.
func (g *GaugeParts) add(e shm.Extension, cells *[DefaultGaugeCells]uint64) {
	switch e.Kind() {
	case KindClaim:
		g.Claimed = e
		g.Claim = Claim(cells[CellClaim])
		g.Retired = math.Float64frombits(cells[CellRetired])
	case KindDefaultShare:
		g.Shares = append(g.Shares, DefaultShare{e, math.Float64frombits(cells[CellShareValue]), Program(cells[CellShareProgram])})
	}
}

// GaugePartsOf reads the parts of a series.
func GaugePartsOf(seg *shm.Segment, series shm.Record) (g GaugeParts) {
	var scratch [8]shm.Extension
	exts, _ := seg.Extensions(series, scratch[:0])
	g.Read(seg, exts)
	return g
}

// Liveness says which workers are alive, and which programs have a live worker.
type Liveness interface {
	WorkerAlive(shm.WorkerID) bool
	ProgramAlive(Program) bool
}

// Ended reports whether a share has stopped counting. A job's share stays until the job runs again.
func (g *GaugeParts) Ended(s DefaultShare, live Liveness) bool {
	return !g.Claim.Has(ClaimShared) && !live.WorkerAlive(s.Worker()) && live.ProgramAlive(s.Program)
}

// InfoEnded reports whether the series is an info whose workers have all been replaced.
func (g *GaugeParts) InfoEnded(live Liveness) bool {
	if !g.Claim.Has(ClaimInfo) || g.Claim.Has(ClaimShared) {
		return false
	}
	for _, s := range g.Shares {
		if !g.Ended(s, live) {
			return false
		}
	}
	return live.ProgramAlive(g.Claim.Program())
}

// Added returns what the shares add to the base. live may be nil for a shared series.
func (g *GaugeParts) Added(live Liveness) (total float64) {
	if g.Claim.Has(ClaimShared) {
		total = g.Retired
	}
	for _, s := range g.Shares {
		if s.Number != 0 && !g.Ended(s, live) {
			total += s.Number
		}
	}
	return total
}
