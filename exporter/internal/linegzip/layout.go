package linegzip

import "slices"

// A HistogramLayout is the text that all series of a histogram share. A series is
// a line for each bucket, and then its totals:
//
//	Bucket  labels BoundLabel Bounds[i] count
//	Sum     labels totalEnd             sum
//	Count   labels totalEnd             the last bucket's count
//	Created labels totalEnd             time
//
// The labels and each text of the layout have at least three bytes, which is the shortest match.
type HistogramLayout struct {
	Bucket     string   // such as `name_bucket{`
	BoundLabel string   // `,le="`
	Bounds     [][]byte // such as `0.5"} `
	Sum, Count string   // such as `name_sum{`
	Created    string   // empty for no such line
}

// A Histogram is one series.
type Histogram struct {
	Labels       []byte
	Counts       []uint64 // one for each bound
	Sum, Created []byte   // of at most MaxNumber bytes
}

const (
	totalEnd = "} "
	// MaxNumber is the longest that a number can be.
	MaxNumber = len("-2.2250738585072014e-308")
)

// A phrase is text that each series has. It is written as a match with the series before.
type phrase struct {
	at        uint16 // where it was written last, as the low bits of a position in the input
	length    uint8
	remainder remainder
}

func newPhrase(text string) phrase {
	return phrase{length: uint8(len(text)), remainder: remainder(0).add([]byte(text))}
}

func (p phrase) followedBy(next phrase) phrase {
	return phrase{length: p.length + next.length, remainder: p.remainder.shift(next.length) ^ next.remainder}
}

// phrases are a layout's texts. Those that start a line have the newline before it.
type phrases struct {
	opening              phrase // of a bucket's line; at is that of the last such line
	boundLabel, totalEnd phrase
	sum, count, created  phrase
	buckets              []bucket
	boundLengths         []uint8 // each once
}

// SetHistogramLayout says how the series of later calls of WriteHistogram are printed.
// It returns the most bytes of labels that they may have, which may be none.
// The bounds must not change while they are in use.
func (w *Writer) SetHistogramLayout(layout HistogramLayout) (maxLabels int) {
	prepareShifts()
	prepareGroupTexts()
	w.endHistograms()
	h := &w.histograms
	h.layout = layout
	h.phrases = phrases{
		opening:    newPhrase("\n" + layout.Bucket),
		boundLabel: newPhrase(layout.BoundLabel),
		totalEnd:   newPhrase(totalEnd),
		sum:        newPhrase("\n" + layout.Sum),
		count:      newPhrase("\n" + layout.Count),
		created:    newPhrase("\n" + layout.Created),
	}
	for _, bound := range layout.Bounds {
		h.buckets = append(h.buckets, bucket{bound: newPhrase(string(bound))})
		h.boundLengths = append(h.boundLengths, uint8(len(bound)))
	}
	slices.Sort(h.boundLengths)
	h.boundLengths = slices.Compact(h.boundLengths)
	return layout.maxLabels()
}

// maxLabels keeps a line within one match and one shift, and a series within a match's reach.
func (l HistogramLayout) maxLabels() int {
	// A run's first line has no newline before it, so it must not be the one that the next series repeats.
	if len(l.Bounds) < 2 {
		return 0
	}
	besideLabels := max(len(l.Sum), len(l.Count), len(l.Created)) + len(totalEnd)
	for _, bound := range l.Bounds {
		besideLabels = max(besideLabels, len(l.Bucket)+len(l.BoundLabel)+len(bound))
	}
	const totals = 3
	longestLine := min(maxShift, maxDistance/(len(l.Bounds)+totals+1))
	return max(longestLine-besideLabels-MaxNumber-len("\n"), 0)
}
