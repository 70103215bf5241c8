package flagvalue

import (
	"fmt"
	"os/user"
	"testing"

	"github.com/alecthomas/kingpin/v2"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/optiontest"
)

func result[T any](parse Parser[T], format string) func(typed string) string {
	return func(typed string) string {
		value, err := parse(typed)
		if err != nil {
			return optiontest.Refused
		}
		return fmt.Sprintf(format, value)
	}
}

func check[T any](t *testing.T, parse Parser[T], formsByResult map[string][]string) {
	t.Helper()
	for want, forms := range formsByResult {
		for _, typed := range forms {
			if got := result(parse, "%v")(typed); got != want {
				t.Errorf("%q gave %s, want %s", typed, got, want)
			}
		}
	}
}

func TestSizesAndModesAsInEveryHost(t *testing.T) {
	optiontest.Sizes(t, result(SegmentSize, "%d"))
	optiontest.Modes(t, result(Mode, "%#o"))
}

func TestSizesThatOnlyFlagsTake(t *testing.T) {
	check(t, SegmentSize, map[string][]string{"0": {"0"}, "1610612736": {"1GiB512MiB", `"1.5g"`}})
}

func TestASizeIsWrittenWithOneUnit(t *testing.T) {
	expect.Equal(t, FormatSize(1536<<20), "1536MiB")
	expect.Equal(t, FormatSize(16<<30), "16GiB")
	expect.Equal(t, FormatSize(65537), "65537B")
}

func TestCounts(t *testing.T) {
	check(t, Count, map[string][]string{
		"10000":            {"10000", "010000", "10,000", "10_000", "10k", "10 K", "1e4", "0.01M", " 10000\r"},
		"1100":             {"1.1k"},
		"0":                {"0"},
		optiontest.Refused: {"", "k", "1,5", "1,5k", "10,00", "0,500", "1,0000", "1.500", "1.5", "1.0005k", "1 5", "-1", "0x10", "1/2", "3000m", "1e99"},
	})
}

func TestDurations(t *testing.T) {
	check(t, Duration, map[string][]string{
		"36h0m0s":          {"1d 12h", "1.5d", "36H", "1 day 12 hours", "36hr", "36h\r"},
		"1m30s":            {"90s", "90 sec", "1min30s", "1.5 Minutes", "90000ms"},
		"8760h0m0s":        {"1y", "1Y", "1 year", "0.5y182d12h"},
		optiontest.Refused: {"", "60", "1,5h", "1 5m", "1h 30", "1M", "1 month", "1000y", "soon"},
	})
}

func TestAddressesAndPorts(t *testing.T) {
	check(t, Address, map[string][]string{
		"127.0.0.1:9145":   {"9145", "127.0.0.1:9145\r", `"127.0.0.1:9145"`},
		":9145":            {":9145"},
		"[::1]:0":          {"[::1]:0"},
		optiontest.Refused: {"", "localhost", "localhost:", "99999", "http://localhost:9145", ":1,:2"},
	})
	check(t, Ports, map[string][]string{"[80]": {"80", "080", ":80"}, "[80 443]": {"80,443", "80, 443\r"}, optiontest.Refused: {"", "http", "65536"}})
}

func TestPaths(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	root, err := user.Lookup("root")
	expect.NoError(t, err)
	check(t, Path, map[string][]string{
		"/home/me/x":        {"~/x", "/home/me/x\r", `"~/x"`},
		root.HomeDir + "/x": {"~root/x"},
		"~x":                {"~x"},
		"a/~/x ":            {"a/~/x "},
		optiontest.Refused:  {"~no-such-user/x"},
	})
}

func TestTheDefaultSegmentIsTheVariables(t *testing.T) {
	for variable, want := range map[string]string{"": UsualSegment, " ": UsualSegment, "/run/a": "/run/a", " '/run/a'\r": "/run/a"} {
		t.Setenv("SHMETRICS_SEGMENT", variable)
		expect.Equal(t, DefaultSegment(), want)
	}
}

func TestAnErrorNamesTheFlagAGoodFormAndTheValue(t *testing.T) {
	app := kingpin.New("test", "")
	Size.Var(app.Flag("size", ""), new(int64))

	_, err := app.Parse([]string{"--size", "1,5g"})

	expect.Equal(t, fmt.Sprint(err), `--size must be a size such as 64m, 64MiB, 1.5g or 67108864, not "1,5g"`)
}
