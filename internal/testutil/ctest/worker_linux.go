package ctest

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// Emulated says that the workers run under qemu.
var Emulated = os.Getenv("SHMETRICS_TEST_C") == "arm64"

// compiler returns the settings with which make builds the actor.
func compiler() []string {
	switch os.Getenv("SHMETRICS_TEST_C") {
	case "arm64":
		return []string{"CC=aarch64-linux-gnu-gcc", "CFLAGS=-O2 -static -Wl,--no-warnings"}
	case "zig": // as "make dist" compiles
		return []string{"CC=zig cc -target x86_64-linux-gnu.2.17", "CFLAGS=-O2"}
	}
	return []string{"CC=gcc", "CFLAGS=-g -fsanitize=address,undefined -fno-sanitize-recover=all"}
}

// Command returns a command that runs a worker.
func Command(t testing.TB) *exec.Cmd {
	t.Helper()
	return command(t, compiler())
}

func command(t testing.TB, compiler []string) *exec.Cmd {
	t.Helper()
	proctest.Require(t, "gcc")
	folder := proctest.Make(t, append(compiler, "LIB_OUT="+proctest.Out, proctest.Out+"/actor")...)
	actor := filepath.Join(folder, "actor")
	cmd := exec.Command(actor)
	if Emulated {
		cmd = exec.Command("qemu-aarch64", actor)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Stderr = os.Stderr
	return cmd
}

// List returns texts as one argument.
func List(texts ...string) string {
	if len(texts) == 0 {
		return "-"
	}
	var items []string
	for _, text := range texts {
		var item strings.Builder
		for _, b := range []byte(text) {
			fmt.Fprintf(&item, "%%%02x", b)
		}
		items = append(items, item.String())
	}
	return strings.Join(items, ",")
}

// A Worker is a running actor. It and any child of its end with the test.
type Worker struct {
	t      testing.TB
	cmd    *exec.Cmd
	input  *os.File
	output *os.File
	lines  *bufio.Reader
}

// Start starts a worker, with further variables in its environment.
func Start(t testing.TB, variables ...string) *Worker {
	t.Helper()
	return start(t, Command(t), variables)
}

// StartLimited starts a worker with a soft and a hard limit on its address space, in bytes.
func StartLimited(t testing.TB, soft, hard uint64) *Worker {
	t.Helper()
	withoutSanitizers := []string{"CC=gcc", "CFLAGS=-O0"} // which reserve terabytes
	w := start(t, command(t, withoutSanitizers), nil)
	expect.NoError(t, unix.Prlimit(w.PID(), unix.RLIMIT_AS, &unix.Rlimit{Cur: soft, Max: hard}, nil))
	return w
}

func start(t testing.TB, cmd *exec.Cmd, variables []string) *Worker {
	t.Helper()
	w := &Worker{t: t, cmd: cmd}
	// Pipes of our own, since those of exec close when a parent dies.
	stdin, input, err := os.Pipe()
	expect.NoError(t, err)
	output, stdout, err := os.Pipe()
	expect.NoError(t, err)
	w.input = input
	w.output = output
	w.lines = bufio.NewReader(output)
	w.cmd.Stdin = stdin
	w.cmd.Stdout = stdout
	w.cmd.Env = append(os.Environ(), variables...)
	expect.NoError(t, errors.Join(w.cmd.Start(), stdin.Close(), stdout.Close()))
	t.Cleanup(func() {
		expect.NoError(t, errors.Join(input.Close(), output.Close()))
		w.Kill()
	})
	return w
}

// PID returns the id of the process that Start started.
func (w *Worker) PID() int { return w.cmd.Process.Pid }

// Kill kills that process, and leaves any child of its.
func (w *Worker) Kill() {
	_ = w.cmd.Process.Kill() // fails only if it has ended
	_ = w.cmd.Wait()         // it reports the kill
}

func (w *Worker) send(commands string) string {
	w.t.Helper()
	_, err := fmt.Fprintln(w.input, "0 0", commands)
	expect.NoError(w.t, errors.Join(err, w.output.SetReadDeadline(time.Now().Add(proctest.Timeout))))
	line, err := w.lines.ReadString('\n')
	if err != nil {
		w.t.Fatalf("no answer to %.200s: %v", commands, err)
	}
	return strings.TrimSuffix(line, "\n")
}

// Ask runs commands to their end, and returns what they answer.
func (w *Worker) Ask(format string, args ...any) string {
	w.t.Helper()
	answer, done := strings.CutPrefix(w.send(fmt.Sprintf(format, args...)), "done")
	expect.True(w.t, done)
	return strings.TrimPrefix(answer, " ")
}

// Do runs commands that must answer nothing.
func (w *Worker) Do(format string, args ...any) {
	w.t.Helper()
	expect.Equal(w.t, w.Ask(format, args...), "")
}

// PauseAt runs commands up to a failpoint. The command "resume" goes on.
func (w *Worker) PauseAt(failpoint, commands string) {
	w.t.Helper()
	expect.Equal(w.t, w.send("at "+failpoint+"; "+commands), "paused "+failpoint)
}
