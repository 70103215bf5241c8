package adapters

import (
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"

	"github.com/shmetrics/shmetrics/adapters/clientgolang/mirror"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// startOpenTelemetry is one worker. It returns a function that handles a request and copies.
func startOpenTelemetry(t *testing.T, path string) (handle func(...attribute.KeyValue), stop func()) {
	local := prometheus.NewRegistry()
	exponential := sdk.NewView(sdk.Instrument{Name: "payload"},
		sdk.Stream{Aggregation: sdk.AggregationBase2ExponentialHistogram{MaxSize: 20, MaxScale: 20}})
	reader := metrics.Must(otelprometheus.New(otelprometheus.WithRegisterer(local)))
	meter := sdk.NewMeterProvider(sdk.WithReader(reader), sdk.WithView(exponential)).Meter("shop")
	requests := metrics.Must(meter.Int64Counter("shop.requests"))
	open := metrics.Must(meter.Int64UpDownCounter("shop.open"))
	duration := metrics.Must(meter.Float64Histogram("shop.duration", metric.WithUnit("s")))
	payload := metrics.Must(meter.Float64Histogram("payload"))

	reg := testseg.Open(t, path, metrics.Options{Size: 1 << 20})
	m := metrics.Must(mirror.Start(reg, local, mirror.Options{
		Interval: time.Hour, GaugeModes: map[string]metrics.GaugeMode{"shop_open": metrics.LiveSum},
	}))
	size := 1.0
	handle = func(attrs ...attribute.KeyValue) {
		with := metric.WithAttributes(attrs...)
		requests.Add(t.Context(), 1, with)
		open.Add(t.Context(), 1, with)
		duration.Record(t.Context(), 0.5, with)
		size *= 7 // so that the source keeps lowering its resolution
		payload.Record(t.Context(), size, with)
		testseg.NoError(t, m.Flush())
	}
	return handle, func() {
		testseg.NoError(t, m.Close())
		testseg.NoError(t, reg.Close())
	}
}

func TestOpenTelemetryAcrossWorkersAndRestarts(t *testing.T) {
	path := testseg.Path(t)
	exp := testseg.Export(t, path)
	route := attribute.String("http.route", "/cart")
	failure := attribute.String("error.type", "timeout")

	a, stopA := startOpenTelemetry(t, path)
	b, stopB := startOpenTelemetry(t, path)
	defer stopB()
	for range 5 {
		a(route)
		b()
	}
	stopA()
	b(route, failure) // a label that no worker has had, after a's death
	c, stopC := startOpenTelemetry(t, path)
	defer stopC()
	c(route)

	page := exp.Proto()
	for name, want := range map[string]float64{
		"shop_requests_total": 12, "shop_duration_seconds_count": 12, "shop_duration_seconds_sum": 6,
		"payload_count": 12, "shop_open": 7, "target_info": 2, "shmetrics_errors_total": 0,
	} {
		if got := page.Sum(name); got != want {
			t.Errorf("%s is %v, want %v: %v", name, got, want, page.Samples(name))
		}
	}
	exp.Want(6, "shop_requests_total", "http_route", "/cart", "otel_scope_name", "shop")
	exp.Want(1, "shop_requests_total", "http_route", "/cart", "error_type", "timeout", "otel_scope_name", "shop")
	if h := page.Families["payload"].Metric[0].Histogram; len(h.PositiveDelta) == 0 {
		t.Errorf("the histogram is not native: %v", h)
	}
}
