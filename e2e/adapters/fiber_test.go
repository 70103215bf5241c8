// Package adapters tests the adapters against hosts that the main module does not require.
package adapters

import (
	"errors"
	"net"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gofiber/fiber/v3"
	recovery "github.com/gofiber/fiber/v3/middleware/recover"
	"github.com/gofiber/fiber/v3/middleware/timeout"
	"github.com/valyala/fasthttp"

	"github.com/shmetrics/shmetrics/adapters/fasthttpmetrics"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func instrumented(t *testing.T, config fiber.Config) (*fiber.App, *testseg.Exporter) {
	reg, exp := testseg.New(t)
	app := fiber.New(config)
	fasthttpmetrics.InstrumentFiber(metrics.Must(fasthttpmetrics.New(reg, fasthttpmetrics.Options{})), app)
	return app, exp
}

func ok(fiber.Ctx) error { return nil }

func TestFiberRoutesAndStatuses(t *testing.T) {
	errTeapot := errors.New("teapot")
	app, exp := instrumented(t, fiber.Config{ErrorHandler: func(c fiber.Ctx, err error) error {
		if errors.Is(err, errTeapot) {
			return c.SendStatus(418)
		}
		return fiber.DefaultErrorHandler(c, err)
	}})
	app.Use(recovery.New())
	app.Use("/private", func(fiber.Ctx) error { return fiber.ErrUnauthorized })
	app.Group("/v1").Get("/users/:id", ok)
	mounted := fiber.New()
	mounted.Get("/:name", ok)
	app.Use("/mounted", mounted)
	app.Get("/tea", func(fiber.Ctx) error { return errTeapot })
	app.Get("/panic", func(fiber.Ctx) error { panic("no") })
	app.Get("/slow/:id", timeout.New(func(c fiber.Ctx) error {
		for t.Context().Err() == nil {
			c.Locals("late", true) // for the race detector
			time.Sleep(time.Millisecond)
		}
		return nil
	}, timeout.Config{Timeout: 5 * time.Millisecond}))

	cases := map[string]struct{ method, route, code string }{
		"GET /v1/users/7":  {"GET", "/v1/users/:id", "200"},
		"GET /mounted/x":   {"GET", "/mounted/:name", "200"},
		"GET /tea":         {"GET", "/tea", "418"},
		"GET /panic":       {"GET", "/panic", "500"},
		"GET /slow/1":      {"GET", "/slow/:id", "503"},
		"GET /private/key": {"GET", "", "401"},
		"GET /nowhere":     {"GET", "", "404"},
		"PUT /tea":         {"PUT", "", "405"},
		"BREW /tea":        {"OTHER", "", "501"},
	}
	for line, want := range cases {
		method, path, _ := strings.Cut(line, " ")
		resp, err := app.Test(httptest.NewRequest(method, path, nil), fiber.TestConfig{Timeout: time.Minute})
		testseg.NoError(t, err)
		resp.Body.Close()
		if resp.Status[:3] != want.code {
			t.Errorf("%s gave %s", line, resp.Status)
		}
		exp.Want(1, "http_requests_total", "method", want.method, "route", want.route, "code", want.code)
	}
	exp.WantCount(len(cases), "http_requests_total")
	exp.Want(0, "http_requests_in_flight")
}

func TestFiberCountsAClientThatLeavesAs499(t *testing.T) {
	app, exp := instrumented(t, fiber.Config{})
	app.Get("/users/:id", func(c fiber.Ctx) error {
		_, _ = c.RequestCtx().Conn().Read(make([]byte, 1)) // returns once the client has left
		time.Sleep(time.Millisecond)
		return nil
	})
	app.Handler() // builds the routing tree
	ln := metrics.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer ln.Close()
	client := metrics.Must(net.Dial("tcp", ln.Addr().String()))
	metrics.Must(client.Write([]byte("GET /users/7 HTTP/1.1\r\nHost: test\r\n\r\n")))
	testseg.NoError(t, client.Close())

	_ = app.Server().ServeConn(metrics.Must(ln.Accept())) // may fail to answer

	exp.Want(1, "http_requests_total", "method", "GET", "route", "/users/:id", "code", "499")
}

func TestFiberRequestsDoNotAllocate(t *testing.T) {
	app, exp := instrumented(t, fiber.Config{})
	app.Get("/users/:id", ok)
	app.Handler() // builds the routing tree
	handler := app.Server().Handler
	ctx := new(fasthttp.RequestCtx)
	ctx.Request.SetRequestURI("/users/7")
	if n := testing.AllocsPerRun(100, func() { handler(ctx) }); n > 0 {
		t.Errorf("a request allocates %v times", n)
	}
	exp.Want(101, "http_requests_total", "method", "GET", "route", "/users/:id", "code", "200")
}
