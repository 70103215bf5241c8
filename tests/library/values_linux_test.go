package library

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/optiontest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// As TestRegistriesAgreeWithAMap in the package metrics. One worker declares the labels the other way round.
func TestWorkersAgreeWithAMap(t *testing.T) {
	type key struct{ sample, a, b string }
	samples := map[string]string{"c_total": "c_total", "g": "g", "live": "live", "h": "h_sum", "s": "s_sum"}
	names := []string{"c_total", "g", "live", "h", "s"}
	labels := []string{"", "x", "x\"", "\x00", "a\xff\xfe\xed\xa0\x80b\xf0\x9f", "\U0001F600\xc0\xaf"}
	path := testseg.Path(t)
	var workers []*ctest.Worker
	for _, order := range []string{"a,b", "b,a"} {
		w := ctest.Start(t)
		w.Do("open path=%s size=262144; declare c_total counter %[2]s; declare g gauge %[2]s; declare live gauge %[2]s mode=1; "+
			"declare h histogram %[2]s bounds=1,5; declare s summary %[2]s", ctest.List(path), order)
		workers = append(workers, w)
	}
	exp := testseg.Export(t, path)
	random := rand.New(rand.NewPCG(1, 0))
	model := map[key]float64{}
	forget := func(match func(key) bool) int {
		before := len(model)
		maps.DeleteFunc(model, func(k key, _ float64) bool { return match(k) })
		return before - len(model)
	}
	for range testseg.Scale(1500, 100_000) {
		index := random.IntN(len(workers))
		w := workers[index]
		name := names[random.IntN(len(names))]
		a := labels[random.IntN(len(labels))]
		b := labels[random.IntN(len(labels))]
		target := key{samples[name], schema.RepairUTF8(a), schema.RepairUTF8(b)}
		values := []string{ctest.List(a, b), ctest.List(b, a)}[index]
		switch chance := random.IntN(1000); {
		case chance < 750:
			step := float64(random.IntN(17)) / 4
			w.Do("add %s %s %v", name, values, step)
			model[target] += step
		case chance < 850:
			w.Do("delete %s %s", name, values)
			delete(model, target)
		case chance < 900 && b != "":
			want := forget(func(k key) bool { return k.sample == target.sample && k.b == target.b })
			expect.Equal(t, w.Ask("match %s b %s", name, ctest.List(b)), fmt.Sprint(want))
		case chance < 920:
			w.Do("reset %s", name)
			forget(func(k key) bool { return k.sample == target.sample })
		case chance < 925:
			w.Do("reset")
			clear(model)
		case chance < 950:
			testseg.Sweep(t, path, 0)
		default:
			got := map[key]float64{}
			page := exp.Proto()
			for _, sample := range samples {
				for _, s := range page.Samples(sample) {
					got[key{sample, s.Labels["a"], s.Labels["b"]}] = s.Value
				}
			}
			if !maps.Equal(got, model) {
				t.Fatalf("the page has %v, want %v", got, model)
			}
		}
	}
}

func TestAFloodLeavesRoomForOthers(t *testing.T) {
	path := testseg.Path(t)
	w := open(t, path, "size=262144 refusals=1")

	w.Do("flood c_total 10000 8")
	w.Do("declare later_total counter k; flood later_total 100 8")

	exp := testseg.Export(t, path)
	expect.Equal(t, w.Ask("add c_total another 1"), "segment_full")
	expect.Equal(t, exp.Page().Sum("c_total"), 10001)
	exp.WantCount(100, "later_total")
}

func TestChurnNeedsNoSweep(t *testing.T) {
	path := testseg.Path(t)

	open(t, path, "size=65536").Do("flood c_total 10000 8 delete")

	testseg.Export(t, path).Want(0, "shmetrics_errors_total")
}

