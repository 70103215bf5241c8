package metrics

import "github.com/shmetrics/shmetrics/internal/writer"

// A Clear says what a restart removes besides the program's default gauges. It takes
// only metrics that the program registered last, and that no live worker has.
type Clear uint8

const (
	// ClearNothing removes nothing more.
	ClearNothing = Clear(writer.ClearNothing)
	// ClearGauges removes the gauges of every mode. Counters, histograms and summaries go on.
	ClearGauges = Clear(writer.ClearGauges)
	// ClearAll removes every metric, as the restart of a single process would.
	ClearAll = Clear(writer.ClearAll)
)
