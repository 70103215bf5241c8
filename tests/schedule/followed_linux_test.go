//go:build failpoints

package schedule

import (
	"cmp"
	"maps"
	"slices"

	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
)

const (
	maxPrograms = 2
	noProgram   = -1
)

// A deadShare is a killed actor's share of a default gauge.
type deadShare struct {
	value   float64 // zero in an unused place
	program int
	ended   bool // a worker of the program has been running since, so a sweep may retire it
}

// A gaugeOutcome is one state that a series of the family followed may be in. Its steps are all positive.
type gaugeOutcome struct {
	base    float64
	byActor [maxActors]float64
	dead    [16]deadShare // sorted, largest first
	claim   int           // the program that wrote it last
	// sharedBy says which programs may have a share in it.
	sharedBy [maxPrograms]bool
	// wrote says which actors have finished a write of it. Their Set(0) is no declaration.
	wrote [maxActors]bool
	// stale means that the claim's program has been gone since the last write. doomed means that its restart must delete the series.
	stale, doomed bool

	isRunning [maxActors]bool // the actor has finished clearing
	applied   [maxActors]bool // the actor's unfinished command has taken effect
	writing   [maxActors]bool // that effect was a write of the series in its present life
	// toZero has, for each actor that is setting the series, whose shares it has yet to zero.
	toZero [maxActors][maxActors]bool
}

// A followedModel is every state that each series of a default gauge may be in. It works as model does.
type followedModel struct {
	outcomes map[string]map[gaugeOutcome]bool // by key
	running  *[maxActors]*command
	programs [maxActors]int
}

func newFollowedModel(running *[maxActors]*command) followedModel {
	m := followedModel{outcomes: map[string]map[gaugeOutcome]bool{}, running: running}
	for _, key := range keys {
		m.outcomes[key] = map[gaugeOutcome]bool{{claim: noProgram}: true}
	}
	return m
}

func (m *followedModel) programRuns(o *gaugeOutcome, program int) bool {
	for actor, runs := range o.isRunning {
		if runs && m.programs[actor] == program {
			return true
		}
	}
	return false
}

func (m *followedModel) value(o gaugeOutcome) float64 {
	total := o.base
	for _, share := range o.byActor {
		total += share
	}
	for _, share := range o.dead {
		if !m.programRuns(&o, share.program) {
			total += share.value
		}
	}
	return total
}

// settled derives what follows from who is running.
func (m *followedModel) settled(o gaugeOutcome) gaugeOutcome {
	o.stale = o.stale || o.claim != noProgram && !m.programRuns(&o, o.claim)
	for i, share := range o.dead {
		o.dead[i].ended = share.value != 0 && (share.ended || m.programRuns(&o, share.program))
	}
	slices.SortFunc(o.dead[:], func(a, b deadShare) int {
		return cmp.Or(cmp.Compare(b.value, a.value), cmp.Compare(a.program, b.program))
	})
	return o
}

func (m *followedModel) writes(actor int, key string) bool {
	c := m.running[actor]
	return c != nil && (c.verb == "add" || c.verb == "set") && c.series == seriesID{family: followed, key: key}
}

// deleted returns the states after a deletion. An update that meets one before it has returned is made again.
func (m *followedModel) deleted(key string, o gaugeOutcome) []gaugeOutcome {
	states := []gaugeOutcome{{claim: noProgram, isRunning: o.isRunning, applied: o.applied}}
	for actor := range maxActors {
		for _, again := range states {
			if m.writes(actor, key) {
				again.applied[actor] = false
				states = append(states, again)
			}
		}
	}
	return states
}

// successors returns the states that one actor's command can lead to from o.
func (m *followedModel) successors(key string, o gaugeOutcome, actor int) []gaugeOutcome {
	switch c := m.running[actor]; {
	case c == nil:
	case c.verb == "register":
		return m.afterStart(key, o, actor)
	case c.verb == "sweep":
		return withoutDead(o, func(share deadShare) bool { return share.ended })
	case m.writes(actor, key):
		return m.afterWrite(o, actor)
	case c.mustApply(seriesID{family: followed, key: key}) && !o.applied[actor]:
		o.applied[actor] = true
		return m.deleted(key, o)
	}
	return nil
}

// withoutDead returns a state for each dead share that may go.
func withoutDead(o gaugeOutcome, mayGo func(deadShare) bool) (states []gaugeOutcome) {
	for i, share := range o.dead {
		if share.value != 0 && mayGo(share) {
			next := o
			next.dead[i] = deadShare{}
			states = append(states, next)
		}
	}
	return states
}

func (m *followedModel) afterStart(key string, o gaugeOutcome, actor int) (states []gaugeOutcome) {
	if o.isRunning[actor] {
		return nil
	}
	program := m.programs[actor]
	heldByOthers := slices.ContainsFunc(o.dead[:], func(share deadShare) bool { return share.value != 0 && share.program != program })
	for other, share := range o.byActor {
		heldByOthers = heldByOthers || share != 0 && m.programs[other] != program
	}
	if o.stale && o.claim == program && !heldByOthers {
		states = m.deleted(key, o)
	}
	if !o.doomed || o.claim != program {
		o.isRunning[actor] = true
		states = append(states, o)
	}
	return states
}

