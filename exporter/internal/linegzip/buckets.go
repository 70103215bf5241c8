package linegzip

// A bucket is a bound, and the plan for writing it, its count and the next line's head.
type bucket struct {
	bound         phrase
	boundDistance uint16
	lineLength    uint8    // which is the distance of the head's match
	headLength    uint8    // of that match
	digits        longCode // none if that match covers the count too
}

// putBuckets writes a series' buckets after their first head. It adds them to the checksum, with that head.
func (w *Writer) putBuckets(head phrase, counts []uint64) {
	h := &w.histograms
	last := len(h.buckets) - 1
	for _, length := range h.boundLengths {
		h.shiftedHeads[length] = head.remainder.shift(length)
	}
	w.planBuckets(head.length, counts[:last])
	w.putPlannedBuckets(counts[:last])
	if h.period.isSample {
		h.sampleBuckets(counts[:last])
	}
	// No head follows the last bucket.
	h.opening.at = uint16(w.size) - uint16(head.length)
	w.remainder = w.remainder.shift(head.length) ^ head.remainder
	w.putPhrase(&h.buckets[last].bound)
	w.putCount(counts[last])
}

// planBuckets works out the matches of some buckets, and adds their lines to the checksum.
// One loop that also wrote them would need more registers than there are.
func (w *Writer) planBuckets(headLength uint8, counts []uint64) {
	h := &w.histograms
	buckets := h.buckets[:len(counts)]
	r := w.remainder
	var unshifted uint8 // digits that are only XORed into r, so that one shift does for a line
	previous := ^counts[0]
	for i, n := range counts {
		b := &buckets[i]
		b.boundDistance = uint16(w.size) - b.bound.at
		b.bound.at = uint16(w.size)
		length := headLength + b.bound.length
		r = r.shift(unshifted+length) ^ h.shiftedHeads[b.bound.length] ^ b.bound.remainder
		var text groupText
		var digits longCode
		switch {
		case n < 1e3:
			text = groupTexts[n]
			digits = h.groups[n]
		case n < 1e6:
			first := groupTexts[n/1000%groupCount]
			r = (r ^ first.digits()).shift(first.width())
			length += first.width()
			text = groupTexts[paddedGroup(n)%groupCount]
			digits = h.groups[n/1000%groupCount].followedBy(h.groups[paddedGroup(n)%groupCount])
		default:
			var width uint8
			r, width = r.addCount(n / 1000)
			length += width
			text = groupTexts[paddedGroup(n)]
			digits = h.groups.ofCount(n)
		}
		r ^= text.digits()
		unshifted = text.width()
		length += unshifted
		b.lineLength = length
		w.size += uint32(length)
		// An empty bucket repeats the count before it, so the head's match starts at the count.
		matched := uint32(headLength)
		withCount := uint32(length - b.bound.length)
		if n == previous {
			matched = withCount
			digits = longCode{}
		}
		previous = n
		b.headLength = uint8(matched)
		b.digits = digits
	}
	w.remainder = r.shift(unshifted)
}

func (w *Writer) putPlannedBuckets(counts []uint64) {
	e := &w.encoder
	buckets := w.histograms.buckets[:len(counts)]
	end := e.end
	for i := range buckets {
		b := &buckets[i]
		end = end.add(e.lengths[b.bound.length]).add(e.distanceCode(b.boundDistance))
		head := e.lengths[b.headLength].long().followedBy(e.distances[b.lineLength].long())
		if rest := b.digits.followedBy(head); end.count+rest.length < 64 {
			end = end.addBits(rest.bits, rest.length).store(&e.out)
			continue
		}
		end = end.store(&e.out)
		if b.digits.length > maxAdded {
			end = w.putDigits(end, counts[i])
		} else {
			end = end.addBits(b.digits.bits, b.digits.length).store(&e.out)
		}
		end = end.add(e.lengths[b.headLength]).add(e.distances[b.lineLength]).store(&e.out)
	}
	e.end = end
}

// sampleBuckets counts the symbols that putPlannedBuckets wrote.
func (h *histograms) sampleBuckets(counts []uint64) {
	for i, b := range h.buckets[:len(counts)] {
		h.usage.addMatch(int(b.bound.length), b.boundDistance)
		if b.digits.length > 0 {
			h.usage.addCount(counts[i])
		}
		h.usage.addMatch(int(b.headLength), uint16(b.lineLength))
	}
}
