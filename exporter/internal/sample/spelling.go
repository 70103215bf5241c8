package sample

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/shmetrics/shmetrics/internal/schema"
)

// OwnSpelling returns a bucket's le, or a quantile's rank, if its family has a spelling of its own,
// which then holds in every format. It returns false if the format decides.
func OwnSpelling(f *schema.Family, bucket Sample) (string, bool) {
	if math.IsInf(bucket.Bound, 0) {
		return "", false
	}
	switch f.BoundSpelling {
	case schema.SpellAsNginxLua:
		if bucket.Kind == Quantile {
			return strconv.FormatFloat(bucket.Bound, 'g', -1, 64), true
		}
		return nginxLuaBound(f.Bounds, bucket.Index), true
	case schema.SpellAsPython:
		return pythonBound(bucket.Bound), true
	case schema.SpellAsJavaScript:
		return javaScriptBound(bucket.Bound), true
	}
	return "", false
}

// nginxLuaBound spells one of the bounds as nginx-lua-prometheus does. Bounds
// that it would spell alike are written in full, or they would be one series.
func nginxLuaBound(bounds []float64, i int) string {
	rounded := roundAsNginxLua(bounds[i])
	likePrevious := i > 0 && roundAsNginxLua(bounds[i-1]) == rounded
	likeNext := i+1 < len(bounds) && roundAsNginxLua(bounds[i+1]) == rounded
	if likePrevious || likeNext {
		return strconv.FormatFloat(bounds[i], 'g', -1, 64)
	}
	return strconv.FormatFloat(rounded, 'g', luaDigits, 64)
}

// luaDigits is how many significant digits Lua's tostring prints.
const luaDigits = 14

func roundAsNginxLua(bound float64) float64 {
	const decimals = 6
	bound, _ = strconv.ParseFloat(strconv.FormatFloat(bound, 'f', decimals, 64), 64)
	bound, _ = strconv.ParseFloat(strconv.FormatFloat(bound, 'g', luaDigits, 64), 64)
	return bound
}

// pythonBound is Python's repr, but for a positive bound from 1e6 up to 1e16.
// That has an exponent with a zero before it, even in 1e+010.
func pythonBound(bound float64) string {
	scientific := strconv.FormatFloat(bound, 'e', -1, 64)
	size := math.Abs(bound)
	if size >= 1e16 || (size < 1e-4 && size != 0) {
		return scientific
	}
	if bound >= 1e6 {
		mantissa, exponent, _ := strings.Cut(scientific, "e+")
		return fmt.Sprintf("%se+0%s", mantissa, strings.TrimPrefix(exponent, "0"))
	}
	plain := strconv.FormatFloat(bound, 'f', -1, 64)
	if !strings.Contains(plain, ".") {
		plain += ".0"
	}
	return plain
}

// javaScriptBound is JavaScript's String(bound).
func javaScriptBound(bound float64) string {
	if size := math.Abs(bound); size >= 1e21 || (size < 1e-6 && size != 0) {
		return strings.Replace(strconv.FormatFloat(bound, 'e', -1, 64), "e-0", "e-", 1)
	}
	return strconv.FormatFloat(bound, 'f', -1, 64)
}
