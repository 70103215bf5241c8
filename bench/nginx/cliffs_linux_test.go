package nginx

import (
	_ "embed"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

//go:embed testdata/cliffs.lua
var cliffsLua []byte

const cliffsSite = `
	server {
		listen %s;
		location / { content_by_lua_block {
			require("cliffs").%s(require("prometheus").init("unused", {segment = %q, size = %q}), %d)
		} }
	}`

// runCliff calls a function of testdata/cliffs.lua in a new worker, and returns its figures.
func runCliff(b *testing.B, size, function string, argument int) (figures []float64) {
	folder := nginxtest.Install(b)
	segment := nginxtest.SegmentPath(b)
	addr := proctest.FreeAddr(b)
	nginxtest.WriteFile(b, filepath.Join(folder, "cliffs.lua"), cliffsLua)
	nginxtest.Start(b, nginxtest.WithLua(b, folder, fmt.Sprintf(cliffsSite, addr, function, segment, size, argument)))
	for word := range strings.FieldsSeq(string(get(b, "http://"+addr))) {
		figures = append(figures, metrics.Must(strconv.ParseFloat(word, 64)))
	}
	const errors = "nginx_metric_errors_total"
	if page := testseg.Export(b, segment).Bytes(exporter.Text, errors); !strings.Contains(string(page), errors+" 0\n") {
		b.Errorf("updates were refused: %s", page)
	}
	b.ReportMetric(0, "ns/op")
	return figures
}

// BenchmarkCliffFlood writes a million new label sets in one worker, which is far more than it caches.
// It compares the first 50,000 with the slowest 50,000 after them, and gives the worker's growth.
func BenchmarkCliffFlood(b *testing.B) {
	for name, place := range map[string]int{"first-label": 1, "last-label": 3} {
		b.Run(name, func(b *testing.B) {
			figures := runCliff(b, "192m", "flood", place)
			last := len(figures) - 1
			slowest := slices.Max(figures[1:last])
			b.ReportMetric(figures[0], "first-ns")
			b.ReportMetric(slowest, "slowest-ns")
			b.ReportMetric(slowest/figures[0], "slowest/first")
			b.ReportMetric(figures[last]/1e6, "added-MB")
		})
	}
}

// BenchmarkCliffFamilies gives the cost of one call, in workers with ever more metrics.
func BenchmarkCliffFamilies(b *testing.B) {
	for _, families := range []int{100, 1000, 10_000} {
		b.Run(fmt.Sprint(families), func(b *testing.B) {
			figures := runCliff(b, "32m", "families", families)
			for i, unit := range []string{"register-ns", "first-inc-ns", "inc-ns", "reset-ns"} {
				b.ReportMetric(figures[i], unit)
			}
		})
	}
}