func (m *followedModel) afterWrite(o gaugeOutcome, actor int) []gaugeOutcome {
	c := m.running[actor]
	program := m.programs[actor]
	o.doomed = false
	if o.applied[actor] {
		return m.afterZeroing(o, actor)
	}
	o.sharedBy[program] = o.sharedBy[program] || c.verb == "add"
	claimed := o
	claimed.claim = program
	claimed.stale = false
	if o.claim == noProgram {
		return []gaugeOutcome{claimed}
	}
	written := o
	written.applied[actor] = true
	written.writing[actor] = true
	if c.verb == "add" { // a step of a bound series leaves the claim alone
		written.byActor[actor] += c.step
		return []gaugeOutcome{claimed, written}
	}
	if o.claim != program {
		return []gaugeOutcome{claimed}
	}
	written.base = c.step
	written.stale = false
	for other, share := range o.byActor {
		written.toZero[actor][other] = share != 0 && (c.step != 0 || o.wrote[actor] || other == actor)
	}
	return []gaugeOutcome{written}
}

// afterZeroing returns the states in which a Set has zeroed one more share.
func (m *followedModel) afterZeroing(o gaugeOutcome, actor int) (states []gaugeOutcome) {
	c := m.running[actor]
	if c.verb != "set" {
		return nil
	}
	zeroesAll := c.step != 0 || o.wrote[actor]
	for other := range maxActors {
		if zeroesAll || other == actor {
			next := o
			next.byActor[other] = 0
			next.toZero[actor][other] = false
			states = append(states, next)
		}
	}
	return append(states, withoutDead(o, func(deadShare) bool { return zeroesAll })...)
}

// advance adds every state that the running commands can lead to.
func (m *followedModel) advance() {
	for key, outcomes := range m.outcomes {
		for pending := slices.Collect(maps.Keys(outcomes)); len(pending) > 0; pending = pending[1:] {
			for actor := range maxActors {
				for _, next := range m.successors(key, pending[0], actor) {
					if next = m.settled(next); !outcomes[next] {
						outcomes[next] = true
						pending = append(pending, next)
					}
				}
			}
		}
	}
}

// change replaces each state with what fn makes of it, and drops those for which fn says false.
func (m *followedModel) change(fn func(key string, o *gaugeOutcome) bool) {
	for key, outcomes := range m.outcomes {
		m.outcomes[key] = map[gaugeOutcome]bool{}
		for o := range outcomes {
			if fn(key, &o) {
				m.outcomes[key][m.settled(o)] = true
			}
		}
	}
}

// restart notes that an actor starts while its program has no other. isAlone says that there is no other program.
func (m *followedModel) restart(program int, isAlone bool) {
	m.change(func(key string, o *gaugeOutcome) bool {
		o.doomed = o.doomed || o.claim == program && !o.sharedBy[1-program] && (isAlone || !o.sharedBy[program])
		for actor := range maxActors {
			o.doomed = o.doomed && !m.writes(actor, key)
		}
		return true
	})
}

func (m *followedModel) finish(actor int) {
	c := m.running[actor]
	m.change(func(key string, o *gaugeOutcome) bool {
		isDone := o.applied[actor] || !c.mustApply(seriesID{family: followed, key: key})
		o.wrote[actor] = o.wrote[actor] || o.writing[actor]
		o.writing[actor] = false
		o.applied[actor] = false
		return isDone && o.isRunning[actor] && o.toZero[actor] == [maxActors]bool{}
	})
}

func (m *followedModel) kill(actor int) {
	m.change(func(_ string, o *gaugeOutcome) bool {
		if share := o.byActor[actor]; share != 0 {
			o.dead[len(o.dead)-1] = deadShare{value: share, program: m.programs[actor]}
		}
		o.byActor[actor] = 0
		o.isRunning[actor] = false
		o.wrote[actor] = false
		o.writing[actor] = false
		o.applied[actor] = false
		o.toZero[actor] = [maxActors]bool{}
		for setter := range o.toZero {
			o.toZero[setter][actor] = false
		}
		return true
	})
}

// clear starts every series from nothing.
func (m *followedModel) clear() {
	m.change(func(_ string, o *gaugeOutcome) bool {
		*o = gaugeOutcome{claim: noProgram, isRunning: o.isRunning}
		return true
	})
}

func (d *driver) checkFollowed(page pagetest.Page) {
	m := &d.model.followed
	for _, key := range keys {
		value, _ := page.Value(followed, "k", key, "other", "x")
		matching := maps.Clone(m.outcomes[key])
		maps.DeleteFunc(matching, func(o gaugeOutcome, _ bool) bool { return m.value(o) != value })
		if len(matching) == 0 {
			d.t.Fatalf("%s{%s} is %v, but can only be one of %+v", followed, key, value, m.outcomes[key])
		}
		m.outcomes[key] = matching
	}
}

func (d *driver) beginFollowedUpdate(a *actor) {
	id := seriesID{family: followed, key: pick(d, keys...)}
	switch verb := pick(d, "add", "add", "add", "set", "set", "delete"); verb {
	case "add":
		d.beginAdd(a, id)
	case "set":
		d.beginSet(a, id)
	default:
		d.begin(a, d.pause(), command{verb: verb, series: id}, id.family, id.key)
	}
}

// restartProgram kills the actors of one program. The next one to start is a restart.
func (d *driver) restartProgram(program int) {
	for _, a := range d.liveActors() {
		if a.program == program {
			d.kill(a)
		}
	}
}
