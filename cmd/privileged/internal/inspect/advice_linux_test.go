package inspect

import (
	"fmt"
	"html"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/exporter/push"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestTopAndThePageShowLimitsAndCommands(t *testing.T) {
	dir := t.TempDir()
	paths := map[string]string{"": filepath.Join(dir, "shop's <metrics>")}
	reg := testseg.Open(t, paths[""], metrics.Options{Size: 128 << 10})
	gone := testseg.Open(t, reg.Path(), metrics.Options{})
	metrics.Must(gone.NewCounter(metrics.CounterOpts{Name: "old_total"})).Inc()
	expect.NoError(t, gone.Close())
	capped := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "capped_total"}, []string{"k"}))
	flood := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "flood_total"}, []string{"k"}))
	for _, name := range []string{"capped_total", "absent_total"} {
		expect.NoError(t, schema.SetLimit(testseg.FamilyOf(capped).Worker().Segment(), name, schema.Limit{MaxSeries: 5, HasMaxSeries: true}))
	}
	for i := range 5000 {
		capped.WithLabelValues(strconv.Itoa(i)).Inc()
		flood.WithLabelValues(strconv.Itoa(i)).Inc()
	}
	watcher := Watch(paths)
	defer watcher.Close()
	var top strings.Builder
	page := httptest.NewRecorder()

	expect.NoError(t, Top(t.Context(), &top, paths, TopOptions{Interval: time.Millisecond, Limit: 20}))
	(&Page{Watcher: watcher, Targets: func() []push.Status { return nil }}).ServeHTTP(page, nil)

	expect.Equal(t, strings.Count(top.String(), "- unused"), 1)
	expect.Equal(t, strings.Count(page.Body.String(), ">unused<"), 1)
	expect.NotContains(t, page.Body.String(), "<metrics>")
	for _, text := range []string{top.String(), html.UnescapeString(page.Body.String())} {
		expect.Contains(t, text, "limit: at most 5 series")
		expect.Contains(t, text, "privileged delete --unused --segment '"+dir+`/shop'\''s <metrics>'`)
		expect.Contains(t, text, "privileged resize 256KiB")
		expect.Contains(t, text, "privileged limit flood_total --max-series")
		expect.NotContains(t, text, "--ttl") // a counter at its limit needs none
		expect.Contains(t, text, "privileged delete flood_total 'k=~.+' --dry-run")
		expect.Contains(t, text, "privileged limit absent_total --clear")
	}
}

func TestANarrowScreenShowsCommandsThatAShellReadsWhole(t *testing.T) {
	words := []string{"limit", "logins_total", "--max-series", "53651", "--ttl", "1h", "--segment", "/run/the shop's/segment"}
	a := adviser{Status: &Status{Path: words[7]}}
	a.add("A problem whose description is longer than the screen is wide:", words[:6]...)
	a.Advice = a.advice

	screen := strings.NewReplacer(clearLine, "", "\r", "").Replace(fitToScreen([]Status{*a.Status}, 20, 44, 50))

	expect.Contains(t, screen, "is wide:")
	_, command, _ := strings.Cut(screen, "privileged")
	command, _, _ = strings.Cut(command, "\n\n")
	read, err := exec.Command("sh", "-c", `printf '%s\n'`+command).Output()
	expect.NoError(t, err)
	expect.Equal(t, string(read), strings.Join(words, "\n")+"\n")
}

func TestAWordThatIsWiderThanTheScreenHidesItsCommand(t *testing.T) {
	a := adviser{Status: &Status{Path: "/run/" + strings.Repeat("long", 20)}}
	a.add("A problem:", "delete", "--unused")
	a.Advice = a.advice

	screen := fitToScreen([]Status{*a.Status}, 20, 60, 50)

	expect.NotContains(t, screen, "privileged delete")
	expect.Contains(t, screen, "--once")
}

func TestAFloodThatWasCappedIsNotAdvisedAHigherLimit(t *testing.T) {
	flood := &Family{Name: "flood_total", Series: 900, MaxSeries: 900, Limit: &Limit{}, Refusals: map[string]uint64{"max_series": 1}}

	advice := advise(&Status{UsedBytes: 90, FreeBytes: 10, Families: []*Family{flood}})

	expect.NotContains(t, fmt.Sprint(advice), "--max-series")
}

func TestAFloodThatDoesNotHealIsAdvisedATTL(t *testing.T) {
	gauge := &Family{Name: "flood", Series: 900}

	advice := advise(&Status{UsedBytes: 90, FreeBytes: 10, Families: []*Family{gauge}})

	expect.Contains(t, fmt.Sprint(advice), "privileged limit flood --max-series 450 --ttl 1h")
}

func TestAFamilyAtItsLimitIsAdvisedAHigherOneIfThereIsRoom(t *testing.T) {
	capped := &Family{Name: "capped_total", Series: 5, MaxSeries: 5, Refusals: map[string]uint64{"max_series": 1}}

	advice := advise(&Status{UsedBytes: 10, FreeBytes: 90, Families: []*Family{capped}})

	expect.Contains(t, fmt.Sprint(advice), "privileged limit capped_total --max-series 10")
}

func TestTheSummaryFitsEightyColumns(t *testing.T) {
	const widest = 1023 << 20

	screen := fitToScreen([]Status{{UsedBytes: widest, FreeBytes: widest, SizeBytes: widest}}, 20, 80, 24)

	expect.Contains(t, screen, "size 1023.0 MiB")
}
