//go:build failpoints

package schedule

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/shm"
)

// One schedule is run again by its seed: -run 'RandomSchedules/seed_17$'.
// Only the segment's hash key then differs.
func TestRandomSchedulesAgreeWithTheModel(t *testing.T) {
	for seed := range uint64(testseg.Scale(30, 3000)) {
		t.Run(fmt.Sprint("seed_", seed), func(t *testing.T) {
			t.Parallel()
			d := newDriver(t, seed)
			for range 400 {
				d.step()
				d.checkPage()
			}
			d.checkAtRest()
		})
	}
}

func pick[T any](d *driver, choices ...T) T { return choices[d.random.IntN(len(choices))] }

// pause chooses a failpoint. Updates pass a few, and registrations and sweeps hundreds.
func (d *driver) pause() int {
	return pick(d, never, never, 1+d.random.IntN(3), 1+d.random.IntN(12), 1+d.random.IntN(60), 1+d.random.IntN(300))
}

func (d *driver) step() {
	index := d.random.IntN(maxActors)
	a := d.actors[index]
	chance := d.random.IntN(100)
	switch {
	case a == nil:
		d.start(index, d.pause())
	case chance < 1 && d.random.IntN(3) == 0 && d.programs == 1:
		d.restart()
	case chance == 99 && d.programs > 1:
		d.restartProgram(a.program)
	case chance < 1:
		d.replaceFile()
	case chance < 3, chance < 15 && d.isPaused(a):
		d.kill(a)
	case !d.isPaused(a):
		d.beginAny(a)
	case chance < 60:
		d.resume(a, d.pause())
	}
}

func (d *driver) beginAny(a *actor) {
	family := pick(d, plain, expiring, redefined, histogram, live)
	id := seriesID{family, pick(d, keys...), family == redefined && a.newDefinition}
	switch chance := d.random.IntN(150); {
	case chance >= 120:
		d.beginFollowedUpdate(a)
	case chance >= 115:
		d.beginDeletingPairs(a)
	case chance >= 112:
		d.beginSet(a, seriesID{family: live, key: id.key})
	case chance >= 100:
		d.beginOperating(a, id)
	case chance < 35:
		d.beginAdd(a, id)
	case chance < 65:
		d.beginGaugeUpdate(a)
	case chance < 73:
		d.begin(a, d.pause(), command{verb: "delete", series: id}, id.family, id.key)
	case chance < 76:
		id.key = ""
		d.begin(a, d.pause(), command{verb: "reset", series: id}, id.family)
	case chance < 80:
		d.begin(a, d.pause(), command{verb: "keepup"})
	default:
		d.model.now += pick(d, 0, 20*time.Second, 70*time.Second, 41*time.Minute)
		d.begin(a, d.pause(), command{verb: "sweep"})
	}
}

func (d *driver) beginAdd(a *actor, id seriesID) {
	step := 1.0
	if id.family != histogram {
		step = pick(d, 1.0, 1, 2, 0.25)
	}
	d.begin(a, d.pause(), command{verb: "add", series: id, step: step}, id.family, id.key, step)
}

func (d *driver) beginSet(a *actor, id seriesID) {
	value := pick(d, 0.0, 10, 20)
	d.begin(a, d.pause(), command{verb: "set", series: id, step: value}, id.family, id.key, value)
}

func (d *driver) beginGaugeUpdate(a *actor) {
	switch chance := d.random.IntN(100); {
	case chance < 30:
		d.beginAdd(a, seriesID{family: pick(d, shared, live), key: pick(d, keys...)})
	case chance < 70 && len(a.inFlight) > 0:
		d.beginDec(a, d.pause())
	default:
		d.beginInc(a)
	}
}

