package bridge

import (
	"errors"
	"maps"
	"runtime"
	"slices"
	"sync"
	"weak"

	dto "github.com/prometheus/client_model/go"
)

// claims lists promauto's metrics: for each name, the sets of constant labels.
// They write to the segment themselves, so a mirror would count them twice.
var claims struct {
	sync.Mutex
	byName map[string][]map[string]string
}

// Claim keeps mirrors off the series that have this name and these labels.
func Claim(name string, labels map[string]string) {
	claims.Lock()
	defer claims.Unlock()
	if claims.byName == nil {
		claims.byName = map[string][]map[string]string{}
	}
	if !slices.ContainsFunc(claims.byName[name], func(c map[string]string) bool { return maps.Equal(c, labels) }) {
		claims.byName[name] = append(claims.byName[name], labels)
	}
}

// ownReadings holds a weak.Pointer to each dto.Metric that promauto has filled.
var ownReadings sync.Map

// MarkOwn tells mirrors that a reading is of one of promauto's metrics.
func MarkOwn(reading *dto.Metric) {
	key := weak.Make(reading)
	if _, known := ownReadings.LoadOrStore(key, nil); !known {
		runtime.AddCleanup(reading, func(key weak.Pointer[dto.Metric]) { ownReadings.Delete(key) }, key)
	}
}

// Unclaimed returns the family's series that a mirror may copy. It also returns
// an error if one that it leaves out is not promauto's own. That one is not copied
// either, since it may be a Gatherer's copy of promauto's reading.
func Unclaimed(family *dto.MetricFamily) (unclaimed []*dto.Metric, err error) {
	claims.Lock()
	claimed := claims.byName[family.GetName()]
	claims.Unlock()
	if claimed == nil {
		return family.Metric, nil
	}
	for _, m := range family.Metric {
		has := LabelsOf(m.Label)
		_, isOwn := ownReadings.Load(weak.Make(m))
		switch {
		case !slices.ContainsFunc(claimed, func(c map[string]string) bool { return includes(has, c) }):
			unclaimed = append(unclaimed, m)
		case !isOwn:
			err = errors.New("promauto has another metric of this name, so this one is left out: rename one")
		}
	}
	return unclaimed, err
}

func includes(all, some map[string]string) bool {
	for name, value := range some {
		if all[name] != value {
			return false
		}
	}
	return true
}

// LabelsOf returns labels by name.
func LabelsOf(pairs []*dto.LabelPair) map[string]string {
	labels := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		labels[pair.GetName()] = pair.GetValue()
	}
	return labels
}
