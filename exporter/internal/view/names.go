package view

import (
	"slices"
	"strings"
)

// stemSuffixes are all that a format adds to a family's name, or takes from it.
var stemSuffixes = []string{"_bucket", "_count", "_created", "_sum", "_total"}

// stem returns a name without any of those suffixes. Families can hide one
// another, or change one another's OpenMetrics type, only if they have one stem.
func stem(name string) string {
	for _, suffix := range stemSuffixes {
		if rest, ok := strings.CutSuffix(name, suffix); ok {
			return stem(rest)
		}
	}
	return name
}

// aboutEveryFamily are the own metrics whose values take a look at every family.
var aboutEveryFamily = []ownMetric{ownConflicts, ownDamage, ownSeries, ownRefusals, ownFailures}

// stemsFor returns the stems of the families that decide how these names are
// printed. It returns nil if every family is needed.
func stemsFor(names []string) (stems []string) {
	for _, name := range names {
		stems = append(stems, stem(name))
	}
	for _, own := range aboutEveryFamily {
		if slices.Contains(stems, stem(own.name)) {
			return nil
		}
	}
	slices.Sort(stems)
	return slices.Compact(stems)
}
