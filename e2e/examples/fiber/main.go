// Fiber is a Fiber server with prefork. The children count into one segment,
// and the master, which takes no requests, serves the page.
package main

import (
	"flag"
	"log"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/gofiber/fiber/v3"

	"github.com/shmetrics/shmetrics/adapters/fasthttpmetrics"
	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/metrics"
)

var (
	segment       = flag.String("segment", "/dev/shm/shmetrics-fiber", "path of the shared segment")
	listen        = flag.String("listen", "127.0.0.1:8080", "address of the application")
	metricsListen = flag.String("metrics", "127.0.0.1:9145", "address of the metrics page")
)

func main() {
	flag.Parse()
	app := fiber.New()
	if fiber.IsChild() {
		reg := metrics.Must(metrics.Open(*segment, metrics.Options{}))
		fasthttpmetrics.InstrumentFiber(metrics.Must(fasthttpmetrics.New(reg, fasthttpmetrics.Options{})), app)
	} else {
		go servePage()
	}

	app.Get("/users/:id", func(c fiber.Ctx) error {
		if _, err := strconv.Atoi(c.Params("id")); err != nil {
			return fiber.ErrBadRequest
		}
		return c.SendString("user " + c.Params("id") + "\n")
	})
	app.Get("/pid", func(c fiber.Ctx) error { return c.SendString(strconv.Itoa(os.Getpid())) })

	log.Fatal(app.Listen(*listen, fiber.ListenConfig{EnablePrefork: true}))
}

func servePage() {
	mux := http.NewServeMux()
	mux.Handle("/metrics", metrics.Must(exporter.Open(*segment, exporter.Options{})))
	server := http.Server{Addr: *metricsListen, Handler: mux, ReadHeaderTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}
