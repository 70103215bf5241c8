package flagvalue

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/units"
	"github.com/xhit/go-str2duration/v2"

	"github.com/shmetrics/shmetrics/shm"
)

var (
	// Count reads a whole number, such as 10000, 10,000 or 10k.
	Count Parser[int] = parseCount
	// Size reads bytes. All its units are binary, as in nginx.
	Size Parser[int64] = parseSize
	// SegmentSize is Size within a segment's bounds. Zero passes too, and stands for the default.
	SegmentSize Parser[int64] = parseSegmentSize
	// Duration reads a duration, in units up to years of 365 days.
	Duration Parser[time.Duration] = parseDuration
	// Mode reads a segment's permissions.
	Mode Parser[fs.FileMode] = parseMode
)

var (
	// A comma must stand before three digits. 1,5 may be one and a half, and 1.500 fifteen hundred.
	wholeCount  = regexp.MustCompile(`^(\d+|[1-9]\d{0,2}([,_]\d{3})+)$`)
	scaledCount = regexp.MustCompile(`^\d+(\.\d+)?e\+?\d{1,2}$`)
	countUnits  = strings.NewReplacer("k", "e3", "m", "e6")
	separators  = strings.NewReplacer(",", "", "_", "")
)

func parseCount(text string) (int, error) {
	text = countUnits.Replace(strings.ToLower(withoutSpaces(text)))
	n, ok := new(big.Rat), false
	if wholeCount.MatchString(text) || scaledCount.MatchString(text) {
		n, ok = n.SetString(separators.Replace(text))
	}
	if !ok || !n.IsInt() || n.Cmp(big.NewRat(math.MaxInt32, 1)) > 0 {
		return 0, fmt.Errorf("a whole number from 0 to %d, such as 10000 or 10k", math.MaxInt32)
	}
	return int(n.Num().Int64()), nil
}

// withoutSpaces keeps a space between two numbers, so that "1 5m" does not become 15m.
func withoutSpaces(text string) string {
	var joined string
	for word := range strings.FieldsSeq(clean(text)) {
		if endsInNumber(joined) && endsInNumber(word[:1]) {
			joined += " "
		}
		joined += word
	}
	return joined
}

const numerals = "0123456789."

func endsInNumber(text string) bool { return strings.TrimRight(text, numerals) != text }

var sizeUnits = func() map[string]float64 {
	all := map[string]float64{"B": 1}
	for i, prefix := range "KMGTPE" {
		for _, suffix := range []string{"", "B", "I", "IB"} {
			all[string(prefix)+suffix] = float64(int64(1) << (10 * (i + 1)))
		}
	}
	return all
}()

func parseSize(text string) (int64, error) {
	text = strings.ToUpper(withoutSpaces(text))
	if strings.Trim(text, numerals) == "" {
		text += "B"
	}
	size, err := units.ParseUnit(text, sizeUnits)
	if err != nil || size < 0 {
		return 0, errors.New("a size such as 64m, 64MiB, 1.5g or 67108864")
	}
	return size, nil
}

func parseSegmentSize(text string) (int64, error) {
	size, err := parseSize(text)
	if size != 0 && (size < shm.MinSize || size > shm.MaxSize) {
		return 0, errors.New("from 64KiB to 16GiB, such as 64m")
	}
	return size, err
}

// FormatSize writes a size exactly, and with one unit, which every host reads.
func FormatSize(size int64) string {
	unit := 0
	for ; size != 0 && size%1024 == 0 && unit < 3; unit++ {
		size /= 1024
	}
	return fmt.Sprint(size, [...]string{"B", "KiB", "MiB", "GiB"}[unit])
}

var (
	// A capital M is left alone, and so refused: it may be minutes or months.
	durationUnit = regexp.MustCompile(`(?i:sec(ond)?s?|min(ute)?s?|h(ou)?rs?|days?|weeks?|y(ea)?rs?)|[SHDWY]`)
	years        = regexp.MustCompile(`\d*\.?\d+y`)
)

func parseDuration(text string) (time.Duration, error) {
	text = durationUnit.ReplaceAllStringFunc(withoutSpaces(text), func(unit string) string { return strings.ToLower(unit[:1]) })
	text = years.ReplaceAllStringFunc(text, func(term string) string {
		n, _ := strconv.ParseFloat(strings.TrimSuffix(term, "y"), 64)
		return strconv.FormatFloat(n*365, 'f', -1, 64) + "d"
	})
	d, err := str2duration.ParseDuration(text)
	if err != nil {
		return 0, errors.New("a duration such as 90s, 1h30m or 7d")
	}
	return d, nil
}

// FormatDuration writes a duration exactly, in a form that Duration reads.
func FormatDuration(d time.Duration) string { return str2duration.String(d) }

func parseMode(text string) (fs.FileMode, error) {
	bits, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(clean(text)), "0o"), 8, 9)
	if err != nil || bits&0o600 != 0o600 {
		return 0, errors.New("octal permissions that let the owner read and write, such as 0660")
	}
	return fs.FileMode(bits), nil
}
