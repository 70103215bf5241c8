package kernel

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

const (
	cpuName   = "shmetrics_worker_cpu_seconds_total"
	delayName = "shmetrics_worker_run_queue_delay_seconds_total"
)

func thisProcess() []Process { return []Process{{Slot: 3, PID: os.Getpid()}} }

func TestWorkersAreLabelledAndTheUnreadableLeftOut(t *testing.T) {
	pid := os.Getpid()
	page := scrape(t, NewWorkerCollector(func() []Process {
		return []Process{
			{Slot: 0, PID: pid}, {Slot: 0, PID: pid}, {Segment: "a\xff", Slot: 0, PID: pid},
			{Slot: 1, PID: math.MaxInt32}, {Slot: 2, PID: 0},
		}
	}))
	if len(page.Families) != 4 {
		t.Fatalf("got %v, want four families", page.Families)
	}
	for name := range page.Families {
		if _, ok := page.Value(name, "worker", "0"); !ok {
			t.Errorf("%s lacks the worker of the unnamed segment: %v", name, page.Samples(name))
		}
		if _, ok := page.Value(name, "worker", "0", "shmetrics_segment", "a\uFFFD"); !ok {
			t.Errorf("%s lacks the worker of the named segment: %v", name, page.Samples(name))
		}
		if page.Count(name) != 2 {
			t.Errorf("%s has %v, want two samples", name, page.Samples(name))
		}
	}
}

func TestDescriptorsAndMemoryFollowTheProcess(t *testing.T) {
	c := NewWorkerCollector(thisProcess)
	before := scrape(t, c)
	for range 10 {
		f, err := os.Open(os.DevNull)
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
	}
	const size = 64 << 20
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE|unix.MAP_POPULATE)
	if err != nil {
		t.Fatal(err)
	}
	after := scrape(t, c)
	if err := unix.Munmap(memory); err != nil {
		t.Fatal(err)
	}
	growth := func(name string) float64 { return after.Sum(name) - before.Sum(name) }
	if got := growth("shmetrics_worker_open_fds"); got != 10 {
		t.Errorf("%v more descriptors, want 10", got)
	}
	if got := growth("shmetrics_worker_resident_memory_bytes"); math.Abs(got-size) > size/4 {
		t.Errorf("%v more bytes, want about %d", got, size)
	}
}

func cpuTime(t *testing.T, clock int32) time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(clock, &now); err != nil {
		t.Error(err)
	}
	return time.Duration(now.Nano())
}

// runThreadsOnOneCPU makes threads share one CPU until each has used 50 ms of it. They end
// when exit is closed.
func runThreadsOnOneCPU(t *testing.T, threads int, exit <-chan struct{}) (tids []int) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads + 1))
	var allowed, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	for cpu := 0; one.Count() == 0; cpu++ {
		if allowed.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	tids = make([]int, threads)
	var spinning sync.WaitGroup
	spinning.Add(threads)
	for i := range tids {
		go func() {
			runtime.LockOSThread() // never undone, so the thread ends with the goroutine
			tids[i] = syscall.Gettid()
			if err := unix.SchedSetaffinity(0, &one); err != nil {
				t.Error(err)
			}
			end := cpuTime(t, unix.CLOCK_THREAD_CPUTIME_ID) + 50*time.Millisecond
			for cpuTime(t, unix.CLOCK_THREAD_CPUTIME_ID) < end {
				continue
			}
			spinning.Done()
			<-exit
		}()
	}
	spinning.Wait()
	return tids
}

func TestRunQueueDelayCoversAllThreadsAndOutlivesThem(t *testing.T) {
	c := NewWorkerCollector(thisProcess)
	before := scrape(t, c)
	exit := make(chan struct{})
	tids := runThreadsOnOneCPU(t, 4, exit)
	during := scrape(t, c)
	close(exit)
	// Even one after the other, four threads wait 0 + 50 + 100 + 150 ms.
	if got := during.Sum(delayName) - before.Sum(delayName); got < 0.15 {
		t.Errorf("run-queue delay grew by %v s, want 0.15 or more", got)
	}
	want := cpuTime(t, unix.CLOCK_PROCESS_CPUTIME_ID).Seconds()
	if got := during.Sum(cpuName); math.Abs(got-want) > 0.05 {
		t.Errorf("CPU time is %v s, want about %v", got, want)
	}

	proctest.Eventually(t, func() error {
		for _, tid := range tids {
			if _, err := os.Stat(fmt.Sprint("/proc/self/task/", tid)); err == nil && tid != os.Getpid() {
				return fmt.Errorf("thread %d still runs", tid)
			}
		}
		return nil
	})
	if after := scrape(t, c); after.Sum(delayName) < during.Sum(delayName) {
		t.Errorf("run-queue delay fell from %v to %v", during.Sum(delayName), after.Sum(delayName))
	}
}

func TestCountersContinueWhenAnotherProcessTakesASlot(t *testing.T) {
	workers := thisProcess()
	c := NewWorkerCollector(func() []Process { return workers })
	before := scrape(t, c)
	workers[0].PID = proctest.Start(t, "sleep", "60").PID()
	after := scrape(t, c)
	for _, name := range []string{cpuName, delayName} {
		if after.Count(name) != 1 {
			t.Errorf("%s has %v, want one sample", name, after.Samples(name))
		}
		if after.Sum(name) < before.Sum(name) {
			t.Errorf("%s went from %v to %v", name, before.Samples(name), after.Samples(name))
		}
	}
	workers = nil
	if gone := scrape(t, c); len(gone.Families) != 0 {
		t.Errorf("without workers: %v", gone.Families)
	}
}
