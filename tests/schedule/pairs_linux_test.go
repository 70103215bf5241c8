//go:build failpoints

package schedule

import (
	"fmt"
	"slices"

	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
)

var pairedFamilies = []string{paired, pairedDefault, pairedShared}

// A pair is an Inc whose Dec is still to come.
type pair struct{ family, key string }

func (a *actor) pairsIn(family string) (n int) {
	for _, p := range a.inFlight {
		if p.family == family {
			n++
		}
	}
	return n
}

func (d *driver) beginInc(a *actor) {
	p := pair{pick(d, pairedFamilies...), fmt.Sprint("host", d.random.IntN(4))}
	a.inFlight = append(a.inFlight, p)
	d.begin(a, d.pause(), command{verb: "add", series: seriesID{family: p.family}}, p.family, p.key, 1)
}

func (d *driver) beginDec(a *actor, pause int) {
	i := d.random.IntN(len(a.inFlight))
	p := a.inFlight[i]
	a.inFlight = slices.Delete(a.inFlight, i, i+1)
	d.begin(a, pause, command{verb: "add", series: seriesID{family: p.family}}, p.family, p.key, -1)
}

// beginDeletingPairs deletes series that actors may hold.
func (d *driver) beginDeletingPairs(a *actor) {
	id := seriesID{family: pick(d, pairedFamilies...)}
	if verb := pick(d, "reset", "delete", "purge"); verb == "reset" {
		d.begin(a, d.pause(), command{verb: verb, series: id}, id.family)
	} else {
		d.begin(a, d.pause(), command{verb: verb, series: id}, id.family, fmt.Sprint("host", d.random.IntN(4)))
	}
}

// updates reports whether an actor is in the middle of an update of a family.
func (d *driver) updates(a *actor, family string) bool {
	c := d.model.running[a.index]
	return c != nil && c.verb == "add" && c.series.family == family
}

// noteLosses finds out whose Incs the running commands may delete.
func (d *driver) noteLosses() {
	for _, family := range pairedFamilies {
		isDeleting := func(c *command) bool { return c != nil && c.verb != "add" && c.series.family == family }
		deleting := slices.ContainsFunc(d.model.running[:], isDeleting)
		for _, a := range d.liveActors() {
			holds := a.pairsIn(family) > 0 || d.updates(a, family)
			a.mayHaveLost[family] = holds && (deleting || a.mayHaveLost[family])
		}
	}
}

// abandonPairs notes the Incs whose Decs a kill prevents. One that was leaving the overflow series counts twice.
func (d *driver) abandonPairs(a *actor) {
	for _, family := range pairedFamilies {
		left := a.pairsIn(family)
		if d.updates(a, family) {
			left = 2 * (left + 1)
		}
		d.abandoned[family][a.program] += left
	}
}

func (d *driver) checkPairs(page pagetest.Page, family string) {
	for _, s := range page.Samples(family) {
		if s.Value < 0 {
			d.t.Fatalf("a gauge is negative: %v", page.Samples(family))
		}
	}
	least, most := 0, 0
	var runs [maxPrograms]bool
	for _, a := range d.liveActors() {
		if d.updates(a, family) {
			return
		}
		most += a.pairsIn(family)
		if !a.mayHaveLost[family] {
			least += a.pairsIn(family)
		}
		runs[a.program] = runs[a.program] || a.registered
	}
	for program, left := range d.abandoned[family] {
		if family == pairedShared || family == pairedDefault && !runs[program] {
			most += left
		}
	}
	if sum := page.Sum(family); sum < float64(least) || sum > float64(most) {
		d.t.Fatalf("%s is %v, want from %d to %d: %v", family, sum, least, most, page.Samples(family))
	}
}
