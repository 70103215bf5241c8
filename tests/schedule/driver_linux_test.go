//go:build failpoints

package schedule

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

type process struct {
	cmd    *exec.Cmd
	input  io.Writer
	output *bufio.Scanner
}

func (d *driver) startProcess(cmd *exec.Cmd) *process {
	cmd.Env = append(os.Environ(), segmentVariable+"="+d.path)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Stderr = os.Stderr
	p := &process{cmd, metrics.Must(cmd.StdinPipe()), bufio.NewScanner(metrics.Must(cmd.StdoutPipe()))}
	expect.NoError(d.t, cmd.Start())
	return p
}

// An actor is the driver's side of one worker process.
type actor struct {
	index int
	// inGo runs every command, unless the worker is in C. It then only sweeps and operates.
	inGo, inC *process
	busy      *process // the one that got the last command
	spelling  cActor

	newDefinition bool
	registered    bool
	program       int
	inFlight      []pair
	mayHaveLost   map[string]bool // by family: a deletion may have taken one of its Incs
}

// A driver runs one schedule.
type driver struct {
	t       *testing.T
	random  *rand.Rand
	path    string
	exp     *testseg.Exporter
	model   *model
	actors  [maxActors]*actor
	history []string
	// programs is how many the actors belong to.
	programs int
	// abandoned counts the Incs of killed actors, by family and program.
	abandoned map[string]*[maxPrograms]int

	// latest is the actor whose definition the page must show, or nil if that is open.
	latest *actor
	// registeringAlone is the actor whose registration no other has overlapped so far.
	registeringAlone *actor
	// clearOnStart is the ClearOnRestart of the actors that start during a restart.
	clearOnStart metrics.Clear
}

func newDriver(t *testing.T, seed uint64) *driver {
	d := &driver{t: t, random: rand.New(rand.NewPCG(seed, 0)), path: testseg.Path(t)}
	d.programs = 1 + int(seed%maxPrograms)
	d.abandoned = map[string]*[maxPrograms]int{paired: {}, pairedDefault: {}, pairedShared: {}}
	d.model = newModel(d.isRegistered)
	d.exp = testseg.Export(t, d.path)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the schedule:\n" + strings.Join(d.history, "\n"))
		}
		for _, a := range d.liveActors() {
			d.kill(a)
		}
	})
	return d
}

func (d *driver) liveActors() (actors []*actor) {
	for _, a := range d.actors {
		if a != nil {
			actors = append(actors, a)
		}
	}
	return actors
}

func (d *driver) isRegistered(newDefinition bool) bool {
	for _, a := range d.liveActors() {
		if a.registered && a.newDefinition == newDefinition {
			return true
		}
	}
	return false
}

func (d *driver) isPaused(a *actor) bool { return d.model.running[a.index] != nil }

// start starts an actor, and has it begin to register.
func (d *driver) start(index, pause int) {
	a := &actor{index: index, spelling: cActor{path: d.path}, program: index % d.programs, mayHaveLost: map[string]bool{}}
	d.model.followed.programs[index] = a.program
	if !slices.ContainsFunc(d.liveActors(), func(other *actor) bool { return other.program == a.program }) {
		d.model.followed.restart(a.program, d.programs == 1)
	}
	if d.random.IntN(2) == 0 {
		d.history = append(d.history, fmt.Sprintf("actor %d is in C", index))
		a.inC = d.startProcess(ctest.Command(d.t))
	}

	d.latest = nil
	d.registeringAlone = a
	for _, other := range d.liveActors() {
		if !other.registered {
			d.registeringAlone = nil
		}
	}
	d.actors[index] = a
	definition := d.random.IntN(2)
	a.newDefinition = definition == 1
	d.begin(a, pause, command{verb: "register"}, definition, d.random.IntN(2), a.program, d.clearOnStart)
}

// begin gives an actor a command. It returns when that is done, or paused at the given failpoint.
func (d *driver) begin(a *actor, pause int, c command, arguments ...any) {
	c.began = d.model.now
	d.model.running[a.index] = &c
	if a.inC != nil && slices.Contains(workerVerbs, c.verb) {
		a.busy = a.inC
		d.send(a, pause, a.spelling.spell(c.verb, arguments))
		return
	}
	if a.inGo == nil {
		a.inGo = d.startProcess(exec.Command(os.Args[0]))
	}
	a.busy = a.inGo
	d.send(a, pause, fmt.Sprintln(append([]any{c.verb}, arguments...)...))
}

func (d *driver) resume(a *actor, pause int) { d.send(a, pause, "resume\n") }

func (d *driver) send(a *actor, pause int, line string) {
	d.model.advance()
	d.noteLosses()
	line = fmt.Sprint(pause, int(d.model.now.Seconds()), " ", line)
	metrics.Must(io.WriteString(a.busy.input, line))
	answered := a.busy.output.Scan()
	answer := a.busy.output.Text()
	d.history = append(d.history, fmt.Sprintf("actor %d: %s: %s", a.index, strings.TrimSpace(line), answer))
	expect.True(d.t, answered)
	if strings.HasPrefix(answer, "paused ") {
		return
	}
	expect.Equal(d.t, answer, "done")
	d.model.finish(a.index)
	a.registered = true
	if d.registeringAlone == a {
		d.latest = a
		d.registeringAlone = nil
	}
}

func (d *driver) kill(a *actor) {
	d.history = append(d.history, fmt.Sprintf("actor %d: killed", a.index))
	for _, p := range []*process{a.inGo, a.inC} {
		if p != nil {
			expect.NoError(d.t, p.cmd.Process.Kill())
			_ = p.cmd.Wait() // it reports the kill
		}
	}
	d.abandonPairs(a)
	d.actors[a.index] = nil
	d.model.kill(a.index)
	if d.latest == a {
		d.latest = nil
	}
}

// finishAll runs every paused command to its end.
func (d *driver) finishAll() {
	for _, a := range d.liveActors() {
		if d.isPaused(a) {
			d.resume(a, never)
		}
	}
}

// never is the failpoint at which to pause a command that should run to its end.
const never = 0