// replaceFile removes the segment. The actors move to the new one by turns,
// and update gauges in whichever file they have.
func (d *driver) replaceFile() {
	d.finishAll()
	// Only a live worker carries a value, and the model does not say who has written which.
	d.begin(d.liveActors()[0], never, command{verb: "reset", series: seriesID{family: followed}}, followed)
	d.history = append(d.history, "the file is removed")
	expect.NoError(d.t, os.Remove(d.path))
	d.model.replaceFile()
	for unmoved := d.liveActors(); len(unmoved) > 0; {
		a := pick(d, d.liveActors()...)
		switch i := slices.Index(unmoved, a); {
		case d.isPaused(a):
			d.resume(a, d.pause())
		case i >= 0 && d.random.IntN(3) == 0:
			unmoved = slices.Delete(unmoved, i, i+1)
			d.begin(a, d.pause(), command{verb: "keepup"})
		default:
			d.beginGaugeUpdate(a)
		}
	}
	d.finishAll()
	d.latest = nil // a name that was given back is not given back in the new file
}

func (d *driver) checkPage() pagetest.Page {
	page := d.exp.Page()
	showsNew := page.Count(redefined+"_sum") > 0
	shown := showsNew || page.Count(redefined) > 0
	if d.latest != nil {
		if shown && showsNew != d.latest.newDefinition {
			d.t.Fatalf("the page lacks the definition of actor %d: %v", d.latest.index, page.Samples(redefined))
		}
		shown = true
		showsNew = d.latest.newDefinition
	}
	for id := range d.model.outcomes {
		if id.family != redefined || shown && id.newDefinition == showsNew {
			d.checkSeries(page, id)
		}
	}
	d.checkFollowed(page)
	for _, family := range pairedFamilies {
		d.checkPairs(page, family)
	}
	return page
}

func (d *driver) checkSeries(page pagetest.Page, id seriesID) {
	name := id.family
	if name == histogram {
		name += "_count"
	}
	if id.newDefinition {
		name += "_sum"
	}
	value := 0.0
	for _, s := range page.Samples(name) {
		if s.Labels["k"] == id.key {
			value += s.Value
		}
	}
	if !d.model.observe(id, value) {
		d.t.Fatalf("%+v is %v, but can only be one of %+v", id, value, d.model.outcomes[id])
	}
}

// checkAtRest checks what must hold once every command has ended and a sweep has followed.
func (d *driver) checkAtRest() {
	if d.actors[0] == nil {
		d.start(0, never)
	}
	d.finishAll()
	for _, a := range d.liveActors() {
		for len(a.inFlight) > 0 {
			d.beginDec(a, never)
		}
	}
	d.begin(d.actors[0], never, command{verb: "sweep"})
	page := d.checkPage()
	for _, family := range []string{plain, expiring, shared, live} {
		counted, _ := page.Value("shmetrics_family_series", "family", family)
		if counted != float64(page.Count(family)) {
			d.t.Errorf("%s counts %v series, and has %v", family, counted, page.Samples(family))
		}
	}
	families := 0
	for range 2 {
		families = d.countFamilies()
		d.model.now += 2 * ttl
		d.begin(d.actors[0], never, command{verb: "sweep"})
	}
	// A sweep removes families after its walk, and so leaves their memory to the next.
	if d.countFamilies() < families {
		d.begin(d.actors[0], never, command{verb: "sweep"})
	}
	page = d.checkPage()
	expect.Empty(d.t, page.Samples(expiring))
	expect.Empty(d.t, page.Samples(paired))
	refused, _ := page.Value("shmetrics_refusals_total", "family", plain, "reason", schema.SegmentFull.String())
	expect.Equal(d.t, refused, 0)
	expect.Equal(d.t, testseg.Check(d.t, d.path).Garbage, 0)
}

func (d *driver) countFamilies() int {
	seg, err := shm.OpenReader(d.path)
	expect.NoError(d.t, err)
	defer seg.Close()
	catalog, err := schema.ReadCatalog(d.t.Context(), seg)
	expect.NoError(d.t, err)
	return len(catalog.Families)
}
