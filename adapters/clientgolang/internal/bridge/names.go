package bridge

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"weak"

	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/metrics"
)

// MetricName escapes a name as client_golang does for a scraper without UTF-8 names.
func MetricName(name string) string { return model.EscapeName(name, model.UnderscoreEscaping) }

// LabelName is MetricName for a label, which may not have a colon either.
func LabelName(name string) string { return strings.ReplaceAll(MetricName(name), ":", "_") }

// A source is the client_golang metric that owns an escaped name.
type source struct {
	name    string
	isGauge bool
	labels  map[string]string // the original names, by escaped name
}

// sources holds each registry's sources by escaped name. It is global so that
// promauto and all mirrors of one registry see each other's names.
var sources = struct {
	sync.Mutex
	byRegistry map[weak.Pointer[metrics.Registry]]map[string]*source
}{byRegistry: map[weak.Pointer[metrics.Registry]]map[string]*source{}}

// sourcesOf needs the lock.
func sourcesOf(reg *metrics.Registry) map[string]*source {
	key := weak.Make(reg)
	if sources.byRegistry[key] == nil {
		sources.byRegistry[key] = map[string]*source{}
		runtime.AddCleanup(reg, forgetSources, key)
	}
	return sources.byRegistry[key]
}

func forgetSources(key weak.Pointer[metrics.Registry]) {
	sources.Lock()
	defer sources.Unlock()
	delete(sources.byRegistry, key)
}

// ReserveNames gives the escaped forms of a metric's name and label names to
// these spellings. It fails if another spelling has one of them already, since
// two different things would then be added up as one.
func ReserveNames(reg *metrics.Registry, spec Spec) error {
	sources.Lock()
	defer sources.Unlock()
	name := spec.Opts.Name
	escaped := MetricName(name)
	byName := sourcesOf(reg)
	owner := byName[escaped]
	if owner == nil {
		owner = &source{name: name, isGauge: spec.Type == schema.Gauge, labels: map[string]string{}}
		byName[escaped] = owner
	}
	if owner.name != name {
		return fmt.Errorf("the metrics %q and %q would both be %s on the page, so the second is left out: rename one", owner.name, name, escaped)
	}
	for _, label := range spec.Labels {
		escapedLabel := LabelName(label)
		if other, taken := owner.labels[escapedLabel]; taken && other != label {
			return fmt.Errorf("the labels %q and %q of %q would both be %s on the page: rename one", other, label, name, escapedLabel)
		}
		owner.labels[escapedLabel] = label
	}
	return nil
}
