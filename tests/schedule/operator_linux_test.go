//go:build failpoints

package schedule

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/shmetrics/shmetrics/internal/operator"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// operate runs an operator's command, through an attachment of its own:
//
//	purge FAMILY KEY   delete --force
//	prune FAMILY       delete, which keeps the series with a share
//	unused             delete --unused
//	limit FAMILY N     limit --max-series, or with 0 --clear
//	resize BYTES       resize, and then take more memory than the segment had
func (a *actorState) operate(words []string) {
	ctx := context.Background()
	op := metrics.Must(operator.Open(a.path))
	defer op.Close()
	var err error
	switch words[0] {
	case "purge":
		_, err = op.Delete(ctx, operator.Selection{Families: testseg.Families(op.Segment, words[1]), Match: hasValue(words[2]), Force: true})
	case "prune":
		_, err = op.Delete(ctx, operator.Selection{Families: testseg.Families(op.Segment, words[1]), Match: testseg.EverySeries})
	case "unused":
		_, err = op.DeleteUnused(ctx)
	case "limit":
		if n := metrics.Must(strconv.Atoi(words[2])); n == 0 {
			schema.ClearLimit(op.Segment, words[1])
		} else {
			err = schema.SetLimit(op.Segment, words[1], schema.Limit{MaxSeries: n, HasMaxSeries: true})
		}
	case "resize":
		metrics.Must(0, op.RaiseSize(metrics.Must(strconv.ParseInt(words[1], 10, 64))))
		err = testseg.AddBallast(op.Segment, segmentSize)
	}
	// Another actor may be paused in a sweep, or may have cleared the limit.
	if err != nil && !errors.Is(err, shm.ErrBusy) && !errors.Is(err, shm.ErrGone) {
		panic(err)
	}
}

func hasValue(key string) func(*schema.Family, []byte) bool {
	return func(_ *schema.Family, values []byte) bool {
		return slices.ContainsFunc(slices.Collect(schema.Values(values)), func(v []byte) bool { return string(v) == key })
	}
}

func (d *driver) beginOperating(a *actor, id seriesID) {
	switch verb := pick(d, "purge", "purge", "prune", "prune", "unused", "limit", "resize"); verb {
	case "purge":
		d.begin(a, d.pause(), command{verb: verb, series: id}, id.family, id.key)
	case "prune":
		d.begin(a, d.pause(), command{verb: verb}, pick(d, live, paired))
	case "unused":
		d.begin(a, d.pause(), command{verb: verb})
	case "limit":
		d.begin(a, d.pause(), command{verb: verb}, pick(d, pairedFamilies...), d.random.IntN(5))
	case "resize":
		d.begin(a, d.pause(), command{verb: verb}, pick(d, 3, 4)*segmentSize)
	}
}

// restart kills every actor, and starts new ones that clear what those left. Some
// are killed as they start. The first that is ready counts while the others catch up.
func (d *driver) restart() {
	for _, a := range d.liveActors() {
		d.kill(a)
	}
	d.clearOnStart = pick(d, metrics.ClearGauges, metrics.ClearAll)
	d.history = append(d.history, fmt.Sprint("a restart clears ", d.clearOnStart))
	var ready *actor
	for ready == nil {
		index := d.random.IntN(maxActors)
		switch a := d.actors[index]; {
		case a == nil:
			d.start(index, 1+d.random.IntN(12))
		case d.random.IntN(4) == 0:
			d.kill(a)
		default:
			d.resume(a, d.pause())
		}
		if a := d.actors[index]; a != nil && a.registered {
			ready = a
		}
	}
	d.model.clear(d.clearOnStart)
	d.clearOnStart = metrics.ClearNothing
	for _, id := range []seriesID{{family: plain, key: pick(d, keys...)}, {family: shared, key: pick(d, keys...)}} {
		d.begin(ready, never, command{verb: "add", series: id, step: 1}, id.family, id.key, 1)
	}
	d.checkPage()
	d.finishAll()
}

// clear starts the gauges, or everything, from zero.
func (m *model) clear(what metrics.Clear) {
	m.followed.clear()
	m.change(func(id seriesID, o *outcome) bool {
		if what == metrics.ClearAll || id.family == shared {
			*o = outcome{}
		}
		return true
	})
}
