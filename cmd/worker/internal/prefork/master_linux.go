package prefork

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/shmetrics/shmetrics/cmd/internal/stopsignal"
)

// groupSignalDelay is how long the master waits before it acts on a worker that
// a stop signal ended. If the signal went to the whole process group, the
// master's own copy arrives meanwhile.
const groupSignalDelay = 100 * time.Millisecond

// A generation is the workers that one start or reload asked for.
type generation struct {
	id     int
	binary *binary
	ready  int // how many workers have reported that they are ready
}

// A master's state belongs to the goroutine that runs loop. Other goroutines
// hand it work through events.
type master struct {
	Config
	path     string
	listener *os.File
	events   chan func()

	children     map[*child]struct{}
	generations  int
	serving      *generation // nil until the first is ready, and when stopping
	starting     *generation
	reloadQueued bool
	stopping     bool
	err          error
}

func runMaster(config Config) error {
	// The kernel kills a child when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	stop, force := stopsignal.Notify()

	path, err := ownPath()
	if err != nil {
		return err
	}
	listener, addr, err := listen(config.Listen)
	if err != nil {
		return err
	}
	config.Logger.Info("Listening", "address", addr.String(), "pid", os.Getpid())
	m := &master{Config: config, path: path, listener: listener, events: make(chan func()), children: map[*child]struct{}{}}
	m.reload()
	return m.loop(reloads, stop.Done(), force.Done())
}

func (m *master) loop(reloads <-chan os.Signal, stop, force <-chan struct{}) error {
	for !m.stopping || len(m.children) > 0 {
		select {
		case <-reloads:
			m.reload()
		case <-stop:
			stop = nil
			m.stop()
		case <-force:
			force = nil
			m.stop()
			m.kill()
		case event := <-m.events:
			event()
		}
	}
	return m.err
}

// after runs event on the loop's goroutine once delay has passed.
func (m *master) after(delay time.Duration, event func()) {
	time.AfterFunc(delay, func() { m.events <- event })
}

func (m *master) reload() {
	// The binary may have changed since the starting generation opened it, so
	// a reload in the meantime is put off, not dropped.
	m.reloadQueued = m.starting != nil
	if m.reloadQueued {
		m.Logger.Info("Reload queued", "after", m.starting.id)
		return
	}
	if m.stopping {
		return
	}
	m.generations++
	m.starting = &generation{id: m.generations}
	m.Logger.Info("Generation starting", "generation", m.generations, "workers", m.Workers)
	if err := m.startWorkers(m.starting); err != nil {
		m.failReload(err)
	}
}

func (m *master) startWorkers(g *generation) (err error) {
	if g.binary, err = openBinary(m.path); err != nil {
		return err
	}
	for range m.Workers {
		if err := m.startWorker(g, 0); err != nil {
			return err
		}
	}
	return nil
}

func (m *master) startWorker(g *generation, failures int) error {
	c, err := startChild(g, m.listener)
	if err != nil {
		return err
	}
	c.failures = failures
	m.children[c] = struct{}{}
	m.log(slog.LevelInfo, "Worker started", c)
	go func() {
		err := c.watch(m.StartTimeout, func() { m.events <- func() { m.onReady(c) } })
		if endedByStopSignal(err) {
			time.Sleep(groupSignalDelay)
		}
		m.events <- func() { m.onExit(c, err) }
	}()
	return nil
}

func (m *master) onReady(c *child) {
	c.readyAt = time.Now()
	m.log(slog.LevelInfo, "Worker ready", c)
	c.generation.ready++
	if c.generation != m.starting || c.generation.ready < m.Workers {
		return
	}
	m.retire(m.serving)
	m.serving = m.starting
	m.Logger.Info("Generation ready", "generation", m.serving.id)
	m.endReload()
}

// failReload gives up on the starting generation. With no other
// generation serving, the master stops.
func (m *master) failReload(cause error) {
	if m.serving == nil {
		m.err = fmt.Errorf("start workers: %w", cause)
		m.stop()
		return
	}
	m.retire(m.starting)
	m.Logger.Error("Generation failed", "generation", m.starting.id, "serving", m.serving.id, "err", cause)
	m.endReload()
}

func (m *master) endReload() {
	m.starting = nil
	if m.reloadQueued {
		m.reload()
	}
}

// retire tells a generation's workers to finish their connections and exit.
func (m *master) retire(g *generation) {
	if g == nil {
		return
	}
	g.binary.close()
	for c := range m.children {
		if c.generation == g {
			c.retire()
		}
	}
}

func (m *master) onExit(c *child, err error) {
	delete(m.children, c)
	// A worker that is still starting has no signal handler, and no request to lose.
	if err == nil || m.stopping && endedByStopSignal(err) {
		m.log(slog.LevelInfo, "Worker exited", c)
	} else {
		m.log(slog.LevelWarn, "Worker died", c, slog.Any("err", err))
	}
	switch c.generation {
	case m.starting:
		if err == nil {
			err = errExited
		}
		m.failReload(err)
	case m.serving:
		m.replace(c.generation, c.failuresInARow())
	}
}

// replace starts a worker in the place of one that has exited, after a backoff.
func (m *master) replace(g *generation, failures int) {
	delay := backoff(failures)
	m.Logger.Info("Replacing worker", "generation", g.id, "delay", delay)
	m.after(delay, func() {
		if g != m.serving {
			return
		}
		if err := m.startWorker(g, failures); err != nil {
			m.Logger.Error("Cannot start worker", "generation", g.id, "err", err)
			m.replace(g, failures+1)
		}
	})
}

// backoff is the wait after a worker's nth failure in a row.
func backoff(n int) time.Duration {
	if n <= 1 {
		return 0
	}
	return min(100*time.Millisecond<<min(n-2, 10), 10*time.Second)
}

func (m *master) stop() {
	if m.stopping {
		return
	}
	m.Logger.Info("Shutting down")
	m.stopping = true
	m.serving = nil
	m.starting = nil
	m.listener.Close()
	for c := range m.children {
		c.signal(syscall.SIGTERM)
	}
	m.after(m.ShutdownTimeout, m.kill)
}

func (m *master) kill() {
	if m.err == nil {
		m.err = fmt.Errorf("killed %d workers that had not finished", len(m.children))
	}
	for c := range m.children {
		c.signal(syscall.SIGKILL)
	}
}

func (m *master) log(level slog.Level, msg string, c *child, more ...slog.Attr) {
	attrs := []slog.Attr{slog.Int("pid", c.cmd.Process.Pid), slog.Int("generation", c.generation.id)}
	m.Logger.LogAttrs(context.Background(), level, msg, append(attrs, more...)...)
}
