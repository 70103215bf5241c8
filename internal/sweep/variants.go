package sweep

import (
	"time"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// gaugeGrace replaces Grace for a gauge that a variant has replaced. Its values
// have no last counts for a scrape to fetch, and a sum would count them twice.
const gaugeGrace = time.Second

// isReplaced reports whether f's program has changed f's labels, or has gone back on such a change.
// Another program's variant replaces nothing, since f's program may be a job that is between runs.
func (p *pass) isReplaced(f *family) bool {
	grace := Grace
	if f.Type == schema.Gauge {
		grace = gaugeGrace
	}
	if f.unusedFor < grace || f.Program == 0 {
		return false
	}
	for _, variant := range f.Variants {
		isCurrent := p.families[variant.ID].inUse || variant.Registered > f.Registered
		if variant.Program == f.Program && isCurrent {
			return !schema.LabelsVary(p.seg, f.Record)
		}
	}
	return false
}

// hasStayingTwin reports whether the series being visited is part of a total that
// stays on the page. Removing that part would look like a reset to a scraper,
// which would then count the rest again.
func (p *pass) hasStayingTwin(f *family) bool {
	if f.Type == schema.Gauge {
		return false
	}
	_, values, _ := schema.SplitKey(p.key)
	for _, variant := range f.Variants {
		if variant.ID == f.ID {
			continue
		}
		if twin, found := p.findTwin(f, values, variant); found && !p.isOver(p.families[variant.ID], twin) {
			return true
		}
	}
	return false
}

func (p *pass) findTwin(f *family, values []byte, variant *schema.Family) (twin shm.Record, found bool) {
	key, possible := f.TwinKey(values, variant)
	if !possible {
		return twin, false
	}
	twin, err := p.seg.Lookup(key)
	return twin, err == nil && twin.Len() > 0 && p.clock(twin).Created() != 0
}
