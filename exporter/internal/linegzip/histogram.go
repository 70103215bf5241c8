package linegzip

import (
	"strconv"
)

// A histogram's lines need no search and no template, and are never printed.
// A line's head is its text from the newline before it up to its bound. A head repeats
// the line before, and a bound repeats the series before. So a bucket is two
// matches and a count, which go straight into the output. The checksum is put
// together from those of the parts.

const (
	// periodSeries is after how many series the codes are judged.
	periodSeries = 64
	// maxPeriods is how many periods are written with the same codes.
	maxPeriods = 32
)

// histograms is the state of a run of series with one layout.
type histograms struct {
	layout HistogramLayout
	phrases

	written int    // series in this run. The newline after the last is yet to be written.
	labels  []byte // of the last series
	period  period
	usage   usage // in this period, if it is a sample
	groups  groupCodes

	// These are scratch space.
	text         []byte
	shiftedHeads [maxShift + 1]remainder // by the length of a bound
}

// A period is some series that are written with the same codes.
type period struct {
	isSample  bool // new codes will be made for its symbols
	number    int  // since the codes were made
	bits      int
	firstBits int // of period 0
}

// A usage is how often each symbol was written.
type usage [symbolCount]uint32

func (u *usage) addMatch(length int, distance uint16) {
	ofLength, _ := lengthSymbol(length)
	ofDistance, _ := distanceSymbol(distance)
	u[ofLength]++
	u[ofDistance]++
}

func (u *usage) addLiterals(text []byte) {
	for _, c := range text {
		u[c]++
	}
}

func (u *usage) addCount(n uint64) {
	u.addLiterals(strconv.AppendUint(make([]byte, 0, MaxNumber), n, 10))
}

// WriteHistogram is a faster Write, for one series of the layout.
func (w *Writer) WriteHistogram(series *Histogram) error {
	h := &w.histograms
	if h.written == 0 {
		w.writeFirstSeries(series)
	} else {
		w.writeLaterSeries(series)
	}
	h.labels = append(h.labels[:0], series.Labels...)
	h.written++
	return w.err
}

// endHistograms ends the run, if there is one.
func (w *Writer) endHistograms() {
	if w.histograms.written > 0 {
		w.histograms.written = 0
		w.compress([]byte{'\n'})
	}
}

// writeFirstSeries prints a series for the others to repeat.
func (w *Writer) writeFirstSeries(series *Histogram) {
	h := &w.histograms
	text := h.text[:0]
	start := uint16(w.size) - 1 // the text's first newline is not written
	startLine := func(p *phrase, opening, afterLabels string) {
		p.at = start + uint16(len(text))
		text = append(append(text, '\n'), opening...)
		text = append(append(text, series.Labels...), afterLabels...)
	}
	for i, bound := range h.layout.Bounds {
		startLine(&h.opening, h.layout.Bucket, h.layout.BoundLabel)
		h.buckets[i].bound.at = start + uint16(len(text))
		text = strconv.AppendUint(append(text, bound...), series.Counts[i], 10)
	}
	startLine(&h.sum, h.layout.Sum, totalEnd)
	text = append(text, series.Sum...)
	startLine(&h.count, h.layout.Count, totalEnd)
	text = strconv.AppendUint(text, series.Counts[len(h.buckets)-1], 10)
	if h.layout.Created != "" {
		startLine(&h.created, h.layout.Created, totalEnd)
		text = append(text, series.Created...)
	}
	h.text = text
	w.compress(text[1:])
}

func (w *Writer) writeLaterSeries(series *Histogram) {
	h := &w.histograms
	if h.written == 1 {
		w.startCodes()
	}
	start := w.encoder.end.bits()
	w.putSeries(series)
	h.period.bits += w.encoder.end.bits() - start
	if h.written%periodSeries == 0 {
		w.endPeriod()
	}
	w.sendIfMuch()
}

// startCodes writes the input that is waiting, and starts a block with codes that are guessed from the first series.
func (w *Writer) startCodes() {
	w.matcher.finishHalf()
	w.matcher.forget() // the window will not have this run
	w.writeBlock(w.matcher.block.countSymbols(), false)
	h := &w.histograms
	h.usage = usage{}
	head := int(h.opening.length) + len(h.labels) + int(h.boundLabel.length)
	const guessedBuckets = 200
	for i := range guessedBuckets {
		bound := int(h.buckets[i%len(h.buckets)].bound.length)
		h.usage.addMatch(bound, uint16(len(h.text)))
		h.usage.addCount(uint64(i * 5))
		h.usage.addMatch(head, uint16(head+bound+i%4))
	}
	w.renewCodes()
	h.period.isSample = true
}

func (w *Writer) renewCodes() {
	h := &w.histograms
	counts := withEverySymbol(h.usage)
	w.encoder.startBlock(&counts, false)
	h.groups.build(&w.encoder.codes)
	h.usage = usage{}
	h.period = period{}
}

// endPeriod asks for a sample if the codes are old, or if the period took an eighth more than their first.
func (w *Writer) endPeriod() {
	p := &w.histograms.period
	if p.isSample {
		w.renewCodes()
		return
	}
	if p.number == 0 {
		p.firstBits = p.bits
	}
	p.number++
	p.isSample = p.number == maxPeriods || p.bits > p.firstBits*9/8
	p.bits = 0
}
