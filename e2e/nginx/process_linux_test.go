package nginx

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/exporter"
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

func TestUseAfterForkIsAnError(t *testing.T) {
	s := start(t, declaring(`c, g, h = prometheus:counter("c", "", {"k"}), prometheus:gauge("g"), prometheus:histogram("h")`))
	s.run(0, `
		local ffi = require("ffi")
		ffi.cdef("int fork(void); void _exit(int);")
		c:inc(1, {"cached"}) g:set(1) h:observe(1)
		if ffi.C.fork() == 0 then
			local refused = 0
			for _, call in ipairs{
				function() return c:inc(1, {"cached"}) end, function() return c:inc(1, {"new"}) end,
				function() return g:set(2) end, function() return g:inc() end, function() return h:observe(1) end,
				function() return c:inc(1) end, function() return c:del({"cached"}) end, function() return c:reset() end,
				function() return prometheus:counter("new"):inc() end,
				function() return require("prometheus").init("m", {segment = "SEGMENT"}):counter("new"):inc() end,
			} do
				local ok, _, problem = pcall(call)
				refused = refused + (ok and tostring(problem):find("forked") and 1 or 0)
			end
			ngx.log(ngx.NOTICE, "the child has ", refused, " refusals and ", #prometheus:metric_data(), " lines")
			ffi.C._exit(0)
		end`)
	wantEqual(t, "the child's result", s.WaitLog(`the child has (.* lines)`)[1], "10 refusals and 0 lines")
	s.expectLog("forked after loading")
	s.run(0, `c:inc(1, {"cached"}) assert(io.popen("true")):close() c:inc(1, {"cached"})`)
	p := s.page()
	p.wantCount(1, "c")
	p.want(3, "c", "k", "cached")
	p.want(1, "g")
	p.want(1, "h_count")
}

var blockedSignals = regexp.MustCompile(`SigBlk:\s*(\w+)`)

// A signal that one of Go's threads took would leave the event loop asleep.
func TestOnlyTheEventLoopTakesNginxsSignals(t *testing.T) {
	s := start(t, declaring(`c = prometheus:counter("c", "", {"k"})`))
	s.runInBothWorkers(`for i = 1, 20000 do c:inc(1, {i}) end prometheus:metric_data()`) // starts the collector's threads
	for _, pid := range s.Workers() {
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		testseg.NoError(t, err)
		if len(threads) < 2 {
			t.Fatalf("worker %d has %d threads, want several", pid, len(threads))
		}
		for _, thread := range threads {
			isEventLoop := thread.Name() == strconv.Itoa(pid)
			status := procFile(t, pid, "task/"+thread.Name()+"/status")
			mask, err := strconv.ParseUint(blockedSignals.FindStringSubmatch(status)[1], 16, 64)
			testseg.NoError(t, err)
			for _, sig := range []syscall.Signal{syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGINT, syscall.SIGUSR1, syscall.SIGWINCH, syscall.SIGALRM} {
				blocked := mask>>(sig-1)&1 == 1
				if blocked == isEventLoop {
					t.Errorf("thread %s of worker %d blocks %v: %v", thread.Name(), pid, sig, blocked)
				}
			}
		}
		testseg.NoError(t, syscall.Kill(pid, syscall.SIGPIPE)) // which nginx ignores, and Go has a handler for
		testseg.NoError(t, syscall.Kill(pid, syscall.SIGUSR1))
		s.WaitLog(fmt.Sprintf(`%d#%[1]d: reopening logs`, pid))
	}
	for _, pid := range s.Workers() {
		testseg.NoError(t, syscall.Kill(pid, syscall.SIGQUIT))
		s.WaitLog(fmt.Sprintf(`worker process %d exited with code 0`, pid))
	}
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

// OpenResty's ngx.pipe waits for children with a signalfd, and Go unblocks SIGCHLD in every thread that it runs in.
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

// nginx never replaces a worker that exits with 2, as a Go program does when it crashes.
func TestCrashedWorkerIsReplaced(t *testing.T) {
	for name, lua := range map[string]string{
		"in the host":    `require("ffi").cast("int *", 8)[0] = 1`,
		"in the library": `require("ffi").load("FOLDER/libshmetrics.so").shmetrics_reset(12345)`,
	} {
		t.Run(name, func(t *testing.T) {
			c := declaring(`c = prometheus:counter("c")`)
			c.server = `location = /crash { content_by_lua_block { c:inc() ` + lua + ` } }`
			s := start(t, c)
			if resp, err := client.Get("http://" + s.addr + "/crash"); err == nil {
				resp.Body.Close()
				t.Fatal("the worker answered", resp.Status)
			}
			s.expectLog(`exited on signal|^panic`)
			s.runInBothWorkers("")
			s.page().want(1, "c")
		})
	}
}
