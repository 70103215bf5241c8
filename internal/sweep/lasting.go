package sweep

import (
	"cmp"
	"math"
	"slices"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

const (
	// maxDeadProcesses is how many dead workers' samples a series of a per-process gauge keeps, if there is room.
	maxDeadProcesses = 64
	// bytesPerDeadProcess of the segment's size allow for one such sample. So they take about an eighth of it.
	bytesPerDeadProcess = 512
	// maxTotals is how many programs' dead workers a series keeps apart, so that each program's restart can end its own.
	maxTotals = 16
)

// boundLastingShares keeps the lasting shares of a series' dead workers from piling up.
func (p *pass) boundLastingShares(f *family, r shm.Record) {
	isDeadAndLasting := func(e shm.Extension) bool {
		return e.Kind() == schema.KindShare && e.Len() == schema.LastingShareCells && !p.live.WorkerAlive(shm.WorkerID(e.Tag()))
	}
	// The shares are read only once their workers are known to be dead, and so have their final values.
	var exts []shm.Extension
	for _, e := range p.exts {
		if isDeadAndLasting(e) {
			exts = append(exts, e)
		}
	}
	dead, _ := schema.AppendShares(nil, p.seg, exts)
	slices.SortFunc(dead, func(a, b schema.StoredShare) int { return cmp.Compare(a.Worker(), b.Worker()) })
	// A replaced share goes first, or it would count again once the share that replaces it has gone.
	dead = p.dropShares(r, dead, func(s schema.StoredShare) bool { return s.Replaced })
	dead = p.dropShares(r, dead, func(s schema.StoredShare) bool { return s.Withdrawn })
	switch {
	case f == nil || len(dead) <= 1:
	case f.Mode.ShowsShares():
		for _, s := range dead[:max(len(dead)-p.deadProcessLimit(), 0)] {
			p.Drop(r, s.Extension)
		}
	default:
		p.foldByProgram(f.Mode, r, dead)
	}
}

// dropShares returns the shares that it has not dropped.
func (p *pass) dropShares(r shm.Record, shares []schema.StoredShare, isVoid func(schema.StoredShare) bool) []schema.StoredShare {
	for _, s := range shares {
		if isVoid(s) {
			p.Drop(r, s.Extension)
		}
	}
	return slices.DeleteFunc(shares, isVoid)
}

// deadProcessLimit divides the room for dead workers' samples among the series of all per-process gauges.
func (p *pass) deadProcessLimit() int {
	if p.deadProcesses == 0 {
		series := 0
		for _, f := range p.catalog.Families {
			if f.Mode == schema.PerProcess {
				series += f.SeriesCount.Series()
			}
		}
		room := int(p.seg.Usage().Size / bytesPerDeadProcess)
		p.deadProcesses = min(max(room/max(series, 1), 1), maxDeadProcesses)
	}
	return p.deadProcesses
}

// foldByProgram leaves one share for each program. Programs beyond maxTotals have one in common.
func (p *pass) foldByProgram(mode schema.Mode, r shm.Record, dead []schema.StoredShare) {
	var totals, singles []schema.StoredShare
	for _, s := range dead {
		if s.Replaces != 0 {
			totals = append(totals, s)
		} else {
			singles = append(singles, s)
		}
	}
	totalOf := func(program schema.Program) int {
		return slices.IndexFunc(totals, func(s schema.StoredShare) bool { return s.Program == program })
	}
	for _, s := range singles {
		i := totalOf(s.Program)
		if i < 0 && len(totals) >= maxTotals {
			i = max(totalOf(0), 0)
			s.Program = 0
		}
		if i < 0 {
			totals = append(totals, s)
			continue
		}
		s.Number = mode.Combine(totals[i].Number, s.Number)
		if !p.replace(r, totals[i], s) {
			return
		}
		totals[i] = s
	}
}

// replace writes a share's new program and number, and drops the share that the number includes.
func (p *pass) replace(r shm.Record, included, s schema.StoredShare) bool {
	cells := p.seg.CellsEvenIfIdle(r, s.Extension)
	write := func(cell int, word uint64) bool { return cells.Update(cell, func(uint64) uint64 { return word }) }
	if !write(schema.CellShareProgram, uint64(s.Program)) || !write(schema.CellShareTotal, math.Float64bits(s.Number)) {
		return false
	}
	// A death here leaves a total that nobody reads.
	failpoint.Here("fold/before-replacing")
	if !write(schema.CellShareReplaces, uint64(included.Worker())) {
		return false
	}
	// A death here leaves a void share for the next sweep.
	failpoint.Here("fold/before-drop")
	p.Drop(r, included.Extension)
	return true
}
