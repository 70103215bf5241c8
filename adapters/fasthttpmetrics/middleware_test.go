package fasthttpmetrics_test

import (
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/valyala/fasthttp"

	"github.com/shmetrics/shmetrics/adapters/fasthttpmetrics"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// wrap uses the path as the route. Like Fiber's strings, the route points into
// bytes that the next request overwrites.
func wrap(t testing.TB, h fasthttp.RequestHandler) (fasthttp.RequestHandler, *testseg.Exporter) {
	reg, exp := testseg.New(t)
	m, err := fasthttpmetrics.New(reg, fasthttpmetrics.Options{Route: func(ctx *fasthttp.RequestCtx) string {
		return unsafe.String(unsafe.SliceData(ctx.Path()), len(ctx.Path()))
	}})
	testseg.NoError(t, err)
	return m.Wrap(h), exp
}

func request(method, path string) *fasthttp.RequestCtx {
	var req fasthttp.Request
	req.Header.SetMethod(method)
	req.SetRequestURI(path)
	ctx := new(fasthttp.RequestCtx)
	ctx.Init(&req, nil, nil)
	return ctx
}

func TestLabelsAndSizes(t *testing.T) {
	h, exp := wrap(t, func(ctx *fasthttp.RequestCtx) {
		ctx.SetBodyString("four")
		ctx.Request.Header.SetMethod("PUT") // the label is what the client sent
	})
	ctx := request("GET", "/")
	for _, line := range []string{"POST /a", "POST /b", "POST /a", "HEAD /a", "BREW /a", "get /a"} {
		method, path, _ := strings.Cut(line, " ")
		ctx.Request.Header.SetMethod(method)
		ctx.Request.SetRequestURI(path)
		ctx.Request.Header.SetContentLength(10)
		h(ctx)
	}
	exp.WantCount(4, "http_requests_total")
	exp.Want(2, "http_requests_total", "method", "POST", "route", "/a", "code", "200")
	exp.Want(2, "http_requests_total", "method", "OTHER", "route", "/a", "code", "200")
	exp.Want(20, "http_request_size_bytes_sum", "method", "POST", "route", "/a")
	exp.Want(8, "http_response_size_bytes_sum", "method", "POST", "route", "/a")
	exp.Want(0, "http_response_size_bytes_sum", "method", "HEAD", "route", "/a")
}

func TestStreamsAreLeftUnread(t *testing.T) {
	for size, observed := range map[int]float64{6: 1, -1: 0} {
		body := strings.NewReader("stream")
		h, exp := wrap(t, func(ctx *fasthttp.RequestCtx) { ctx.SetBodyStream(body, size) })
		h(request("GET", "/"))
		if body.Len() != 6 {
			t.Error("the stream was read")
		}
		exp.Want(observed, "http_response_size_bytes_count", "method", "GET", "route", "/")
		exp.Want(6*observed, "http_response_size_bytes_sum", "method", "GET", "route", "/")
	}
}

func TestPanic(t *testing.T) {
	var exp *testseg.Exporter
	h, exp := wrap(t, func(*fasthttp.RequestCtx) {
		exp.Want(1, "http_requests_in_flight")
		panic("no")
	})
	defer func() {
		if cause := recover(); cause != "no" {
			t.Errorf("recovered %v", cause)
		}
		exp.Want(1, "http_requests_total", "method", "GET", "route", "/", "code", "500")
		exp.Want(0, "http_requests_in_flight")
	}()
	h(request("GET", "/"))
}

// The race detector notices if the middleware reads what the late handler writes.
func TestTimeout(t *testing.T) {
	h, exp := wrap(t, fasthttp.TimeoutHandler(func(ctx *fasthttp.RequestCtx) {
		for t.Context().Err() == nil {
			ctx.SetStatusCode(201)
			ctx.URI().SetPath("/late")
			time.Sleep(time.Millisecond)
		}
	}, 5*time.Millisecond, "late"))
	h(request("GET", "/"))
	exp.Want(1, "http_requests_total", "method", "GET", "code", "408")
}

func TestTTL(t *testing.T) {
	for ttl, wantSeries := range map[time.Duration]int{0: 1, time.Hour: 0} {
		reg, exp := testseg.New(t)
		m, err := fasthttpmetrics.New(reg, fasthttpmetrics.Options{TTL: ttl})
		testseg.NoError(t, err)
		m.Wrap(func(*fasthttp.RequestCtx) {})(request("GET", "/"))

		testseg.Sweep(t, reg.Path(), 0)
		testseg.Sweep(t, reg.Path(), 2*time.Hour)

		exp.WantCount(wantSeries, "http_requests_total")
		exp.Want(0, "http_requests_in_flight")
	}
}

func TestNoAllocation(t *testing.T) {
	h, _ := wrap(t, func(*fasthttp.RequestCtx) {})
	ctx := request("GET", "/users")
	if n := testing.AllocsPerRun(100, func() { h(ctx) }); n > 0 {
		t.Errorf("a request allocates %v times", n)
	}
}

func BenchmarkWrap(b *testing.B) {
	reg, _ := testseg.New(b)
	m, err := fasthttpmetrics.New(reg, fasthttpmetrics.Options{})
	testseg.NoError(b, err)
	h := m.Wrap(func(*fasthttp.RequestCtx) {})
	ctx := request("GET", "/")
	for b.Loop() {
		h(ctx)
	}
}
