//go:build failpoints

package gauge

import (
	"errors"
	"fmt"
	"testing"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

func TestASumIsRightAtEachStepOfFolding(t *testing.T) {
	for _, point := range []string{"fold/before-replacing", "fold/before-drop"} {
		s := serverInC(t, lastingSum)
		reader := s.start("shop")
		s.setAndDie("shop", 1, 2)
		s.sweep()
		s.setAndDie("shop", 4, 8)
		var read float64
		failpoint.Once(point, func() {
			s.Want(15, "g", "k", "a")
			read = reader.value("a")
		})

		s.sweep()

		expect.Equal(t, read, 15)
		s.want(15, "a")
	}
}

func TestARebuildKeepsASumThatIsFoldedMeanwhile(t *testing.T) {
	for sweepAt, copied := 1, 1; sweepAt <= copied; sweepAt++ {
		s := serverInC(t, lastingSum)
		earlier := s.start("shop")
		s.setAndDie("shop", 2) // this share is copied first, and the fold gives it the total
		earlier.set("a", 1)
		earlier.kill()
		seg := metrics.Must(shm.OpenSweeper(s.path))
		copied = 0
		stop := failpoint.Each(func(name string) {
			if name != "extend/before-link" {
				return
			}
			if copied++; copied == sweepAt {
				s.sweep()
			}
		})

		err := seg.Rebuild(t.Context(), shm.Options{Size: shm.MinSize}, func(int, int) {})

		stop()
		expect.NoError(t, errors.Join(err, seg.Close()))
		testseg.Export(t, s.path).Want(3, "g", "k", "a")
	}
}

func TestTheNextWorkerFinishesAKilledRestartsWithdrawals(t *testing.T) {
	s := serverInC(t, lastingSum)
	s.setAndDie("shop", 1, 2)
	s.setAndDie("job", 30)
	killed := ctest.Start(t)
	killed.PauseAt("restart/before-withdraw", fmt.Sprintf("open path=%s program=shop clear=%d", ctest.List(s.path), metrics.ClearGauges+1))
	killed.Kill()

	s.startWith(metrics.Options{Program: "shop", ClearOnRestart: metrics.ClearGauges})

	s.want(30, "a")
}
