//go:build failpoints

package schedule

import (
	"maps"
	"time"
)

// The families that every actor declares.
const (
	plain     = "plain_total"     // two labels, in either order
	expiring  = "expiring_total"  // has a TTL
	redefined = "redefined_total" // a counter in its old definition, and a summary in its new one
	histogram = "histogram"
	shared    = "shared"
	live      = "live"     // LiveSum, with a TTL
	followed  = "followed" // a default gauge
	// In these three every Inc gets its Dec. They have a MaxSeries.
	paired        = "paired" // LiveSum, with a TTL
	pairedDefault = "paired_default"
	pairedShared  = "paired_shared"
)

var keys = []string{"a", "b", "c"}

const maxActors = 4

// A seriesID names a series of the model.
type seriesID struct {
	family, key   string
	newDefinition bool // only in the family redefined
}

// An outcome is one state that a series may be in. A missing series counts as zero.
type outcome struct {
	// byActor is each actor's share of a live gauge. Other families use only the first.
	byActor [maxActors]float64
	// applied says whose unfinished command has taken effect on the series.
	applied [maxActors]bool
}

func (o outcome) value() (total float64) {
	for _, v := range o.byActor {
		total += v
	}
	return total
}

// A command is what an actor has begun and not finished.
type command struct {
	verb   string
	series seriesID
	step   float64
	began  time.Duration
}

// A model is every state that each series may be in.
//
// A command takes effect at one instant between its beginning and its end. A
// killed actor's command takes effect before the kill, or never. Each page rules
// out the states that disagree with it, and some state must always remain.
type model struct {
	outcomes  map[seriesID]map[outcome]bool
	running   [maxActors]*command
	now       time.Duration
	lastWrite map[seriesID]time.Duration // when the latest finished write began
	// isRegistered reports whether a live actor has finished registering this definition.
	isRegistered func(newDefinition bool) bool
	followed     followedModel
}

func newModel(isRegistered func(newDefinition bool) bool) *model {
	m := &model{outcomes: map[seriesID]map[outcome]bool{}, lastWrite: map[seriesID]time.Duration{}, isRegistered: isRegistered}
	m.followed = newFollowedModel(&m.running)
	for _, key := range keys {
		for _, family := range []string{plain, expiring, redefined, histogram, shared, live} {
			m.outcomes[seriesID{family, key, false}] = map[outcome]bool{{}: true}
		}
		m.outcomes[seriesID{redefined, key, true}] = map[outcome]bool{{}: true}
	}
	return m
}

// mustApply reports whether a command has to take effect on a series before it ends.
func (c *command) mustApply(id seriesID) bool {
	if c.verb == "reset" {
		id.key = ""
	}
	if c.verb == "purge" {
		id.newDefinition = c.series.newDefinition // it deletes in hidden families too
	}
	return c.series == id
}

// maySweepAway reports whether a sweep may remove a series at this moment.
func (m *model) maySweepAway(id seriesID) bool {
	switch id.family {
	case expiring:
		return m.now-m.lastWrite[id] >= ttl
	case redefined:
		return !m.isRegistered(id.newDefinition)
	}
	return false // a live gauge expires only when it is zero
}

// successors returns the states that one actor's command can lead to from o.
func (m *model) successors(id seriesID, o outcome, actor int) []outcome {
	c := m.running[actor]
	switch {
	case c == nil:
		return nil
	case c.verb == "sweep" && m.maySweepAway(id), c.verb == "unused" && id.family == redefined && m.maySweepAway(id):
		return []outcome{{applied: o.applied}}
	case !c.mustApply(id) || o.applied[actor]:
		return nil
	}
	o.applied[actor] = true
	switch {
	case c.verb == "set" && id.family == live:
		o.byActor[actor] = c.step
	case c.verb != "add":
		return m.deleted(id, o)
	case id.family == live:
		o.byActor[actor] += c.step
	default:
		o.byActor[0] += c.step
	}
	return []outcome{o}
}

// deleted returns the states after a deletion. A gauge update that meets a
// deletion before it has returned is made again, so that its pair still matches.
func (m *model) deleted(id seriesID, o outcome) []outcome {
	states := []outcome{{applied: o.applied}}
	for actor, c := range m.running {
		if id.family != live || c == nil || c.verb != "add" && c.verb != "set" {
			continue
		}
		for _, again := range states {
			again.applied[actor] = false
			states = append(states, again)
		}
	}
	return states
}

// advance adds every state that the running commands can lead to.
func (m *model) advance() {
	m.followed.advance()
	for id, outcomes := range m.outcomes {
		for before := 0; before != len(outcomes); {
			before = len(outcomes)
			for o := range maps.Clone(outcomes) {
				for actor := range maxActors {
					for _, next := range m.successors(id, o, actor) {
						outcomes[next] = true
					}
				}
			}
		}
	}
}

// change replaces each state with what fn makes of it, and drops those for which fn says false.
func (m *model) change(fn func(seriesID, *outcome) bool) {
	for id, outcomes := range m.outcomes {
		m.outcomes[id] = map[outcome]bool{}
		for o := range outcomes {
			if fn(id, &o) {
				m.outcomes[id][o] = true
			}
		}
	}
}

// finish ends an actor's command.
func (m *model) finish(actor int) {
	m.followed.finish(actor)
	c := m.running[actor]
	m.change(func(id seriesID, o *outcome) bool {
		possible := o.applied[actor] || !c.mustApply(id)
		o.applied[actor] = false
		return possible
	})
	if c.verb == "add" {
		m.lastWrite[c.series] = max(m.lastWrite[c.series], c.began)
	}
	m.running[actor] = nil
}

// kill ends an actor, and its shares with it.
func (m *model) kill(actor int) {
	m.followed.kill(actor)
	m.running[actor] = nil
	m.change(func(id seriesID, o *outcome) bool {
		o.applied[actor] = false
		if id.family == live {
			o.byActor[actor] = 0
		}
		return true
	})
}

// replaceFile starts everything from zero, except the gauges.
func (m *model) replaceFile() {
	m.change(func(id seriesID, o *outcome) bool {
		if id.family != live && id.family != shared {
			*o = outcome{}
		}
		return true
	})
}

// observe keeps the states of a series that have this value. It returns false,
// and changes nothing, if there is none.
func (m *model) observe(id seriesID, value float64) bool {
	matching := maps.Clone(m.outcomes[id])
	maps.DeleteFunc(matching, func(o outcome, _ bool) bool { return o.value() != value })
	if len(matching) > 0 {
		m.outcomes[id] = matching
	}
	return len(matching) > 0
}
