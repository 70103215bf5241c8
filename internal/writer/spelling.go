package writer

import (
	"cmp"
	"fmt"
	"maps"
	"sync"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// A Spelling is a metric's names as its source has them. Adapters escape names,
// so that two different metrics could end up as one on the page.
type Spelling struct {
	Name   string
	Labels map[string]string // the source's names, by escaped name
	// AdaptedType is the metric's type if an adapter has it, and otherwise zero.
	AdaptedType schema.Type
}

// spellings says which spelling owns each escaped name of one registry.
type spellings struct {
	mu     sync.Mutex
	byName map[string]*Spelling // without the registry's prefix
}

// ReserveNames gives an escaped name, and its labels' escaped names, to a
// spelling. It fails if another spelling has one of them already.
func ReserveNames(r Registry, escaped string, wanted Spelling) error {
	all := r.referredStore().spellings
	all.mu.Lock()
	defer all.mu.Unlock()
	owner := all.byName[escaped]
	if owner == nil {
		owner = &Spelling{Name: wanted.Name, Labels: map[string]string{}}
		all.byName[escaped] = owner
	}
	if owner.Name != wanted.Name {
		return fmt.Errorf("the metrics %q and %q would both be %s on the page, so the second is left out: rename one", owner.Name, wanted.Name, escaped)
	}
	for escapedLabel, label := range wanted.Labels {
		if other, taken := owner.Labels[escapedLabel]; taken && other != label {
			return LabelCollision(wanted.Name, other, label, escapedLabel)
		}
	}
	maps.Copy(owner.Labels, wanted.Labels)
	owner.AdaptedType = cmp.Or(owner.AdaptedType, wanted.AdaptedType)
	return nil
}

// LabelCollision is the error for two labels of a metric that have one escaped name.
func LabelCollision(metric, first, second, escaped string) error {
	return fmt.Errorf("the labels %q and %q of %q would both be %s on the page: rename one", first, second, metric, escaped)
}

// ReserveLiteralNames is ReserveNames for names that need no escaping.
func ReserveLiteralNames(r Registry, name string, labels []string) error {
	if r.referredStore().forAdapter {
		return nil
	}
	literal := Spelling{Name: name, Labels: map[string]string{}}
	for _, label := range labels {
		literal.Labels[label] = label
	}
	return ReserveNames(r, name, literal)
}

// MarkForAdapter turns ReserveLiteralNames off for a copy of a registry.
func MarkForAdapter(r Registry) { r.referredStore().forAdapter = true }

// AdaptedTypes returns the types of the metrics that adapters have brought to a registry, by escaped name.
func AdaptedTypes(r Registry) map[string]schema.Type {
	all := r.referredStore().spellings
	all.mu.Lock()
	defer all.mu.Unlock()
	types := map[string]schema.Type{}
	for name, spelling := range all.byName {
		if spelling.AdaptedType != 0 {
			types[name] = spelling.AdaptedType
		}
	}
	return types
}
