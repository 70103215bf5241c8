package bridge

import (
	"maps"
	"slices"
	"sync"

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

// Unclaimed returns the family's series that a mirror may copy.
func Unclaimed(family *dto.MetricFamily) []*dto.Metric {
	claims.Lock()
	claimed := claims.byName[family.GetName()]
	claims.Unlock()
	if claimed == nil {
		return family.Metric
	}
	return slices.DeleteFunc(slices.Clone(family.Metric), func(m *dto.Metric) bool {
		has := LabelsOf(m.Label)
		return slices.ContainsFunc(claimed, func(c map[string]string) bool { return includes(has, c) })
	})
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
