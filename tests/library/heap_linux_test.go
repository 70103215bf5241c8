package library

import (
	"strconv"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestABlockIsRefusedOnlyIfNoRunFitsIt(t *testing.T) {
	t.Parallel()
	w := open(t, testseg.Path(t), "size=524288")

	answer := w.Ask("fill-at-random 600")

	expect.Equal(t, answer, "wrongly_refused=0")
}

func TestASearchDoesNotCrossAFragmentedHeap(t *testing.T) {
	t.Parallel()
	w := open(t, testseg.Path(t), "")

	steps := metrics.Must(strconv.Atoi(w.Ask("churn-among-gaps 20000")))

	const firstFitSteps = 256
	if steps > 2*firstFitSteps {
		t.Errorf("a search takes %d steps", steps)
	}
}
