package library

import (
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

func TestASeparateRegistrySharesNothingWithAnEarlierOrALaterOne(t *testing.T) {
	for _, options := range [][2]string{{"", "separate"}, {"separate", ""}, {"separate", "separate"}} {
		t.Run(options[0]+" then "+options[1], func(t *testing.T) {
			path := testseg.Path(t)
			w := open(t, path, options[0])
			w.Do("set live a 1")

			w.Do("open path=%s %s; declare live gauge k mode=1; set live b 2; close", ctest.List(path), options[1])

			testseg.Export(t, path).Want(1, "live", "k", "a")
		})
	}
}
