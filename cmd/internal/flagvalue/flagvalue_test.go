package flagvalue

import (
	"fmt"
	"testing"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

func TestSizesAsPeopleTypeThem(t *testing.T) {
	for want, forms := range map[int64][]string{
		64 << 20:   {"64m", "64M", "64Mi", "64mb", "64MB", "64MiB", "64mib", " 64 MiB ", "67108864", "67108864B", "65536k", "65536kB"},
		1536 << 20: {"1.5g", "1.5GiB", "1GiB512MiB", FormatSize(1536 << 20)},
		0:          {"0"},
	} {
		for _, form := range forms {
			var got int64
			expect.NoError(t, SegmentSize("--size", &got).Set(form))
			expect.Equal(t, got, want)
		}
	}
}

func TestABadSizeNamesTheFlagAndAGoodForm(t *testing.T) {
	for _, form := range []string{"", "m", "big", "64x", "-1m", "1,5g", "64", "17g", "99999999999999999999"} {
		message := fmt.Sprint(SegmentSize("--size", new(int64)).Set(form))
		expect.Contains(t, message, "--size must be")
		expect.Contains(t, message, "such as 64m")
	}
}

func TestDurations(t *testing.T) {
	var got time.Duration
	app := kingpin.New("test", "")
	Duration(app.Flag("ttl", ""), &got)

	_, err := app.Parse([]string{"--ttl", "1d 12h"})
	expect.NoError(t, err)
	expect.Equal(t, got, 36*time.Hour)

	_, err = app.Parse([]string{"--ttl", "60"})
	expect.Contains(t, fmt.Sprint(err), "--ttl must be a duration such as 90s")
}
