package inspect

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/shmetrics/shmetrics/cmd/privileged/internal/human"
)

// TopOptions configure Top and Live. Interval and Limit are required.
type TopOptions struct {
	// Interval is the time over which rates are measured.
	Interval time.Duration
	// Limit is the most rows in a table. JSON has every family.
	Limit int
	JSON  bool
}

// Top prints the status of the segments once.
func Top(ctx context.Context, w io.Writer, paths map[string]string, opts TopOptions) error {
	watcher := Watch(paths)
	defer watcher.Close()
	statuses := watcher.Survey(ctx, opts.Interval, opts.Limit)
	for _, st := range statuses {
		if st.Err != nil {
			return st.Err
		}
	}
	if opts.JSON {
		return writeJSON(w, statuses)
	}
	_, err := io.WriteString(w, renderText(statuses, opts.Limit, math.MaxInt, func(heading string) string { return heading }))
	return err
}

// renderText lays the statuses out as text. What may be long is last on its line.
func renderText(statuses []Status, rows, width int, emphasize func(string) string) string {
	var parts []string
	for _, st := range statuses {
		title := emphasize(escapeUnprintable(strings.TrimSpace(st.Name+" "+st.Path))) + "\n"
		if st.Err != nil {
			parts = append(parts, title+escapeUnprintable(st.Err.Error())+"\n")
			continue
		}
		parts = append(parts, title+summary(st)+adviceText(st, width), familyTable(st, rows, emphasize), rateTable(st, rows, emphasize))
	}
	return strings.Join(parts, "\n")
}

func summary(st Status) string {
	const width = 10 // of the bar, so that its line fits 80 columns
	filled := int(min(max(st.UsedPercent(), 0), 100)*width/100 + 0.5)
	text := fmt.Sprintf("Space    [%-*s] %.1f%%  %s used, %s free, size %s\n", width, strings.Repeat("#", filled),
		st.UsedPercent(), human.Bytes(st.UsedBytes), human.Bytes(st.FreeBytes), human.Bytes(st.SizeBytes))
	text += fmt.Sprintf("Memory   %s taken; the size can be raised to %s\n", human.Bytes(st.MemoryBytes), human.Bytes(st.MaxSizeBytes))
	text += fmt.Sprintf("Series   %s in %s, swept %s", human.WithCommas(st.Series), plural(len(st.Families), "family", "families"), st.SweptAgo())
	if st.Conflicts > 0 {
		text += ", " + plural(st.Conflicts, "conflict", "conflicts")
	}
	if st.Damaged > 0 {
		text += fmt.Sprintf(", %s DAMAGED (run privileged check)", human.WithCommas(st.Damaged))
	}
	return text + "\n" + strings.TrimSpace("Workers  "+human.WithCommas(len(st.Workers))+"  "+st.PIDs()) + "\n"
}

// adviceText never shows a part of a command: without its end, that would act on another segment.
func adviceText(st Status, width int) (text string) {
	const indent = "    "
	const continued = " \\"
	for _, advice := range st.Advice {
		problem, _ := wrap(strings.Fields(advice.Problem), width)
		command, fits := wrap(advice.words, width-len(indent)-len(continued))
		if !fits {
			command = []string{"(top --once shows the command)"}
		}
		text += "\n" + strings.Join(problem, "\n") + "\n"
		text += indent + strings.Join(command, continued+"\n"+indent) + "\n"
	}
	return text
}

// wrap fills lines with words, and reports whether each word fits in one. No character is wider than its bytes.
func wrap(words []string, width int) (lines []string, fits bool) {
	fits = true
	for _, word := range words {
		fits = fits && len(word) <= width
		if last := len(lines) - 1; last >= 0 && len(lines[last])+1+len(word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines, fits
}

// PIDs lists the first of the workers' process ids.
func (s Status) PIDs() string {
	const most = 8
	var pids []string
	for _, w := range s.Workers {
		if w.PID != 0 {
			pids = append(pids, fmt.Sprint(w.PID))
		}
	}
	switch {
	case len(s.Workers) == 0:
		return ""
	case len(pids) == 0:
		return "in another PID namespace"
	case len(pids) > most:
		pids = append(pids[:most], "…")
	}
	return "PID " + strings.Join(pids, " ")
}

func familyTable(st Status, rows int, emphasize func(string) string) string {
	const row = "%10s %9s %8s  %-*s  %s"
	const widest = 48
	families := st.Families[:min(rows, len(st.Families))]
	width := len("FAMILY")
	for _, f := range families {
		width = min(max(width, len(f.Name)), widest)
	}
	text := emphasize(fmt.Sprintf(row, "SIZE", "SERIES", "EACH", width, "FAMILY", "MOST VALUES")) + "\n"
	for _, f := range families {
		text += fmt.Sprintf(row+"\n", human.Bytes(f.Bytes), human.WithCommas(f.Series), human.Bytes(f.BytesPerSeries), width, f.Name, cmp.Or(f.TopLabel(), "-"))
		if notes := f.Notes(); notes != "" {
			text += fmt.Sprintf("%31s- %s\n", "", notes)
		}
		if problems := f.Problems(); problems != "" {
			text += fmt.Sprintf("%31s! %s\n", "", problems)
		}
	}
	return text
}

func rateTable(st Status, rows int, emphasize func(string) string) string {
	text := emphasize(fmt.Sprintf("%10s  FASTEST SERIES", "PER SECOND")) + "\n"
	for _, m := range st.Fastest[:min(rows, len(st.Fastest))] {
		text += fmt.Sprintf("%10s  %s\n", m.Rate(), seriesName(m.Name, m.Labels))
	}
	if len(st.Fastest) == 0 {
		text += fmt.Sprintf("%10s  nothing moved\n", "-")
	}
	return text
}
