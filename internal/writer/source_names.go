package writer

import (
	"cmp"
	"fmt"
	"maps"
	"sync"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// SourceNames are a metric's names as its program wrote them. Adapters escape
// names, so two different metrics could end up as one on the page.
type SourceNames struct {
	Name   string
	Labels map[string]string // the program's label names, by escaped name
	// AdaptedType is the metric's type if an adapter brought it, and otherwise zero.
	AdaptedType schema.Type
}

// nameOwners says which source owns each escaped name of one worker.
type nameOwners struct {
	mu     sync.Mutex
	byName map[string]*SourceNames // without the worker's prefix
}

// literalNames returns the SourceNames of a metric that needs no escaping.
func literalNames(name string, labels []string) SourceNames {
	literal := SourceNames{Name: name, Labels: map[string]string{}}
	for _, label := range labels {
		literal.Labels[label] = label
	}
	return literal
}

// ReserveNames gives an escaped name, and its labels' escaped names, to a source.
// It fails if another source has one of them already.
func (w *Worker) ReserveNames(escaped string, wanted SourceNames) error {
	all := &w.names
	all.mu.Lock()
	defer all.mu.Unlock()
	owner := all.byName[escaped]
	if owner == nil {
		owner = &SourceNames{Name: wanted.Name, Labels: map[string]string{}}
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

// AdaptedTypes returns the types of the metrics that adapters have brought to the worker, by escaped name.
func (w *Worker) AdaptedTypes() map[string]schema.Type {
	w.names.mu.Lock()
	defer w.names.mu.Unlock()
	types := map[string]schema.Type{}
	for name, source := range w.names.byName {
		if source.AdaptedType != 0 {
			types[name] = source.AdaptedType
		}
	}
	return types
}
