package view

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

// A rangeSorter is the scratch space for sorting.
type rangeSorter struct {
	arrived, result []waitingSeries
	order, spare    []sortItem
}

// A sortItem stands for a series by eight bytes of its key.
type sortItem struct {
	word  uint64
	index int // in arrived
}

// sorted returns a range's series in order. Of those with one key, it keeps the last to arrive.
func (s *rangeSorter) sorted(kr keyRange) []waitingSeries {
	count := 0
	for _, c := range kr {
		count += len(c.entries)
	}
	s.arrived = slices.Grow(s.arrived[:0], count)
	s.order = slices.Grow(s.order[:0], count)
	s.result = slices.Grow(s.result[:0], count)
	for _, c := range kr {
		for series := range c.all() {
			s.order = append(s.order, sortItem{index: len(s.arrived)})
			s.arrived = append(s.arrived, series)
		}
	}
	if len(s.order) > 0 {
		s.appendSorted(s.order, 0)
	}
	return s.result
}

// appendSorted appends series whose keys agree before depth to the result. All keys have as many
// terminators and end with one, so keys that agree until they end are equal.
func (s *rangeSorter) appendSorted(items []sortItem, depth int) {
	if len(items) == 1 || depth >= len(s.arrived[items[0].index].key) {
		latest := slices.MaxFunc(items, func(a, b sortItem) int { return cmp.Compare(a.index, b.index) })
		s.result = append(s.result, s.arrived[latest.index])
		return
	}
	for i := range items {
		items[i].word = wordAt(s.arrived[items[i].index].key, depth)
	}
	s.sortByWord(items)
	for len(items) > 0 {
		same := 1
		for same < len(items) && items[same].word == items[0].word {
			same++
		}
		s.appendSorted(items[:same], depth+8)
		items = items[same:]
	}
}

// fewItems are sorted faster by insertion than by counting.
const fewItems = 24

// sortByWord is a radix sort. It starts at the first byte in which the words differ.
func (s *rangeSorter) sortByWord(items []sortItem) {
	var differing uint64
	for _, item := range items {
		differing |= item.word ^ items[0].word
	}
	if differing == 0 {
		return
	}
	if len(items) <= fewItems {
		insertionSort(items)
		return
	}
	shift := (bits.Len64(differing) - 1) &^ 7
	var places [256]int32
	for _, item := range items {
		places[byte(item.word>>shift)]++
	}
	end := int32(0)
	for b, count := range places {
		places[b] = end
		end += count
	}
	s.spare = append(s.spare[:0], items...)
	for _, item := range s.spare {
		place := &places[byte(item.word>>shift)]
		items[*place] = item
		*place++
	}
	start := int32(0)
	for _, end := range places {
		if end-start > 1 {
			s.sortByWord(items[start:end])
		}
		start = end
	}
}

func insertionSort(items []sortItem) {
	for i, item := range items {
		for ; i > 0 && items[i-1].word > item.word; i-- {
			items[i] = items[i-1]
		}
		items[i] = item
	}
}

// wordAt returns eight bytes of a key, as a number that compares as a tree orders keys.
// Adding one to each byte makes the terminator, FF, the least. It also pads the key's end.
func wordAt(key []byte, at int) uint64 {
	const topBits, ones = 0x8080808080808080, 0x0101010101010101
	word := uint64(math.MaxUint64)
	if at+8 <= len(key) {
		word = binary.BigEndian.Uint64(key[at:])
	} else {
		for i, c := range key[min(at, len(key)):] {
			word ^= uint64(^c) << (56 - 8*i)
		}
	}
	// Without their top bits, no byte carries into the next.
	return (word&^topBits + ones) ^ word&topBits
}

func compareKeys(a, b []byte) int {
	for at := 0; at < max(len(a), len(b)); at += 8 {
		if order := cmp.Compare(wordAt(a, at), wordAt(b, at)); order != 0 {
			return order
		}
	}
	return 0
}
