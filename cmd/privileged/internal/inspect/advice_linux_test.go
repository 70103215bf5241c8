package inspect

import (
	"html"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/exporter/push"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/internal/writer"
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
		expect.NoError(t, schema.SetLimit(writer.FamilyOf(capped).Store().Segment(), name, schema.Limit{MaxSeries: 5, HasMaxSeries: true}))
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
	expect.False(t, strings.Contains(page.Body.String(), "<metrics>"))
	for _, text := range []string{top.String(), html.UnescapeString(page.Body.String())} {
		expect.Contains(t, text, "limit: at most 5 series")
		expect.Contains(t, text, "privileged delete --unused --segment '"+dir+`/shop'\''s <metrics>'`)
		expect.Contains(t, text, "privileged resize 256KiB")
		expect.Contains(t, text, "privileged limit flood_total --max-series")
		expect.Contains(t, text, "privileged limit capped_total --max-series 10")
		expect.Contains(t, text, "privileged limit absent_total --clear")
	}
}
