package inspect

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/shmetrics/shmetrics/cmd/internal/flagvalue"
	"github.com/shmetrics/shmetrics/cmd/privileged/internal/human"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/shm"
)

// A Limit is what an operator has set for a name. Zero lifts the code's setting.
type Limit struct {
	MaxSeries  *int     `json:"max_series,omitempty"`
	TTLSeconds *float64 `json:"ttl_seconds,omitempty"`

	text string
}

func newLimit(from schema.Limit) *Limit {
	if !from.IsSet() {
		return nil
	}
	l := &Limit{text: human.Limit(from)}
	if from.HasMaxSeries {
		l.MaxSeries = &from.MaxSeries
	}
	if from.HasTTL {
		l.TTLSeconds = new(from.TTL.Seconds())
	}
	return l
}

func (l *Limit) String() string { return l.text }

// Advice is a problem, and a command that would help. The command is quoted for a shell.
type Advice struct {
	Problem string `json:"problem"`
	Command string `json:"command"`

	words []string // of the command
}

const (
	nearlyFullPercent = 80 // as in the alert
	maxFamilyAdvice   = 5
)

// An adviser collects the advice about one segment.
type adviser struct {
	*Status
	advice []Advice
}

func (a *adviser) add(problem string, words ...string) {
	a.advice = append(a.advice, Advice{problem, human.Command(a.Path, words...), human.CommandWords(a.Path, words...)})
}

// advise returns the commands that would help, the most urgent first.
func advise(st *Status) []Advice {
	a := adviser{Status: st}
	if st.UsedPercent() > nearlyFullPercent {
		a.makeRoom()
	} else {
		a.raiseLimits() // in a nearly full segment that would let a flood go on
	}
	a.deleteUnused()
	a.clearLeftoverLimits()
	return a.advice
}

func (a *adviser) makeRoom() {
	if len(a.Families) > 0 && a.Families[0].Series > 1 {
		a.shrink(a.Families[0])
	}
	if a.SizeBytes < a.MaxSizeBytes {
		a.add("The segment is nearly full. To give it more room:", "resize", flagvalue.FormatSize(min(2*a.SizeBytes, a.MaxSizeBytes)))
	} else if a.SizeBytes < shm.MaxSize {
		a.add("The segment is nearly full, and at its MaxSize. With the workers stopped:", "resize", flagvalue.FormatSize(min(2*a.SizeBytes, shm.MaxSize)))
	}
}

// shrink advises half of the family's series, so that a flood cannot fill the room again after a deletion.
func (a *adviser) shrink(f *Family) {
	if f.Limit == nil {
		words := []string{"limit", f.Name, "--max-series", strconv.Itoa(f.Series / 2)}
		if !f.heals {
			words = append(words, "--ttl", flagvalue.FormatDuration(sweep.FloodTTL))
		}
		a.add(f.Name+" takes the most room. To stop its growth, and let its idle series go:", words...)
	}
	if len(f.Labels) > 0 {
		a.add("To free room at once, narrow this pattern to the bad values, and drop --dry-run:",
			"delete", f.Name, f.Labels[0].Name+"=~.+", "--dry-run")
	}
}

func (a *adviser) raiseLimits() {
	advised := 0
	for _, f := range a.Families {
		refusing := f.MaxSeries > 0 && f.Series >= f.MaxSeries && f.Refusals[schema.MaxSeries.String()] > 0
		if refusing && advised < maxFamilyAdvice {
			advised++
			problem := f.Name + " is at its limit"
			if f.heals {
				problem += ", so its series go after an idle hour"
			}
			a.add(problem+". If its series are wanted:", "limit", f.Name, "--max-series", strconv.Itoa(2*f.Series))
		}
	}
}

func (a *adviser) deleteUnused() {
	unused := 0
	for _, f := range a.Families {
		if f.Unused {
			unused++
		}
	}
	// With no worker every family is unused, and most likely only until the server is back.
	if unused > 0 && len(a.Workers) > 0 {
		a.add(fmt.Sprintf("No live worker has registered what is marked unused (%s). To remove it:", plural(unused, "family", "families")), "delete", "--unused")
	}
}

func (a *adviser) clearLeftoverLimits() {
	for _, name := range slices.Sorted(maps.Keys(a.Limits)) {
		if !slices.ContainsFunc(a.Families, func(f *Family) bool { return f.Name == name }) {
			a.add(fmt.Sprintf("%q has a limit (%v) and no family. To clear it:", name, a.Limits[name]), "limit", name, "--clear")
		}
	}
}
