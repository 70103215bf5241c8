package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// privileged returns the path of the real command, built from this tree.
func privileged() string {
	return filepath.Join(must(proctest.Root()), "build", "bench", "privileged")
}

func buildPrivileged() {
	check(exec.Command("go", "build", "-C", must(proctest.Root()), "-o", privileged(), "./cmd/privileged").Run())
}

// A process is a child that runs until its scope ends.
type process struct{ pid int }

func startProcess(s *scope, cmd *exec.Cmd) process {
	check(cmd.Start())
	s.onExit(func() {
		check(cmd.Process.Kill())
		_ = cmd.Wait() // reports the kill
	})
	return process{cmd.Process.Pid}
}

// memory returns the anonymous resident bytes. A segment's pages are not among them.
func (p process) memory() float64 {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid)))
	kibibytes := regexp.MustCompile(`RssAnon:\s*(\d+)`).FindSubmatch(status)
	if kibibytes == nil { // it has exited
		return 0
	}
	return 1024 * must(strconv.ParseFloat(string(kibibytes[1]), 64))
}

// memoryAdded returns the most that the process grew by while fn ran.
func (p process) memoryAdded(fn func()) float64 {
	before := p.memory()
	done := make(chan struct{})
	peak := make(chan float64)
	go func() {
		most := before
		for {
			select {
			case <-done:
				peak <- max(most, p.memory())
				return
			case <-time.After(5 * time.Millisecond):
				most = max(most, p.memory())
			}
		}
	}()
	fn()
	close(done)
	return <-peak - before
}

// processorTime returns the nanoseconds that the process's threads have run for.
func (p process) processorTime() (nanoseconds float64) {
	for _, path := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.pid))) {
		fields := strings.Fields(string(must(os.ReadFile(path))))
		nanoseconds += must(strconv.ParseFloat(fields[0], 64))
	}
	return nanoseconds
}

// processorTimeOf returns the nanoseconds that the process ran for while fn did.
func (p process) processorTimeOf(fn func()) float64 {
	before := p.processorTime()
	fn()
	return p.processorTime() - before
}

// An exporterProcess is a running privileged.
type exporterProcess struct {
	process
	address, url string
}

// startExporter returns as soon as the command, which must have been built, listens.
func startExporter(s *scope, segment string) exporterProcess {
	cmd := exec.Command(privileged(), "--segment", segment, "--web.listen-address", "127.0.0.1:0")
	log := bufio.NewReader(must(cmd.StderrPipe()))
	started := startProcess(s, cmd)
	var address []string
	for address == nil {
		address = regexp.MustCompile(`Listening on.* address=(\S+)`).FindStringSubmatch(must(log.ReadString('\n')))
	}
	return exporterProcess{started, address[1], "http://" + address[1]}
}

// scrape fetches the page as Prometheus does.
func (p exporterProcess) scrape() { fetch(p.url+"/metrics", "gzip") }
