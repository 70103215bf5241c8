package nginx

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// buildHost compiles testdata/host.c against an installed folder, and returns a function that runs it.
func buildHost(t *testing.T, folder string) func(args ...string) (string, error) {
	host := filepath.Join(t.TempDir(), "host")
	out, err := exec.Command("gcc", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-o", host, "testdata/host.c",
		"-I", folder, "-L", folder, "-Wl,-rpath,"+folder, "-lshmetrics").CombinedOutput()
	if err != nil {
		t.Fatalf("gcc: %v\n%s", err, out)
	}
	return func(args ...string) (string, error) {
		p := proctest.Start(t, host, args...)
		err := p.Wait()
		return p.Log(), err
	}
}

func TestLuaAndCAgreeOnSizes(t *testing.T) {
	s := start(t, declaring(""))
	want, err := buildHost(t, s.folder)("sizes")
	testseg.NoError(t, err)
	wantEqual(t, "Lua's sizes", s.run(0, `
		local sizes = {}
		for i, name in ipairs{"text", "error", "options", "definition", "series"} do
			sizes[i] = require("ffi").sizeof("shmetrics_" .. name)
		end
		ngx.print(table.concat(sizes, " "))`), want)
}

func TestCPlusPlusLinksWithTheLibrary(t *testing.T) {
	t.Parallel()
	folder := nginxtest.Install(t)
	compiler := exec.Command(proctest.Require(t, "g++"), "-std=c++11", "-Wall", "-Wextra", "-Wpedantic", "-Werror",
		"-o", filepath.Join(t.TempDir(), "host"), "-x", "c++", "-", "-I", folder, "-L", folder, "-lshmetrics")
	compiler.Stdin = strings.NewReader("#include <shmetrics.h>\nint main() { return shmetrics_abi() != SHMETRICS_ABI; }")

	out, err := compiler.CombinedOutput()

	if err != nil {
		t.Fatalf("g++: %v\n%s", err, out)
	}
}

func TestCAndGoCountAlike(t *testing.T) {
	t.Parallel()
	host := buildHost(t, nginxtest.Install(t))
	reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 1 << 20})
	for i, steps := range [][]float64{
		{1, 2, 0},
		{0.1, 0.2, 0.3},
		{1, 0.5, 1},
		{1 << 53, 1, 1, 1}, // a float would drop the ones
		{1 << 53, 0.5, 1, 1},
		{1<<62 - 512, 255, 255, 1, 1, 300, 300}, // and here a float takes over
		{1<<62 - 512, 1<<62 - 512, 1<<62 - 512},
		{1 << 62, 300, 300},
		{1 << 63, 1 << 64},
		{math.SmallestNonzeroFloat64, math.Copysign(0, -1)},
		{math.MaxFloat64, math.MaxFloat64, 1},
		{math.Inf(1)},
		{3, -1, math.NaN(), math.Inf(-1)},
	} {
		name := fmt.Sprint("case", i)
		vec := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: name}, []string{"by"}))
		args := []string{"count", reg.Path(), name}
		for _, step := range steps {
			vec.WithLabelValues("go").Add(step)
			args = append(args, strconv.FormatFloat(step, 'x', -1, 64))
		}
		text, err := host(args...)
		testseg.NoError(t, err)
		values := regexp.MustCompile(name + `\{by="c"\} (.*)\n` + name + `\{by="go"\} (.*)\n`).FindStringSubmatch(text)
		if values == nil {
			t.Errorf("after %v the page lacks a series of %s", steps, name)
		} else if values[1] != values[2] {
			t.Errorf("after %v C has counted %s, and Go %s", steps, values[1], values[2])
		}
	}
}

func TestCHostIsToldWhy(t *testing.T) {
	t.Parallel()
	got, err := buildHost(t, nginxtest.Install(t))("count", testseg.Path(t), "no good")
	if err == nil {
		t.Error("the host exited with status 0")
	}
	if !strings.HasPrefix(got, `status 1 register counter "no good"`) {
		t.Errorf("the host ended with %v: %s", err, got)
	}
}

func TestFollowerMakesOnlyAFileThatTheWorkersGroupCanWrite(t *testing.T) {
	t.Parallel()
	host := buildHost(t, nginxtest.Install(t))
	path := testseg.Path(t)
	got, _ := host("follow", path)
	wantEqual(t, "the result with no segment", got, "status 3 open segment "+path+": no worker has created it yet")

	gid := os.Getgid()
	if os.Getuid() == 0 {
		gid = 65534
	}
	reg := testseg.Open(t, path, metrics.Options{Size: 1 << 20, Mode: 0o600, Group: strconv.Itoa(gid)})
	testseg.NoError(t, reg.Close())
	_, err := host("follow", path)
	testseg.NoError(t, err)
	info, err := os.Stat(path)
	testseg.NoError(t, err)
	if info.Mode() != 0o660 {
		t.Errorf("the new segment's mode is %v, want 0660", info.Mode())
	}
	if got := int(info.Sys().(*syscall.Stat_t).Gid); got != gid {
		t.Errorf("the new segment's group is %d, want %d", got, gid)
	}
}
