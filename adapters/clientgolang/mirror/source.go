package mirror

import (
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/internal/bridge"
)

// A source is one Gatherer of a mirror.
type source struct {
	prometheus.Gatherer
	*ledger
}

// A ledger records what has been copied from one Gatherer. All mirrors of that
// Gatherer share it, so that none adds what another has added.
type ledger struct {
	mu     sync.Mutex // held from gathering to writing, so that readings apply in order
	copied map[destination]*lastCopy
	number uint16 // tells this process's Gatherers apart in a segment
}

// A destination names a series in a segment.
type destination struct{ path, metric, labels string }

// A lastCopy is what was last copied of one series.
type lastCopy struct {
	totals bridge.Totals
	gauge  gaugeState
}

func (l *ledger) lastCopyTo(d destination) *lastCopy {
	if l.copied[d] == nil {
		l.copied[d] = new(lastCopy)
	}
	return l.copied[d]
}

// sourcesOf takes a list of Gatherers apart, since another mirror may have one of its members.
func sourcesOf(g prometheus.Gatherer) (sources []source) {
	list, isList := g.(prometheus.Gatherers)
	if !isList {
		return []source{{g, ledgerOf(g)}}
	}
	for _, member := range list {
		sources = append(sources, sourcesOf(member)...)
	}
	return sources
}

// ledgers holds a *ledger for each Gatherer that was ever mirrored, but for Registries that are garbage.
var ledgers sync.Map

var ledgersMade atomic.Uint32

func ledgerOf(g prometheus.Gatherer) *ledger {
	var identity any = g
	registry, isRegistry := g.(*prometheus.Registry)
	if isRegistry {
		identity = weak.Make(registry)
	} else if v := reflect.ValueOf(g); !v.Comparable() {
		identity = v // such as a GathererFunc, whose Value holds the address of its closure
	}
	found, known := ledgers.LoadOrStore(identity, &ledger{copied: map[destination]*lastCopy{}, number: uint16(ledgersMade.Add(1))})
	if isRegistry && !known {
		runtime.AddCleanup(registry, ledgers.Delete, identity)
	}
	return found.(*ledger)
}
