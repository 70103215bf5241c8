package page

import (
	"bytes"
	"math"
	"strconv"
)

// appendNumber prints the shortest text that reads back as v, and integers in full.
func appendNumber(buf []byte, v float64) []byte {
	if n := int64(v); float64(n) == v && uint64(n) < 1<<53 && !math.Signbit(v) {
		return appendCount(buf, uint64(n))
	}
	return strconv.AppendFloat(buf, v, 'g', -1, 64)
}

func appendCount(buf []byte, n uint64) []byte { return strconv.AppendUint(buf, n, 10) }

// appendBound prints le as client_golang does, since to Prometheus 2 it is just a label.
func appendBound(buf []byte, bound float64, f Format) []byte {
	start := len(buf)
	buf = strconv.AppendFloat(buf, bound, 'g', -1, 64)
	if f == OpenMetrics && !bytes.ContainsAny(buf[start:], "e.I") {
		buf = append(buf, ".0"...)
	}
	return buf
}

func appendSeconds(buf []byte, micros int64) []byte {
	return strconv.AppendFloat(buf, float64(micros)/1e6, 'f', -1, 64)
}
