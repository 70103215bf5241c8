package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/shmetrics/shmetrics/cmd/privileged/internal/human"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// ErrFaults is what Check returns after it has printed faults.
var ErrFaults = errors.New("the check found faults")

const maxFaults = 100

// A report's JSON is the output of "check --json".
type report struct {
	Name         string   `json:"name,omitempty"`
	Path         string   `json:"path"`
	Sound        bool     `json:"sound"`
	Families     int      `json:"families"`
	Series       int      `json:"series"`
	GarbageBytes int64    `json:"garbage_bytes"`
	Faults       []string `json:"faults"`
	Notes        []string `json:"notes"` // worth knowing, and no damage

	seriesWithGap int
}

// Check prints what is wrong with each segment, and where. On a segment that is
// being written, the counts are approximate, but the faults are real.
func Check(ctx context.Context, w io.Writer, paths map[string]string, asJSON bool) (err error) {
	var reports []*report
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		r := &report{Name: name, Path: paths[name], Faults: []string{}, Notes: []string{}}
		err := r.check(ctx)
		if errors.Is(err, shm.ErrCorrupt) {
			r.addFault(err)
		} else if err != nil {
			return err
		}
		r.Sound = len(r.Faults) == 0
		reports = append(reports, r)
	}
	if asJSON {
		err = writeJSON(w, reports)
	} else {
		_, err = io.WriteString(w, escapeUnprintable(formatReports(reports)))
	}
	if err == nil && slices.ContainsFunc(reports, func(r *report) bool { return !r.Sound }) {
		return ErrFaults
	}
	return err
}

func (r *report) check(ctx context.Context) error {
	seg, err := open(r.Path)
	if err != nil {
		return err
	}
	defer seg.Close()
	found, err := seg.Check(ctx)
	if err != nil {
		return err
	}
	r.GarbageBytes = found.Garbage
	for _, fault := range found.Faults {
		r.addFault(fault)
	}
	w, err := walkSeries(ctx, seg, schema.WithExemplars|schema.WithNative, r.checkSeries)
	if err == nil {
		r.checkCatalog(w.catalog)
	}
	return err
}

func (r *report) checkSeries(s series) {
	if !schema.IsOverflow(s.values) {
		r.Series++
	}
	if s.hasGap() {
		r.seriesWithGap++
	}
	if s.fault != nil && len(r.Faults) < maxFaults {
		r.addFault(fmt.Errorf("%s: %w", seriesName(s.family.Name, s.labels()), s.fault))
	}
}

func (r *report) checkCatalog(c schema.Catalog) {
	r.Families = len(c.Families)
	for _, fault := range c.Damage {
		r.addFault(fault)
	}
	if n := len(c.Unreadable); n > 0 {
		r.Notes = append(r.Notes, plural(n, "family is", "families are")+" unreadable, being damaged or of a later version, and not on the page")
	}
	if r.seriesWithGap > 0 {
		r.Notes = append(r.Notes, gapText(r.seriesWithGap))
	}
	for _, f := range c.Families {
		if fault := f.StoredQuantiles.Damage; fault != nil {
			r.addFault(fmt.Errorf("%s: %w", f.Name, fault))
		}
		if f.HiddenBy != nil {
			r.Notes = append(r.Notes, fmt.Sprintf("the %v %s is hidden by the later %v %s", f.Type, f.Name, f.HiddenBy.Type, f.HiddenBy.Name))
		}
	}
}

// addFault lists a fault, unless it is listed already: the segment's checker
// and the catalog both report a broken chain.
func (r *report) addFault(err error) {
	text := err.Error()
	listed := slices.ContainsFunc(r.Faults, func(known string) bool { return strings.HasSuffix(known, text) })
	if !listed && len(r.Faults) < maxFaults {
		r.Faults = append(r.Faults, text)
	}
}

func formatReports(reports []*report) string {
	var b strings.Builder
	for _, r := range reports {
		verdict := "sound"
		if n := len(r.Faults); n == maxFaults {
			verdict = fmt.Sprintf("DAMAGED, the first %d faults follow", n)
		} else if n > 0 {
			verdict = "DAMAGED, " + plural(n, "fault", "faults")
		}
		fmt.Fprintf(&b, "%s: %s; %s, %s series, %s waiting for a sweep\n",
			r.Path, verdict, plural(r.Families, "family", "families"), human.WithCommas(r.Series), human.Bytes(r.GarbageBytes))
		for _, fault := range r.Faults {
			fmt.Fprintf(&b, "  fault: %s\n", fault)
		}
		for _, note := range r.Notes {
			fmt.Fprintf(&b, "  note: %s\n", note)
		}
	}
	return b.String()
}
