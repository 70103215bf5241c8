package stopsignal

import (
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyALaterSignalForces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals := make(chan os.Signal)
		stop, force := watch(signals)
		sendAfter := func(delay time.Duration) {
			time.Sleep(delay)
			signals <- os.Interrupt
			synctest.Wait()
		}

		sendAfter(time.Hour)
		if stop.Err() == nil {
			t.Error("the first signal did not ask for a stop")
		}
		sendAfter(0)
		sendAfter(repeatWindow - time.Millisecond)
		if force.Err() != nil {
			t.Fatal("a copy of the first signal forced the stop")
		}
		sendAfter(time.Millisecond)
		if force.Err() == nil {
			t.Error("a later signal did not force the stop")
		}
	})
}
