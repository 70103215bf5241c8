package main

// #include "internal.h"
import "C"

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"runtime"
	"runtime/cgo"
	"strconv"
	"sync"
	"syscall"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/metrics"
)

// nginx runs a worker for each core, and each needs a processor for its event
// loop and one for the background.
func init() { runtime.GOMAXPROCS(2) }

// nginx points standard error at its error log.
var logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})).With("pid", os.Getpid())

type registry struct {
	*metrics.Registry

	mu       sync.Mutex
	exporter *exporter.Exporter // nil until the first page: most workers need none
}

type registryKey struct{ path, errorMetric string }

// Hosts that reload plugins call init again and again, and must not gain a worker each time.
var (
	registriesMu sync.Mutex
	registries   = map[registryKey]cgo.Handle{}
)

//export goOpen
func goOpen(o *C.shmetrics_options, out *C.shmetrics_registry, failure *C.shmetrics_error) C.int {
	registriesMu.Lock()
	defer registriesMu.Unlock()
	key := registryKey{copied(o.path), copied(o.error_metric)}
	if registries[key] == 0 {
		opts := metrics.Options{
			Size: int64(o.size), Mode: fs.FileMode(o.mode), Group: copied(o.group),
			ErrorMetricName: key.errorMetric, Logger: logger,
		}
		if o.follow != 0 && !keepGroup(key.path, &opts) {
			return C.SHMETRICS_MISSING
		}
		reg, err := metrics.Open(key.path, opts)
		if err != nil {
			return status(err, failure)
		}
		registries[key] = cgo.NewHandle(&registry{Registry: reg})
	}
	*out = C.shmetrics_registry(registries[key])
	return C.SHMETRICS_OK
}

// keepGroup makes opts create a file that the group of the one at path can
// write. It returns false if there is none.
func keepGroup(path string, opts *metrics.Options) bool {
	info, err := os.Stat(path)
	if err == nil {
		opts.Mode = info.Mode().Perm() | 0o660
		opts.Group = strconv.Itoa(int(info.Sys().(*syscall.Stat_t).Gid))
	}
	return !errors.Is(err, fs.ErrNotExist)
}

func registryOf(handle C.shmetrics_registry) *registry { return cgo.Handle(handle).Value().(*registry) }

//export goPage
func goPage(handle C.shmetrics_registry, out *C.shmetrics_text, failure *C.shmetrics_error) C.int {
	page, err := registryOf(handle).page()
	if err == nil {
		*out = C.shmetrics_text{data: (*C.char)(C.CBytes(page)), len: C.size_t(len(page))}
	}
	return status(err, failure)
}

func (r *registry) page() (_ []byte, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.exporter == nil {
		// The registry sweeps already.
		if r.exporter, err = exporter.Open(r.Path(), exporter.Options{ReadOnly: true, Logger: logger}); err != nil {
			return nil, err
		}
	}
	var page bytes.Buffer
	err = r.exporter.WritePage(context.Background(), &page, exporter.Text)
	return page.Bytes(), err
}
