package page

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"

	"github.com/shmetrics/shmetrics/exporter/internal/sample"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// appendNumber prints the shortest text that reads back as v, and integers in full.
func appendNumber(buf []byte, v float64) []byte {
	if n := int64(v); float64(n) == v && uint64(n) < 1<<53 && !math.Signbit(v) {
		return appendCount(buf, uint64(n))
	}
	return strconv.AppendFloat(buf, v, 'g', -1, 64)
}

func appendCount(buf []byte, n uint64) []byte {
	if n >= shortLimit {
		return strconv.AppendUint(buf, n, 10)
	}
	text, length := trimZeros(eightDigits(n))
	return binary.LittleEndian.AppendUint64(buf, text)[:len(buf)+length]
}

// shortLimit is the first number whose digits do not fit in a word.
const shortLimit = 1e8

// eightDigits returns a number's digits, one to a byte and the first lowest. It
// has no loop, whose end the processor would mispredict on nearly every line.
func eightDigits(n uint64) uint64 {
	// Split into halves, quarters and eighths, each in its own part of one word.
	high := n * 109951163 >> 40 // n / 10,000
	fours := high | (n-high*1e4)<<32
	high = fours * 10486 >> 20 & 0x7f_0000_007f
	twos := high | (fours-high*100)<<16
	high = twos * 103 >> 10 & 0xf_000f_000f_000f
	return high | (twos-high*10)<<8
}

// trimZeros turns eight digits into text without leading zeros.
func trimZeros(digits uint64) (text uint64, length int) {
	zeroBits := bits.TrailingZeros64(digits|1<<56) & 56
	return (digits | 0x3030_3030_3030_3030) >> zeroBits, 8 - zeroBits>>3
}

// appendBound prints le as the family says, or else as client_golang does, since to Prometheus 2 it is just a label.
func appendBound(buf []byte, family *schema.Family, bucket sample.Sample, f Format) []byte {
	if own, has := sample.OwnSpelling(family, bucket); has {
		return append(buf, own...)
	}
	if f == OpenMetrics {
		return sample.AppendBound(buf, bucket.Bound)
	}
	return strconv.AppendFloat(buf, bucket.Bound, 'g', -1, 64)
}

func appendSeconds(buf []byte, micros int64) []byte {
	return strconv.AppendFloat(buf, float64(micros)/1e6, 'f', -1, 64)
}
