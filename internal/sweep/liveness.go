package sweep

import (
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// liveness is a pass's schema.Liveness.
type liveness struct {
	seg      *shm.Segment
	workers  map[shm.WorkerID]bool             // those that the pass has asked about
	programs map[schema.Program][]shm.WorkerID // the workers that were alive when the pass began, and may still be
	running  map[schema.Program]bool           // the programs found alive since a worker was last found dead
}

func newLiveness(seg *shm.Segment, workers []shm.Worker) liveness {
	l := liveness{seg, map[shm.WorkerID]bool{}, map[schema.Program][]shm.WorkerID{}, map[schema.Program]bool{}}
	for _, w := range workers {
		program := schema.ProgramOfFlags(seg.Flags(w))
		l.programs[program] = append(l.programs[program], w.ID)
	}
	return l
}

// WorkerAlive asks only after the worker's share was seen: a list taken
// earlier would lack a worker that has joined since.
func (l *liveness) WorkerAlive(id shm.WorkerID) bool {
	alive, asked := l.workers[id]
	if !asked {
		alive = l.seg.WorkerAlive(id)
		l.workers[id] = alive
		if !alive {
			clear(l.running)
		}
	}
	return alive
}

// ProgramAlive asks again after each death that the pass finds. Otherwise a job
// whose workers all end during the pass would seem to have outlived one of them.
func (l *liveness) ProgramAlive(p schema.Program) bool {
	for len(l.programs[p]) > 0 && !l.running[p] {
		if l.seg.WorkerAlive(l.programs[p][0]) {
			l.running[p] = true
		} else {
			l.programs[p] = l.programs[p][1:]
		}
	}
	return l.running[p]
}

// runLife is how long a run is remembered after its program's last worker has gone.
const runLife = time.Hour

// expireRuns removes the run records of programs that are gone.
func (p *pass) expireRuns() {
	for program, r := range p.catalog.Runs {
		if p.live.ProgramAlive(program) {
			p.seg.Touch(r)
		} else if p.idleFor(r, runLife) >= runLife {
			p.Expire(r)
		}
	}
}
