package nginx

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

func procFile(t *testing.T, pid int, name string) string {
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	testseg.NoError(t, err)
	return string(content)
}

func TestMasterNeverLoadsTheLibrary(t *testing.T) {
	c := site{init: `
		prometheus = require("prometheus").init("m", {segment = "SEGMENT"})
		prometheus:init_worker()
		c = prometheus:counter("c")
		c:inc() c:del() c:reset() c:inc(5)
		prometheus:metric_data()`} // with no init_worker, a worker attaches at its first call
	s := start(t, c)
	s.reload(c)
	s.runInBothWorkers(`c:inc()`)
	s.page().want(7, "c")
	for _, pid := range append(s.Workers(), s.PID()) {
		maps := procFile(t, pid, "maps")
		for _, file := range []string{"libshmetrics.so", filepath.Dir(s.segment)} {
			if got, want := strings.Contains(maps, file), pid != s.PID(); got != want {
				t.Errorf("process %d of master %d maps %s: %v", pid, s.PID(), file, got)
			}
		}
	}
}

func TestForkedChildCountsToo(t *testing.T) {
	s := start(t, declaring(`c = prometheus:counter("c", "", {"k"})`))
	s.run(0, `
		local ffi = require("ffi")
		ffi.cdef("int fork(void); void _exit(int); int waitpid(int, int *, int);")
		c:inc(1, {"cached"})
		local child = ffi.C.fork()
		if child == 0 then
			c:inc(10, {"cached"})
			c:inc(10, {"new"})
			ffi.C._exit(0)
		end
		ffi.C.waitpid(child, nil, 0)
		c:inc(1, {"cached"})`)
	p := s.page()
	p.want(12, "c", "k", "cached")
	p.want(10, "c", "k", "new")
	p.want(2, "shmetrics_workers")
}

var statusField = regexp.MustCompile(`(?m)^(Threads|SigCgt|SigIgn|SigBlk):.*$`)

// traits returns what a runtime would change in a process.
func traits(t *testing.T, pid int) string {
	return strings.Join(statusField.FindAllString(procFile(t, pid, "status"), -1), "\n") + procFile(t, pid, "limits")
}

func TestWorkerGainsNoThreadHandlerOrLimit(t *testing.T) {
	s := start(t, site{})
	pid := s.number("ngx.worker.pid()")
	before := traits(t, pid)

	s.run(0, declaring(`prometheus:counter("c"):inc() prometheus:collect()`).initWorker)
	wantEqual(t, "the worker", traits(t, pid), before)
}

func TestGracefulQuitFinishesAndCountsARequest(t *testing.T) {
	c := declaring(`c = prometheus:counter("c")`)
	c.server = `location / {
		content_by_lua_block {
			ngx.print("begun ") ngx.flush(true)
			while not ngx.worker.exiting() do ngx.sleep(0.01) end
			ngx.print("and ended")
		}
		log_by_lua_block { c:inc() }
	}`
	s := start(t, c)
	resp, err := client.Get("http://" + s.addr)
	testseg.NoError(t, err)
	defer resp.Body.Close()
	s.Stop(syscall.SIGQUIT)
	body, err := io.ReadAll(resp.Body)
	testseg.NoError(t, err)
	if resp.StatusCode != http.StatusOK {
		t.Fatal(resp.Status)
	}
	wantEqual(t, "the response", string(body), "begun and ended")
	parse(t, string(testseg.Export(t, s.segment).Bytes(exporter.Text))).want(1, "c")
}

// os.execute blocks SIGCHLD while it waits, so that nginx's handler does not reap its child.
func TestOsExecuteGetsItsChildsStatus(t *testing.T) {
	wantEqual(t, "the number of statuses", start(t, declaring("")).run(0, `
		local got = 0
		for _ = 1, 300 do
			local ok, _, code = os.execute("exit 3")
			got = got + ((code == 3 or ok == 3 * 256) and 1 or 0)
		end
		ngx.print(got)`), "300")
}

// OpenResty's ngx.pipe waits for children with a signalfd.
func TestSignalfdGetsEverySIGCHLD(t *testing.T) {
	c := declaring(`prometheus:counter("c"):inc() prometheus:metric_data()`)
	c.initWorker = `
		ffi = require("ffi")
		ffi.cdef([[int sigprocmask(int, void *, void *); int signalfd(int, void *, int);
			long read(int, void *, size_t); int fork(void); void _exit(int); int waitpid(int, int *, int);]])
		local SIG_BLOCK, SFD_NONBLOCK, only_sigchld = 0, 0x800, ffi.new("uint64_t[16]", {2 ^ 16, 0})
		ffi.C.sigprocmask(SIG_BLOCK, only_sigchld, nil)
		signals = ffi.C.signalfd(-1, only_sigchld, SFD_NONBLOCK)
		` + c.initWorker
	wantEqual(t, "the number of children heard of", start(t, c).run(0, `
		local info, heard = ffi.new("char[128]"), 0
		while heard < 20 do
			local child, deadline = ffi.C.fork(), ngx.now() + 20
			if child == 0 then ffi.C._exit(0) end
			repeat ngx.sleep(0.005) until ffi.C.read(signals, info, 128) == 128 or ngx.now() > deadline
			if ngx.now() > deadline or ffi.C.waitpid(child, nil, 0) ~= child then break end
			heard = heard + 1
		end
		ngx.print(heard)`), "20")
}

// Each request then has a Lua state of its own, and loads the module anew.
func TestNothingGrowsWithoutTheCodeCache(t *testing.T) {
	s := prepare(t)
	s.expectedErrors = append(s.expectedErrors, regexp.MustCompile("lua_code_cache is off"))
	s.start(site{http: "lua_code_cache off;"})
	const requests = 50
	const count = `local prometheus = require("prometheus").init("m", {segment = "SEGMENT"})
		local c = prometheus:counter("c", "Help.", {"k"})
		for i = 1, 200 do c:inc(1, {("x"):rep(3000) .. i}) end
		ngx.print(ngx.timer.pending_count(), " ", io.open("/proc/self/statm"):read("*a"):match(" (%d+)"))`
	measure := func() (timers, residentMiB int) {
		_, err := fmt.Sscan(s.run(0, count), &timers, &residentMiB)
		expect.NoError(t, err)
		return timers, residentMiB * os.Getpagesize() >> 20
	}
	measure()
	timersBefore, memoryBefore := measure()

	for range requests - 3 {
		measure()
	}
	timers, memory := measure()

	expect.Equal(t, timers, timersBefore)
	expect.Less(t, memory-memoryBefore, 10) // the requests' label values alone take 30
	exp := testseg.Export(t, s.segment)
	exp.Want(1, "shmetrics_workers")
	expect.Equal(t, exp.Page().Sum("c"), 200*requests)
}
