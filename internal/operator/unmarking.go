package operator

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/procfs"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A worker of the first release does not mark its families. It only clears their
// idle marks, once a second. So a mark that stays means "unused" only if every
// such worker has been running for longer than that.
const (
	watchPeriod  = 1500 * time.Millisecond
	watchPeriods = 2
)

// A SilentWorkerError names a worker whose families cannot be known.
type SilentWorkerError struct{ Worker shm.Worker }

func (e SilentWorkerError) Error() string {
	if e.Worker.PID == 0 {
		return "a worker of the first release is in another PID namespace, so its families cannot be known; run this command in that namespace"
	}
	return fmt.Sprintf("the worker with PID %d is of the first release and is not seen to run, so its families cannot be known; resume or end it", e.Worker.PID)
}

// awaitUnmarkingWorkers returns once each worker that does not mark its families has had the time to clear their idle marks.
func (o *Operator) awaitUnmarkingWorkers(ctx context.Context, workers []shm.Worker) error {
	switches := map[shm.Worker]uint64{}
	for _, w := range workers {
		if schema.UsersAmong(o.Segment, []shm.Worker{w}).Incomplete {
			switches[w] = contextSwitches(w.PID)
		}
	}
	if len(switches) == 0 {
		return nil
	}
	for range watchPeriods {
		if err := sleep(ctx, watchPeriod); err != nil {
			return err
		}
		for w, before := range switches {
			switches[w] = contextSwitches(w.PID)
			if switches[w] == before && o.WorkerAlive(w.ID) {
				return SilentWorkerError{w}
			}
		}
	}
	return nil
}

// contextSwitches returns a number that stays the same while a process is stopped, frozen or out of sight.
func contextSwitches(pid int) (switches uint64) {
	threads, _ := procfs.AllThreads(pid)
	for _, thread := range threads {
		if status, err := thread.NewStatus(); err == nil {
			switches += status.TotalCtxtSwitches()
		}
	}
	return switches
}
