//go:build failpoints

package gauge

import (
	"testing"

	"github.com/shmetrics/shmetrics/internal/base/failpoint"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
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
