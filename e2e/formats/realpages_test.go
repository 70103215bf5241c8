package formats

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// realPages make pages in the text format, as programs print them.
var realPages = map[string]func(*testing.T) []byte{
	"awkward":    awkwardPage,
	"containers": containersPage,
	"exporter":   exportersOwnPage,
	"runtime":    runtimePage,
}

func awkwardPage(t *testing.T) []byte {
	page, err := os.ReadFile("testdata/awkward.prom")
	expect.NoError(t, err)
	return page
}

// containersPage is large in each direction: thousands of series that differ
// only late in a long value, a hundred labels, and a value of 8,000 bytes.
func containersPage(*testing.T) []byte {
	page := []byte("# TYPE container_network_bytes_total counter\n")
	for i := range 3000 {
		page = fmt.Appendf(page, "container_network_bytes_total{id=\"/pods.slice/burstable.slice/%064x.scope\",interface=\"eth%d\",pod=\"shop-%d\"} %d\n",
			i/3, i%3, i/6, i*i*i)
	}
	page = append(page, "# TYPE container_labels gauge\n"...)
	for i := range 20 {
		var labels []string
		for label := i; label < 100; label++ {
			labels = append(labels, fmt.Sprintf(`label_example_com_key_%d="value %d"`, label, i%3))
		}
		page = fmt.Appendf(page, "container_labels{%s} 1\n", strings.Join(labels, ","))
	}
	page = append(page, "# TYPE container_command gauge\n"...)
	for i := range 3 {
		page = fmt.Appendf(page, "container_command{line=\"%s%d\"} 1\n", strings.Repeat(`-D\"é\\\n`, 1143), i)
	}
	return page
}

// exportersOwnPage renames the exporter's metrics, since workers may not use their prefix.
func exportersOwnPage(t *testing.T) []byte {
	reg, exp := testseg.New(t)
	metrics.Must(reg.NewHistogram(metrics.HistogramOpts{Name: "job_seconds"})).Observe(0.3)
	exp.Bytes(exporter.Text) // so that the next page has a scrape to tell of
	return bytes.ReplaceAll(exp.Bytes(exporter.Text), []byte("shmetrics_"), []byte("copied_"))
}

// runtimePage has all that client_golang's collectors say of this process.
func runtimePage(t *testing.T) []byte {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(collectors.MetricsAll)),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collectors.NewBuildInfoCollector(),
	)
	families, err := registry.Gather()
	expect.NoError(t, err)
	var page bytes.Buffer
	for _, family := range families {
		_, err := expfmt.MetricFamilyToText(&page, family)
		expect.NoError(t, err)
	}
	return page.Bytes()
}
