package linegzip

// A block's header lists the lengths of its codes, in a third alphabet. Symbols
// up to 15 are lengths, and zeroRun stands for many zeros (RFC 1951, 3.2.7).
const (
	zeroRun     = 18
	zeroRunBits = 7
	minZeroRun  = 11
	maxZeroRun  = minZeroRun + 1<<zeroRunBits - 1

	dynamicCodes = 2 // the type of a block that has such a header
)

// headerOrder is the order in which the lengths of the third alphabet's own codes are written.
var headerOrder = [...]uint8{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}

// A headerItem is a symbol of the third alphabet, and its extra bits.
type headerItem struct {
	symbol uint32
	extra  code
}

func (e *encoder) writeHeader(isLast bool) {
	items := appendLengths(make([]headerItem, 0, symbolCount), e.codes[:])
	var counts [len(headerOrder)]uint32
	for _, item := range items {
		counts[item.symbol]++
	}
	var codes [len(headerOrder)]code
	buildCodes(codes[:], counts[:], maxHeaderCode)

	var lastBit uint32
	if isLast {
		lastBit = 1
	}
	e.write(code{lastBit, 1})
	e.write(code{dynamicCodes, 2})
	// The sizes of the three alphabets, each less the least that it may be.
	e.write(code{firstDistance - 257, 5})
	e.write(code{distanceCount - 1, 5})
	e.write(code{uint32(len(headerOrder) - 4), 4})
	for _, symbol := range headerOrder {
		e.write(code{codes[symbol].length, 3})
	}
	for _, item := range items {
		e.write(codes[item.symbol])
		e.write(item.extra)
	}
}

// appendLengths appends the lengths of the codes.
func appendLengths(items []headerItem, codes []code) []headerItem {
	for len(codes) > 0 {
		zeros := 0
		for zeros < min(len(codes), maxZeroRun) && codes[zeros].length == 0 {
			zeros++
		}
		if zeros >= minZeroRun {
			items = append(items, headerItem{zeroRun, code{uint32(zeros - minZeroRun), zeroRunBits}})
			codes = codes[zeros:]
		} else {
			items = append(items, headerItem{symbol: codes[0].length})
			codes = codes[1:]
		}
	}
	return items
}
