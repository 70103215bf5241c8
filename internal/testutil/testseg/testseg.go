// Package testseg gives tests segments that are checked when they end, and their pages.
package testseg

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/sweep"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/writer"
	"github.com/shmetrics/shmetrics/metrics"
	"github.com/shmetrics/shmetrics/shm"
)

// Quiet is a logger that drops everything.
var Quiet = slog.New(slog.DiscardHandler)

// Path returns a place for a segment. Whatever is there at the test's end must pass the checker.
func Path(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "segment")
	t.Cleanup(func() { Check(t, path) })
	return path
}

// Check fails the test if the segment at path, if there is one, has a fault.
func Check(t testing.TB, path string) shm.Report {
	t.Helper()
	seg, err := shm.OpenReader(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, shm.ErrUnsupported) {
		return shm.Report{}
	}
	NoError(t, err)
	defer seg.Close()
	report, err := seg.Check(context.Background())
	if err != nil {
		t.Errorf("the checker could not finish: %v", err)
	}
	if len(report.Faults) > 0 {
		t.Errorf("the checker found: %v", report.Faults)
	}
	return report
}

// NoError ends the test on an error, or skips it outside CI where segments are unsupported.
func NoError(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, shm.ErrUnsupported) {
		proctest.Missing(t, err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Open attaches a worker until the test ends. It logs nothing unless opts say where.
func Open(t testing.TB, path string, opts metrics.Options) *metrics.Registry {
	t.Helper()
	if opts.Logger == nil {
		opts.Logger = Quiet
	}
	reg, err := metrics.Open(path, opts)
	NoError(t, err)
	t.Cleanup(func() { _ = reg.Close() })
	return reg
}

// New returns a worker on a new segment of 1 MiB, and its exporter.
func New(t testing.TB) (*metrics.Registry, *Exporter) {
	t.Helper()
	reg := Open(t, Path(t), metrics.Options{Size: 1 << 20})
	return reg, Export(t, reg.Path())
}

// An Exporter is one that does not sweep, and that a test can read.
type Exporter struct {
	*exporter.Exporter
	t testing.TB
}

// Export follows a segment until the test ends.
func Export(t testing.TB, path string) *Exporter {
	t.Helper()
	exp, err := exporter.Open(path, exporter.Options{ReadOnly: true, Logger: Quiet})
	NoError(t, err)
	t.Cleanup(func() { _ = exp.Close() })
	return &Exporter{exp, t}
}

// Bytes returns the page as it is sent.
func (e *Exporter) Bytes(format exporter.Format, names ...string) []byte {
	e.t.Helper()
	var page bytes.Buffer
	NoError(e.t, e.WritePage(context.Background(), &page, format, names...))
	return page.Bytes()
}

// Page returns the text page, which must be valid.
func (e *Exporter) Page() pagetest.Page {
	e.t.Helper()
	return pagetest.Must(e.t, e.Bytes(exporter.Text))
}

// Proto returns the protobuf page, which must be valid.
func (e *Exporter) Proto() pagetest.Page {
	e.t.Helper()
	return pagetest.MustProto(e.t, e.Bytes(exporter.Protobuf))
}

// Want fails the test unless the page has the sample with this value.
func (e *Exporter) Want(want float64, name string, labelPairs ...string) {
	e.t.Helper()
	got, found := e.Page().Value(name, labelPairs...)
	if !found {
		e.t.Errorf("%s%q is not on the page, want %v", name, labelPairs, want)
	} else if got != want {
		e.t.Errorf("%s%q = %v, want %v", name, labelPairs, got, want)
	}
}

// WantCount fails the test unless the page has so many samples of this name.
func (e *Exporter) WantCount(want int, name string) {
	e.t.Helper()
	if got := e.Page().Count(name); got != want {
		e.t.Errorf("the page has %d samples of %s, want %d", got, name, want)
	}
}

// Sweep makes one pass as if it were so much later, waiting for any other
// sweeper to finish. It returns the bytes in use after it.
func Sweep(t testing.TB, path string, later time.Duration) (used int64) {
	t.Helper()
	seg, err := shm.OpenSweeper(path)
	NoError(t, err)
	defer seg.Close()
	sweeper := sweep.New(seg)
	sweeper.Now = func() time.Time { return time.Now().Add(later) }
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		_, err = sweeper.Run(context.Background())
		if !errors.Is(err, shm.ErrBusy) || time.Now().After(deadline) {
			break
		}
	}
	NoError(t, err)
	return seg.Usage().Used
}

// Stripe moves a counter's writer to another stripe, as contention would.
func Stripe(c *metrics.Counter) {
	c.Add(0) // brings the binding up to date
	(*writer.Series)(c).SwitchStripe()
	c.Add(0)
}

// Scale returns a test's quick size, or its long one under SHMETRICS_STRESS=1.
func Scale(quick, long int) int {
	if os.Getenv("SHMETRICS_STRESS") == "1" {
		return long
	}
	return quick
}

// StopBackground makes the workers that the test opens from here on do nothing unasked.
// The test must not run in parallel with others.
func StopBackground(t testing.TB) {
	writer.Background = false
	t.Cleanup(func() { writer.Background = true })
}
