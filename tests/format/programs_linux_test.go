package format

import (
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/rawseg"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// withPrograms is the golden segment that has programs, runs, and the extensions from kind 9 on.
// The numbers in this file are those of docs/format.md.
const withPrograms = "v1-programs"

const shopRun = 77

// writeAsShop makes what only the golden segment withPrograms has. The workers stay alive.
func writeAsShop(t *testing.T, file rawseg.File) {
	reg := testseg.Open(t, file.Path, metrics.Options{Program: "shop", Run: shopRun})
	followed := metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "followed", MaxSeries: 9}, []string{"k"}))
	followed.WithLabelValues("set").Set(10)
	followed.WithLabelValues("added").Add(3)
	followed.WithLabelValues("queue").Add(5)
	metrics.Must(reg.NewGaugeVec(metrics.GaugeOpts{Name: "build_info"}, []string{"k"})).WithLabelValues("v1").Set(1)
	quantiles := metrics.SummaryOpts{Name: "wait_seconds", Objectives: map[float64]float64{0.5: 0.05}}
	metrics.Must(reg.NewSummary(quantiles)).Observe(2)

	c := ctest.Start(t)
	c.Do("open path=%s program=shop run=%d", ctest.List(file.Path), shopRun)
	c.Do("declare followed gauge k max=9; add followed queue -2")
	c.Do("declare greatest gauge k mode=8; set greatest a 90")
	c.Do("declare latest gauge k mode=11; set latest a 4")
}

func TestTheGoldenProgramsGaugesOutliveTheirWorkers(t *testing.T) {
	exp := testseg.Export(t, rawseg.Golden(t, withPrograms).Path)

	exp.Want(10, "followed", "k", "set")
	exp.Want(3, "followed", "k", "added")
	exp.Want(3, "followed", "k", "queue")
	exp.Want(1, "build_info", "k", "v1")
	exp.Want(90, "greatest", "k", "a")
	exp.Want(4, "latest", "k", "a")
	exp.Want(2, "wait_seconds_sum")
	exp.WantCount(1, "wait_seconds")
}

func TestAWorkerOfTheGoldenRunEndsOnlySharesAndInfos(t *testing.T) {
	file := rawseg.Golden(t, withPrograms)

	testseg.Open(t, file.Path, metrics.Options{Program: "shop", Run: shopRun})

	exp := testseg.Export(t, file.Path)
	exp.Want(10, "followed", "k", "set")
	exp.Want(0, "followed", "k", "added")
	exp.Want(3, "followed", "k", "queue")
	exp.WantCount(0, "build_info")
}

func TestARestartOfTheGoldenProgramLeavesOnlyItsQueue(t *testing.T) {
	file := rawseg.Golden(t, withPrograms)

	testseg.Open(t, file.Path, metrics.Options{Program: "shop", Run: shopRun + 1})

	exp := testseg.Export(t, file.Path)
	exp.WantCount(1, "followed")
	exp.Want(3, "followed", "k", "queue")
}

func TestTheGoldenProgramsWordsAreWhereTheFormatSays(t *testing.T) {
	file := rawseg.Golden(t, withPrograms)

	family := file.Family("followed")

	expect.Equal(t, family.Cells[15], rawseg.ShopProgram)
	expect.Equal(t, family.OfKind(11)[0].Cells[5], 9)
	expect.Equal(t, len(family.OfKind(17)), 1)
	expect.Equal(t, file.Series("followed", "queue").OfKind(9)[0].Cells[0], rawseg.ShopProgram<<8|3)
	expect.Equal(t, file.Series("followed", "added").OfKind(10)[0].Cells[1], rawseg.ShopProgram)
	expect.Equal(t, file.Series("build_info", "v1").OfKind(9)[0].Cells[0], rawseg.ShopProgram<<8|4)
	expect.Equal(t, len(file.Family("wait_seconds").OfKind(20)), 1)
}
