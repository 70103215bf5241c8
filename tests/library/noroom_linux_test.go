package library

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

const smallSegment = "size=1048576"

func pathOnSmallTmpfs(t *testing.T) string {
	needKernel(t)
	return filepath.Join(mount(t, "tmpfs", "size=4m"), "segment")
}

func fillAndRemove(t *testing.T, path string) {
	expect.ErrorIs(t, os.WriteFile(path+".other", make([]byte, 4<<20), 0o600), syscall.ENOSPC)
	expect.NoError(t, os.Remove(path))
}

func TestWorkersMakeRoomForANewFileAndKeepTheirGauges(t *testing.T) {
	path := pathOnSmallTmpfs(t)
	const declare = "declare level gauge k; "
	first := open(t, path, smallSegment)
	first.Do(declare + "add live a 1; add level a 1; set level c 5")
	second := open(t, path, smallSegment)
	second.Do(declare + "add live a 2; add level a 2")
	reg := testseg.Open(t, path, metrics.Options{Size: 1 << 20})
	live := metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "live", Mode: metrics.LiveSum}, []string{"k"})).WithLabelValues("a")
	level := metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "level"}, []string{"k"}))
	queue := metrics.Must(reg.NewGauge(metrics.GaugeOpts{Name: "queue", Mode: metrics.Shared}))
	live.Add(4)
	level.WithLabelValues("go").Set(6)
	queue.Add(9)
	fillAndRemove(t, path)

	expect.Contains(t, first.Ask("keepup; add live a 10"), "No space left on device")
	proctest.Eventually(t, func() error {
		if answer := second.Ask("keepup"); answer != "" {
			return errors.New(answer)
		}
		return nil
	})
	first.Do("keepup; add c_total a 1")

	exp := testseg.Export(t, path)
	proctest.Eventually(t, func() error {
		if page := exp.Page(); page.Sum("queue") != 9 || page.Sum("live") != 17 || page.Sum("level") != 3+5+6 {
			return errors.New(string(exp.Bytes(0, "queue", "live", "level")))
		}
		return nil
	})
	exp.Want(1, "c_total", "k", "a")
	testseg.Check(t, path)
}

// sweepTwice gives a sweeper's clock a minute between two turns.
func sweepTwice(seg *shm.Segment) {
	sweeper := sweep.New(seg)
	_, _ = sweeper.RunIfDue(context.Background(), time.Hour)
	sweeper.Now = func() time.Time { return time.Now().Add(time.Minute) }
	_, _ = sweeper.RunIfDue(context.Background(), time.Hour)
}

func TestASweeperEmptiesARemovedFileThatAnIdleWorkerKeeps(t *testing.T) {
	path := pathOnSmallTmpfs(t)
	idle := open(t, path, smallSegment)
	idle.Do("add live a 1")
	busy := open(t, path, smallSegment)
	busy.Do("add live a 2")
	seg := metrics.Must(shm.OpenSweeper(path))
	defer seg.Close()
	fillAndRemove(t, path)
	expect.Contains(t, busy.Ask("keepup"), "No space left on device")

	sweepTwice(seg)

	busy.Do("keepup")
	idle.Do("keepup; add live a -1")
	testseg.Export(t, path).Want(2, "live", "k", "a")
}

func TestASweeperSparesARemovedFileThatHasAnotherName(t *testing.T) {
	path := pathOnSmallTmpfs(t)
	open(t, path, smallSegment).Do("add c_total a 1")
	seg := metrics.Must(shm.OpenSweeper(path))
	defer seg.Close()
	expect.NoError(t, os.Link(path, path+".kept"))
	fillAndRemove(t, path)

	sweepTwice(seg)

	testseg.Export(t, path+".kept").Want(1, "c_total", "k", "a")
}

func TestAGoWorkerThatCannotMakeANewFileLeavesTheOldOneBeforeItIsEmptied(t *testing.T) {
	volume := filepath.Dir(pathOnSmallTmpfs(t))
	folder := filepath.Join(volume, "folder")
	path := filepath.Join(folder, "segment")
	expect.NoError(t, os.Mkdir(folder, 0o700))
	reg := testseg.Open(t, path, metrics.Options{Size: 1 << 20})
	metrics.Must(reg.NewGauge(metrics.GaugeOpts{Name: "in_flight"})).Add(4)
	expect.ErrorIs(t, os.WriteFile(filepath.Join(volume, "other"), make([]byte, 4<<20), 0o600), syscall.ENOSPC)
	expect.NoError(t, os.RemoveAll(folder))
	proctest.Eventually(t, func() error { return os.WriteFile(filepath.Join(volume, "probe"), []byte{1}, 0o600) })
	expect.NoError(t, os.Remove(filepath.Join(volume, "other")))

	expect.NoError(t, os.Mkdir(folder, 0o700))

	exp := testseg.Export(t, path)
	proctest.Eventually(t, func() error {
		if exp.Page().Sum("in_flight") != 4 {
			return errors.New(string(exp.Bytes(0, "in_flight")))
		}
		return nil
	})
}
