package page

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"

	"github.com/shmetrics/shmetrics/exporter/internal/sample"
)

// appendNumber prints the shortest text that reads back as v, and integers in full.
func appendNumber(buf []byte, v float64) []byte {
	if n := int64(v); float64(n) == v && uint64(n) < 1<<53 && !math.Signbit(v) {
		return appendCount(buf, uint64(n))
	}
	return strconv.AppendFloat(buf, v, 'g', -1, 64)
}

// appendCount prints a number of up to eight digits with no loop, whose end
// the processor would mispredict on nearly every line.
func appendCount(buf []byte, n uint64) []byte {
	if n >= 1e8 {
		return strconv.AppendUint(buf, n, 10)
	}
	// Split into halves, quarters and eighths, each in its own part of one word.
	fours := n/1e4 | n%1e4<<32
	high := fours * 10486 >> 20 & 0x7f_0000_007f
	twos := high | (fours-high*100)<<16
	high = twos * 103 >> 10 & 0xf_000f_000f_000f
	digits := high | (twos-high*10)<<8
	zeros := bits.TrailingZeros64(digits|1<<56) / 8
	buf = binary.LittleEndian.AppendUint64(buf, (digits|0x3030_3030_3030_3030)>>(8*zeros&63))
	return buf[:len(buf)-zeros]
}

// appendBound prints le as client_golang does, since to Prometheus 2 it is just a label.
func appendBound(buf []byte, bound float64, f Format) []byte {
	if f == OpenMetrics {
		return sample.AppendBound(buf, bound)
	}
	return strconv.AppendFloat(buf, bound, 'g', -1, 64)
}

func appendSeconds(buf []byte, micros int64) []byte {
	return strconv.AppendFloat(buf, float64(micros)/1e6, 'f', -1, 64)
}
