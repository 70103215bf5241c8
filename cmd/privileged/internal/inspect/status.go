package inspect

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shmetrics/shmetrics/cmd/privileged/internal/human"
)

// A Status is what is in one segment. Its JSON is the output of "top --json".
type Status struct {
	Name string `json:"name,omitempty"`
	Path string `json:"path"`
	// Err is why the segment could not be read, which leaves the rest empty.
	Err error `json:"-"`

	Time         time.Time    `json:"time"`
	LastSweep    time.Time    `json:"last_sweep,omitzero"`
	SizeBytes    int64        `json:"size_bytes"`
	MaxSizeBytes int64        `json:"max_size_bytes"`
	MemoryBytes  int64        `json:"memory_bytes"`
	UsedBytes    int64        `json:"used_bytes"`
	FreeBytes    int64        `json:"free_bytes"`
	Series       int          `json:"series"`
	Conflicts    int          `json:"conflicts"`
	Damaged      int          `json:"damaged"`
	Workers      []Worker     `json:"workers"`
	Families     []*Family    `json:"families"` // largest first
	Fastest      []SeriesRate `json:"fastest"`  // fastest first
	// Limits are the operator's, by name. A name need not have a family.
	Limits map[string]*Limit `json:"limits,omitempty"`
	Advice []Advice          `json:"advice,omitempty"`
}

// A Worker is a live process that writes the segment.
type Worker struct {
	Slot int `json:"slot"`
	PID  int `json:"pid,omitempty"` // zero in another PID namespace
}

// A Family says what one metric family takes of a segment.
type Family struct {
	Name      string `json:"name"`
	Type      string `json:"type"`
	Series    int    `json:"series"` // without the overflow series
	MaxSeries int    `json:"max_series,omitempty"`
	Bytes     int64  `json:"bytes"` // of its definition and all its series
	// BytesPerSeries is the mean, with extensions: what one more is likely to take.
	BytesPerSeries int64             `json:"bytes_per_series"`
	Labels         []Cardinality     `json:"labels"` // most values first
	Refusals       map[string]uint64 `json:"refusals,omitempty"`
	// HiddenBy is the later family that has taken one of its names.
	HiddenBy string `json:"hidden_by,omitempty"`
	// Unused means that no live worker has registered it.
	Unused bool   `json:"unused,omitempty"`
	Limit  *Limit `json:"limit,omitempty"`
	// Quantiles are a summary's, if it has any.
	Quantiles *Quantiles `json:"quantiles,omitempty"`

	heals       bool // see sweep.Heals
	seriesBytes int64
	hashSalt    uint64 // keeps its label values apart from other families'
	uncounted   []bool // by label: whether some of its values did not fit in the valueCounter
}

// A Cardinality is how many different values a label has in a family.
type Cardinality struct {
	Name   string `json:"name"`
	Values int    `json:"values"`
}

// A SeriesRate is a series that changed while it was watched.
type SeriesRate struct {
	Name   string `json:"name"`
	Labels Labels `json:"labels"`
	// PerSecond is the change in a counter, a gauge or a count of observations.
	PerSecond float64 `json:"per_second"`
}

// A Label is a name and a value that a user's request may have chosen.
type Label struct{ Name, Value string }

// Labels are in declared order, and an object in JSON.
type Labels []Label

// MarshalJSON implements json.Marshaler.
func (l Labels) MarshalJSON() ([]byte, error) {
	object := map[string]string{}
	for _, label := range l {
		object[label.Name] = label.Value
	}
	return json.Marshal(object)
}

// UsedPercent is of the room for series, which is less than the segment's Size.
func (s Status) UsedPercent() float64 {
	return 100 * float64(s.UsedBytes) / float64(max(s.UsedBytes+s.FreeBytes, 1))
}

// PercentOfUsed is a family's share of the bytes in use.
func (s Status) PercentOfUsed(f *Family) float64 {
	return 100 * float64(f.Bytes) / float64(max(s.UsedBytes, 1))
}

// SweptAgo says when the last sweep was.
func (s Status) SweptAgo() string { return ago(s.LastSweep, s.Time) }

// TopLabel names the label with the most values.
func (f *Family) TopLabel() string {
	if len(f.Labels) == 0 || f.Series == 0 {
		return ""
	}
	return fmt.Sprintf("%s (%s)", f.Labels[0].Name, human.WithCommas(f.Labels[0].Values))
}

// Notes says whether the family is unused, what an operator has set, and which quantiles it has.
func (f *Family) Notes() string {
	var notes []string
	if f.Unused {
		notes = append(notes, "unused")
	}
	if f.Limit != nil {
		notes = append(notes, "limit: "+f.Limit.String())
	}
	if f.Quantiles != nil {
		notes = append(notes, f.Quantiles.String())
	}
	return strings.Join(notes, "; ")
}

// Problems says what keeps the family's updates off the page, if anything does.
func (f *Family) Problems() string {
	var notes []string
	if f.HiddenBy != "" {
		notes = append(notes, "hidden by a later "+f.HiddenBy)
	}
	if f.Quantiles != nil && f.Quantiles.SeriesWithGap > 0 {
		notes = append(notes, gapText(f.Quantiles.SeriesWithGap))
	}
	for _, reason := range slices.Sorted(maps.Keys(f.Refusals)) {
		notes = append(notes, fmt.Sprintf("%s refused (%s)", human.WithCommas(f.Refusals[reason]), reason))
	}
	return strings.Join(notes, ", ")
}
