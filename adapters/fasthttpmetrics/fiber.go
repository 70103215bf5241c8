package fasthttpmetrics

import (
	"github.com/valyala/fasthttp"

	"github.com/shmetrics/shmetrics/adapters/internal/requests"
)

// fiberCtx and fiberApp are what is needed of fiber.Ctx and *fiber.App. Naming
// the real ones would put Fiber in the module graph of every user.
type fiberCtx interface {
	Next() error
	Matched() bool
	FullPath() string
	RequestCtx() *fasthttp.RequestCtx
}

type fiberApp[Ctx fiberCtx, Router any] interface {
	Server() *fasthttp.Server
	Use(...any) Router
	ErrorHandler(Ctx, error) error // only lets the compiler infer Ctx
}

// routeKey names the user value that passes the route from Fiber's middleware to wrapFiber.
type routeKey struct{ *Middleware }

// InstrumentFiber counts the requests of a Fiber v3 *fiber.App, labelled with
// its route patterns. Call it before adding any route or middleware.
//
// It wraps the app's server, so the status is the one that the error handler chose.
func InstrumentFiber[Ctx fiberCtx, Router any](m *Middleware, app fiberApp[Ctx, Router]) {
	app.Use(func(c Ctx) error {
		ctx := c.RequestCtx()
		req := describeRequest(ctx)
		defer func() {
			var route *requests.Route
			if c.Matched() {
				route = m.recorder.Route(c.FullPath())
			}
			if timedOut(ctx) {
				// The late handler owns ctx, so the route cannot be left there for wrapFiber.
				m.record(ctx, &req, route, true)
			} else {
				ctx.SetUserValue(routeKey{m}, route)
			}
		}()
		return c.Next()
	})
	server := app.Server()
	server.Handler = m.wrapFiber(server.Handler)
}

func (m *Middleware) wrapFiber(next fasthttp.RequestHandler) fasthttp.RequestHandler {
	return func(ctx *fasthttp.RequestCtx) {
		req := describeRequest(ctx)
		returned := false // stays false if the handler panics
		m.recorder.IncInFlight()
		defer func() {
			m.recorder.DecInFlight()
			if !timedOut(ctx) {
				route, _ := ctx.UserValue(routeKey{m}).(*requests.Route)
				m.record(ctx, &req, route, returned)
			}
		}()
		next(ctx)
		returned = true
	}
}
