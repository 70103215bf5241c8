package linegzip

// putSeries writes any series but the first of a run.
func (w *Writer) putSeries(series *Histogram) {
	h := &w.histograms
	labels := phrase{length: uint8(len(series.Labels)), remainder: remainder(0).add(series.Labels)}
	w.putFirstHead(series.Labels)
	w.putBuckets(h.opening.followedBy(labels).followedBy(h.boundLabel), series.Counts)

	ended := labels.followedBy(h.totalEnd)
	w.putPhrase(&h.sum)
	ended.at = uint16(w.size)
	w.putMatch(int(labels.length), h.opening.at+uint16(h.opening.length))
	w.putLiterals([]byte(totalEnd))
	w.remainder = w.remainder.shift(ended.length) ^ ended.remainder
	w.putNumber(series.Sum)

	w.putPhrase(&h.count)
	w.putPhrase(&ended)
	w.putCount(series.Counts[len(h.buckets)-1])

	if h.layout.Created != "" {
		w.putPhrase(&h.created)
		w.putPhrase(&ended)
		w.putNumber(series.Created)
	}
}

// putPhrase writes a phrase, and adds it to the checksum.
func (w *Writer) putPhrase(p *phrase) {
	from := p.at
	p.at = uint16(w.size)
	w.remainder = w.remainder.shift(p.length) ^ p.remainder
	w.putMatch(int(p.length), from)
}

// putCount writes a count, and adds it to the checksum.
func (w *Writer) putCount(n uint64) {
	var width uint8
	w.remainder, width = w.remainder.addCount(n)
	w.size += uint32(width)
	w.encoder.end = w.putDigits(w.encoder.end, n)
	if h := &w.histograms; h.period.isSample {
		h.usage.addCount(n)
	}
}

// putNumber writes a number's text, and adds it to the checksum.
func (w *Writer) putNumber(text []byte) {
	w.putLiterals(text)
	w.remainder = w.remainder.add(text) // last, since words wait for bytes that were only just stored
}

// putDigits writes a count at a position, and returns the position after it.
func (w *Writer) putDigits(end bitPosition, n uint64) bitPosition {
	g := group(n)
	if n >= 1000 {
		end = w.putDigits(end, n/1000)
		g = paddedGroup(n)
	}
	c := w.histograms.groups[g%groupCount]
	return end.addBits(c.bits, c.length).store(&w.encoder.out)
}

// putMatch repeats the input from an earlier position. It leaves the checksum to the caller.
func (w *Writer) putMatch(length int, from uint16) {
	e := &w.encoder
	distance := uint16(w.size) - from
	w.size += uint32(length)
	ofDistance := e.distanceCode(distance)
	e.end = e.end.add(e.lengths[length]).add(ofDistance).store(&e.out)
	if h := &w.histograms; h.period.isSample {
		h.usage.addMatch(length, distance)
	}
}

// putLiterals leaves the checksum to the caller.
func (w *Writer) putLiterals(text []byte) {
	w.size += uint32(len(text))
	w.encoder.end = w.encoder.putLiterals(w.encoder.end, text)
	if h := &w.histograms; h.period.isSample {
		h.usage.addLiterals(text)
	}
}
