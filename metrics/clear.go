package metrics

import "github.com/shmetrics/shmetrics/internal/writer"

// A Clear says what a restart removes of what earlier runs left.
type Clear uint8

const (
	// ClearNothing keeps every value.
	ClearNothing = Clear(writer.ClearNothing)
	// ClearGauges removes the gauges. Counters, histograms and summaries go on.
	ClearGauges = Clear(writer.ClearGauges)
	// ClearAll removes every metric, as the restart of a single process would.
	ClearAll = Clear(writer.ClearAll)
)
