package push

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/internal/base/flushqueue"
	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// maxPlanAge is how old a plan may be when a task starts, since it holds the gathered values.
const maxPlanAge = time.Second

// seed keys the hashes of labels, whose values may come from strangers.
var seed = maphash.MakeSeed()

// A plan is a snapshot with each series' shard worked out. The shards and
// targets that push at one time share it.
type plan struct {
	*view.Snapshot
	planner *planner
	taken   time.Time
	shards  []byte // of each entry of each leaf, in the page's order
	users   atomic.Int32
}

type planner struct {
	view     *view.View
	shards   uint64
	external map[string]string
	// unhashed are the labels that a series may gain on its way out.
	unhashed []string

	lock    chan struct{} // held while finding or making a plan
	current atomic.Pointer[plan]
	cursor  tree.Cursor
	hashes  []uint64 // of the labels at the cursor
}

func newPlanner(v *view.View, opts Options) *planner {
	unhashed := slices.AppendSeq([]string{model.BucketLabel, model.QuantileLabel, schema.WorkerLabel, schema.ProcessLabel}, maps.Keys(opts.Labels))
	return &planner{view: v, shards: uint64(opts.Shards), external: opts.Labels, unhashed: unhashed, lock: make(chan struct{}, 1)}
}

// canMerge reports whether the external labels can make two series of a family or
// its variants the same. Nothing else can: a snapshot merges twins, and the
// segment, worker and le labels are on all of a name's series or none.
func (p *planner) canMerge(f *schema.Family) bool {
	isExternal := func(name string) bool { return p.external[name] != "" }
	for variant := range f.WithVariants {
		if slices.ContainsFunc(variant.Labels, isExternal) {
			return true
		}
	}
	return isExternal(schema.OverflowLabel)
}

// acquire returns a plan that has every series made before the task's last trigger. The caller must release it.
func (p *planner) acquire(ctx context.Context, task flushqueue.Task[int]) (*plan, error) {
	p.lock <- struct{}{}
	defer func() { <-p.lock }()
	if pl := p.current.Load(); pl != nil && pl.isFreshFor(task) && pl.join() {
		return pl, nil
	}
	pl := &plan{planner: p, taken: time.Now()}
	var err error
	if pl.Snapshot, err = p.view.Snapshot(ctx); err != nil {
		return nil, err
	}
	if pl.shards, err = p.assign(ctx, pl.Snapshot); err != nil {
		pl.Release()
		return nil, err
	}
	pl.users.Store(1)
	p.current.Store(pl)
	return pl, nil
}

func (pl *plan) isFreshFor(task flushqueue.Task[int]) bool {
	return !pl.taken.Before(task.LastTriggered) && task.Started.Sub(pl.taken) < maxPlanAge
}

// join adds a user. It fails once the last user has left.
func (pl *plan) join() bool {
	for n := pl.users.Load(); n > 0; n = pl.users.Load() {
		if pl.users.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

func (pl *plan) release() {
	if pl.users.Add(-1) == 0 {
		pl.planner.current.CompareAndSwap(pl, nil)
		pl.Release()
	}
}

func (p *planner) assign(ctx context.Context, s *view.Snapshot) (shards []byte, err error) {
	loop := yield.New(ctx)
	for _, g := range s.Groups {
		for _, part := range g.Parts {
			for _, leaf := range part.Leaves {
				shards = p.appendShards(shards, leaf)
				if err := loop.Steps(len(leaf.Entries)); err != nil {
					return nil, err
				}
			}
		}
	}
	return shards, nil
}

func (p *planner) appendShards(shards []byte, leaf *tree.Leaf) []byte {
	var sum uint64
	p.cursor.Reset()
	p.hashes = p.hashes[:0]
	changed := func(column int, name, value []byte) {
		if column == len(p.hashes) {
			p.hashes = append(p.hashes, 0)
		}
		hash := p.hash(name, value)
		sum = sum - p.hashes[column] + hash
		p.hashes[column] = hash
	}
	for _, e := range leaf.Entries {
		p.cursor.Move(leaf.Labels(e), changed)
		shards = append(shards, p.shardOf(sum))
	}
	return shards
}

// shardOf takes the sum of the hashes of a series' labels. That is the same for
// all the ways in which a series can come to have the same labels at the
// receiver: another order, an empty label more, x_count as a counter or as part
// of x. So a series keeps its shard when a reload redefines its family, and one
// shard's stale marker never ends another's series.
func (p *planner) shardOf(sum uint64) byte { return byte((sum >> 32) * p.shards >> 32) }

func (p *planner) shardOfGathered(m *dto.Metric) byte {
	var sum uint64
	for _, l := range m.Label {
		sum += p.hash([]byte(l.GetName()), []byte(l.GetValue()))
	}
	return p.shardOf(sum)
}

func (p *planner) hash(name, value []byte) uint64 {
	if len(value) == 0 {
		return 0
	}
	for _, unhashed := range p.unhashed {
		if string(name) == unhashed {
			return 0
		}
	}
	return maphash.Bytes(seed, value)
}
