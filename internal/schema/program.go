package schema

import (
	"bytes"
	"encoding/binary"

	"github.com/shmetrics/shmetrics/shm"
)

// A Program names the workers of one server, or all the runs of one job. It is a
// hash of the program's name. Zero is an unknown program.
//
// A running worker has its program in its slot's flags.
type Program uint32

const (
	programBits      = 28
	flagProgramShift = 32 - programBits
)

// ProgramNamed returns the program of a name.
func ProgramNamed(name string) Program {
	hash := checksum([]byte(name))
	return Program(max((hash>>32^hash)%(1<<programBits), 1))
}

// Flags returns the slot's flags for a running worker of the program.
func (p Program) Flags() uint32 { return uint32(p)<<flagProgramShift | FlagMarksUse }

// ProgramOfFlags undoes Flags. The program of a worker that is still joining is unknown.
func ProgramOfFlags(flags uint32) Program { return Program(flags >> flagProgramShift) }

// A program's run record names its latest run, such as one master of nginx.
// Its cells are that name and a Clock. Only a program that names its runs has one.
const runCells = 2

func (p Program) runKey() []byte { return binary.LittleEndian.AppendUint32([]byte(runMark), uint32(p)) }

// ProgramOfRunKey returns the program in a run record's key. It returns false for any other key.
func ProgramOfRunKey(key []byte) (Program, bool) {
	rest, ok := bytes.CutPrefix(key, []byte(runMark))
	if !ok || len(rest) != 4 {
		return 0, false
	}
	return Program(binary.LittleEndian.Uint32(rest)), true
}

// IsLatestRun reports whether a worker of this run has started before. Zero names no run.
func (p Program) IsLatestRun(seg *shm.Segment, run uint64) bool {
	var stored [1]uint64
	r, err := seg.Lookup(p.runKey())
	if err != nil || seg.Read(r, 0, stored[:]) != nil {
		stored[0] = seg.SharedWord(WordRun).Load()
	}
	return run != 0 && stored[0] == run
}

// SetLatestRun records a run, if there is room.
func (p Program) SetLatestRun(seg *shm.Segment, run uint64) {
	for {
		r, _, err := seg.Insert(p.runKey(), shm.Spec{Cells: runCells, Init: []uint64{run}, Priority: shm.Essential})
		if err != nil || r.Len() != runCells {
			return
		}
		cells := seg.Cells(r)
		if seg.Touch(r) && cells.Update(0, func(uint64) uint64 { return run }) {
			return
		}
	}
}
