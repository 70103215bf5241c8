package adapters

import (
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/promauto"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// Fiber overwrites the bytes of c.Path() with the next request's.
func TestPromautoUnderFiberKeepsOtherWorkersCounts(t *testing.T) {
	paths := []string{"/cart", "/shop"}
	other, exp := testseg.New(t)
	counted := metrics.Must(other.NewCounterVec(metrics.CounterOpts{Name: "hits_total"}, []string{"path"}))
	for _, path := range paths {
		counted.WithLabelValues(path).Add(1_000_000)
	}

	reg := testseg.Open(t, other.Path(), metrics.Options{})
	hits := promauto.With(prometheus.NewRegistry()).NewCounterVec(prometheus.CounterOpts{Name: "hits_total"}, []string{"path"})
	testseg.NoError(t, promauto.Attach(reg, promauto.Options{}))
	app := fiber.New()
	app.Get("/*", func(c fiber.Ctx) error {
		hits.WithLabelValues(c.Path()).Inc()
		return nil
	})
	for i := range 1000 {
		// Runs of five, so that Fiber's buffers do not each keep to one path.
		request := httptest.NewRequest("GET", paths[i/5%2], nil)
		response, err := app.Test(request, fiber.TestConfig{Timeout: time.Minute})
		testseg.NoError(t, err)
		testseg.NoError(t, response.Body.Close())
	}
	testseg.NoError(t, reg.Close())
	for _, path := range paths {
		exp.Want(1_000_500, "hits_total", "path", path)
	}
}