func TestAnOperatorsLimitWins(t *testing.T) {
	path := testseg.Path(t)
	w := open(t, path, "refusals=1")
	w.Do("add c_total a 1")
	seg := metrics.Must(shm.Open(path, shm.Options{}))
	defer seg.Close()

	expect.NoError(t, schema.SetLimit(seg, "c_total", schema.Limit{MaxSeries: 1, HasMaxSeries: true}))

	expect.Equal(t, w.Ask("add c_total b 1"), "max_series")
	expect.Equal(t, w.Ask("list c_total"), "1 a\xff")
}

func TestBadInputNamesItsCause(t *testing.T) {
	w := open(t, testseg.Path(t), "refusals=1")
	for commands, cause := range map[string]string{
		"add c_total a,b 1":                            "wrong_labels",
		"add c_total a -1":                             "bad_value",
		"set c_total a 1":                              "bad_value",
		"exemplar c_total a 1 x,x 1,2":                 "bad_exemplar",
		"add live " + strings.Repeat("x", 9000) + " 1": "labels_too_long",
		"declare 1x counter -":                         "the name must match",
		"declare h histogram le":                       "reserved in a histogram",
		"declare h histogram - bounds=2,1":             "1 follows 2",
		"declare x counter a,a":                        "is repeated",
		"declare x counter a%0ab":                      `"a\x0ab" must match`,
		"declare x counter - ttl=nan":                  "the TTL",
		"declare s summary -; declare s_sum gauge -":   `the summary "s" also puts`,
		"size 64q": "is not a size",
		"size 12":  "outside 64 KiB",
	} {
		expect.Contains(t, w.Ask("%s", commands), cause)
	}
}

func TestSizesAsInEveryHost(t *testing.T) {
	w := ctest.Start(t)
	optiontest.Sizes(t, func(typed string) string {
		answer := w.Ask("size %s", ctest.List(typed))
		if strings.Contains(answer, "size") {
			return optiontest.Refused
		}
		return answer
	})
}

func TestModesAsInEveryHost(t *testing.T) {
	optiontest.Modes(t, func(typed string) string {
		path := testseg.Path(t)
		answer := ctest.Start(t, "SHMETRICS_MODE="+typed).Ask("open path=%s size=65536", ctest.List(path))
		if strings.Contains(answer, "SHMETRICS_MODE") {
			return optiontest.Refused
		}
		return fmt.Sprintf("%#o", metrics.Must(os.Stat(path)).Mode())
	})
}

func TestATildeIsTheHomeFolder(t *testing.T) {
	path := testseg.Path(t)
	home, name := filepath.Split(path)

	ctest.Start(t, "HOME="+home, "SHMETRICS_SEGMENT=~/"+name).Do("open")

	testseg.Export(t, path).Want(1, "shmetrics_workers")
	expect.Contains(t, ctest.Start(t, "HOME=", "SHMETRICS_SEGMENT=~/"+name).Ask("open"), "HOME is not set")
}

func TestOptionsComeFromTheEnvironment(t *testing.T) {
	path := testseg.Path(t)

	ctest.Start(t, "SHMETRICS_SEGMENT="+path, "SHMETRICS_SIZE=1m", "SHMETRICS_MODE=0660").Do("open")

	info := metrics.Must(os.Stat(path))
	expect.Equal(t, info.Size(), 4<<20)
	expect.Equal(t, info.Mode().Perm(), 0o660)
	for _, name := range []string{"SHMETRICS_SIZE", "SHMETRICS_MODE", "SHMETRICS_CLEAR_ON_RESTART"} {
		expect.Contains(t, ctest.Start(t, name+"=yes").Ask("open path=%s", ctest.List(path)), name)
	}
}

func TestAHistogramKeepsItsSpellingOfLe(t *testing.T) {
	path := testseg.Path(t)
	open(t, path, "").Do("declare h histogram - bounds=1000000 le=1; add h - 1")

	open(t, path, "").Do("declare h histogram - bounds=1000000")

	testseg.Export(t, path).Want(1, "h_bucket", "le", "1000000")
}
