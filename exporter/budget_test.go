package exporter_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestScrapesPastTheMemoryBudgetAreRefused(t *testing.T) {
	reg := newRegistry(t)
	addManySeries(reg, manySeries)
	protobuf := acceptHeaders(exporter.Protobuf, "identity")
	for name, c := range map[string]struct {
		serve   server
		request string
		headers []string
	}{
		"protobuf on net/http": {netHTTP, "GET /", protobuf},
		"protobuf on fasthttp": {fastHTTP(), "GET /", protobuf},
		"HTTP/1.0 on fasthttp": {fastHTTP(), "GET / HTTP/1.0", nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := c.serve.start(t, open(t, reg.Path(), exporter.Options{MaxScrapeMemory: 1}))
			slow := s.dial().send(c.request, c.headers...).awaitFirstByte()

			refused := s.do(c.request, c.headers...)
			expect.Equal(t, refused.status, http.StatusServiceUnavailable)
			expect.Contains(t, string(refused.body), "the memory for scrapes is spent")
			want(t, s.do("GET /").page(), 1, "shmetrics_scrapes_rejected_total")

			want(t, slow.read().page(), 1, "many_total", "id", seriesID(0))
			s.waitUnderway(0)
			expect.Equal(t, s.do(c.request, c.headers...).status, http.StatusOK)
		})
	}
}

func TestProtobufPastItsEstimateAndTheBudgetIsCutOff(t *testing.T) {
	reg := newRegistry(t)
	addManySeries(reg, manySeries)
	// Their estimate is within what a scrape holds for free, and their exemplars are not.
	traced := metrics.Must(reg.NewCounterVec(metrics.CounterOpts{Name: "traced_total"}, []string{"id"}))
	for i := range 600 {
		traced.WithLabelValues(seriesID(i)).AddWithExemplar(1, metrics.Labels{"trace": strings.Repeat("x", 100)})
	}
	protobuf := acceptHeaders(exporter.Protobuf, "identity")
	s := fastHTTP().start(t, open(t, reg.Path(), exporter.Options{MaxScrapeMemory: 1}))
	s.dial().send("GET /", protobuf...).awaitFirstByte()

	_, err := s.dial().send("GET /?name[]=traced_total", protobuf...).tryRead()

	expect.Error(t, err)
	want(t, s.do("GET /").page(), 1, "shmetrics_scrapes_rejected_total")
}

func TestAnHTTP10ScrapeHoldsAFractionOfItsPage(t *testing.T) {
	reg := newRegistry(t)
	vec := metrics.Must(reg.NewHistogramVec(metrics.HistogramOpts{Name: "many"}, []string{"id"}))
	for i := range manySeries {
		vec.WithLabelValues(seriesID(i)).Observe(0)
	}
	exp := open(t, reg.Path(), exporter.Options{})
	s := fastHTTP().start(t, exp)
	size := len(namedPage(t, exp, exporter.Text))
	before := liveBytes()

	s.dial().send("GET / HTTP/1.0").awaitFirstByte()

	if held := liveBytes() - before; held > size/4 {
		t.Errorf("the scrape holds %d bytes for a page of %d", held, size)
	}
}
