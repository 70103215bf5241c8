//go:build failpoints

package crash

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// These are newWorld and writeVictim, without the native histogram.
const (
	declareInC = "declare c_total counter k; declare t_total counter k ttl=3600; declare g gauge k; " +
		"declare live gauge k mode=1; declare h histogram k bounds=1; declare q summary k quantiles=0,1 max_age=3600"
	writeVictimInC = "exemplar c_total victim 1 of victim; add t_total victim 1; add g victim 1; add live victim 1; add h victim 1"
)

// A cStep is a step of a worker in C. In its commands, PATH is the segment's, and TMPFS an empty folder in memory.
type cStep struct {
	prepare string
	// between runs in the test, after prepare.
	between func(t *testing.T, path string)
	act     string
	sample  string
	before  float64
}

var cSteps = map[string]cStep{
	"attach": {act: "open path=PATH; close; open path=PATH size=300000; declare c_total counter k help=Other.; declare two_total counter k,other",
		between: func(t *testing.T, path string) {
			staging := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".rebuilt")
			expect.NoError(t, os.WriteFile(staging, nil, 0o600))
		}},
	"restart": {prepare: "open path=PATH.own; declare g gauge k; set g a 1; declare sum gauge k mode=7; set sum a 1; close",
		act: "open path=PATH.own clear=3 run=1"},
	"withdraw dead": {act: "withdraw sum a",
		prepare: "open path=PATH.own; declare sum gauge k mode=7; set sum a 1; close; open path=PATH.own; declare sum gauge k mode=7"},
	"grow": {prepare: "open path=PATH size=1048576", act: "flood c_total 40 8000"},
	"hole": {prepare: "open path=TMPFS/segment size=34603008; declare c_total counter k", act: "flood c_total 5 4"},
	"move": {prepare: "open path=PATH.own; " + declareInC + "; " + writeVictimInC + "; set g set 1; add g level -1", act: "keepup",
		between: func(t *testing.T, path string) {
			expect.NoError(t, os.Remove(path+".own"))
			expect.NoError(t, os.Link(path, path+".own"))
		}},
	"create":    {act: "add c_total victim 1", sample: "c_total"},
	"share":     {act: "add live victim 1", sample: "live"},
	"step":      {act: "add g victim 1", sample: "g"},
	"level":     {prepare: writeVictimInC, act: "add g victim -3"},
	"withdraw":  {prepare: writeVictimInC, act: "withdraw live victim"},
	"increment": {prepare: writeVictimInC, act: "add t_total victim 1", sample: "t_total", before: 1},
	"observe":   {prepare: writeVictimInC, act: "add h victim 1", sample: "h_count", before: 1},
	"window":    {act: "add q victim 1", sample: "q_count"},
	"ranks":     {act: "declare q summary k quantiles=0,1 max_age=7200"},
	"gap": {prepare: "open path=PATH.own size=65536 max_size=65536; declare q summary k quantiles=1; bind q full; flood q 1000 4; " +
		"spread q full 60", act: "add q full 0"},
	"exemplar":  {prepare: writeVictimInC, act: "exemplar c_total victim 1 of,second victim,one", sample: "c_total", before: 1},
	"stripe":    {prepare: writeVictimInC, act: "stripe c_total victim; add c_total victim 1", sample: "c_total", before: 1},
	"variants":  {prepare: "declare v_total counter k", act: "declare v_total counter k,other replace=2"},
	"overflow":  {prepare: "declare capped_total counter k max=1 ttl=60; add capped_total in 1", act: "add capped_total out 1"},
	"set":       {prepare: writeVictimInC, act: "set g victim 77"},
	"delete":    {prepare: writeVictimInC, act: "delete c_total victim"},
	"take back": {prepare: writeVictimInC, act: "take-back c_total victim 1 0; take-back h victim 1 1"},
	"touch": {prepare: writeVictimInC, act: "add t_total victim 1", sample: "t_total", before: 1,
		between: func(t *testing.T, path string) { testseg.Sweep(t, path, 0) }},
	// Among so many series, some share a chain with a newer one.
	"reclaim": {prepare: "declare many_total counter k ttl=60; flood many_total 600 4", act: "reset many_total"},
}

func (s cStep) start(t *testing.T, path string) (w *ctest.Worker, act string) {
	tmpfs := metrics.Must(os.MkdirTemp("/dev/shm", "shmetrics-test"))
	t.Cleanup(func() { _ = os.RemoveAll(tmpfs) })
	withPath := strings.NewReplacer("PATH", ctest.List(path), "TMPFS", tmpfs)
	w = ctest.Start(t)
	w.Do("open path=%s; %s", ctest.List(path), declareInC)
	if s.prepare != "" {
		w.Do("%s", withPath.Replace(s.prepare))
	}
	if s.between != nil {
		s.between(t, path)
	}
	return w, withPath.Replace(s.act)
}

func (s cStep) halt(t *testing.T, path, point, fate string) (resume func()) {
	w, act := s.start(t, path)
	w.PauseAt(point, act)
	if fate == "killed" {
		w.Kill()
		return func() {}
	}
	return func() {
		w.Do("resume")
		w.Kill()
	}
}

func failpointsInC(t *testing.T) map[string]bool {
	points := declared(t, ".c")
	maps.Copy(points, declared(t, ".h"))
	return points
}

func TestCHasNoFailpointThatGoLacks(t *testing.T) {
	inGo := declared(t, ".go")
	for point := range failpointsInC(t) {
		if !inGo[point] && point != "withdraw/before-dead-share" { // only C has gauges with lasting shares
			t.Errorf("only C has %s", point)
		}
	}
}

func TestEveryFailpointInC(t *testing.T) {
	unreached := failpointsInC(t)
	path := testseg.Path(t)
	expect.NoError(t, newWorld(path, "").reg.Close())
	seed := metrics.Must(os.ReadFile(path))
	empty := drain(t, path)
	for name, s := range cSteps {
		w, act := s.start(t, stage(t, seed).reg.Path())
		trace := w.Ask("trace; %s", act)
		w.Kill()
		for _, point := range slices.Compact(slices.Sorted(strings.FieldsSeq(trace))) {
			delete(unreached, point)
			for _, fate := range []string{"killed", "stopped"} {
				t.Run(name+"/"+point+"/"+fate, func(t *testing.T) {
					t.Parallel()
					interrupt(t, stage(t, seed), step{sample: s.sample, before: s.before}, empty, func(path string) func() {
						return s.halt(t, path, point, fate)
					})
				})
			}
		}
	}
	expect.Empty(t, slices.Sorted(maps.Keys(unreached)))
}
