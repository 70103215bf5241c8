// Package page prints a snapshot in the formats that scrapers ask for.
package page

import (
	"context"
	"io"
	"sync"

	"github.com/shmetrics/shmetrics/exporter/internal/budget"
	"github.com/shmetrics/shmetrics/exporter/internal/linegzip"
	"github.com/shmetrics/shmetrics/exporter/internal/sample"
	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// A Format is an exposition format.
type Format uint8

const (
	Text        Format = iota // 0.0.4
	OpenMetrics               // 1.0
	Protobuf                  // delimited
)

// Options say how to print.
type Options struct {
	Format       Format
	CreatedLines bool // in OpenMetrics
	// Lease, if not nil, has been grown by HeldBytes. Write fails if it needs more and is refused.
	Lease *budget.Lease
}

// flushAt is how much is printed between two writes. It stays in the processor's cache.
const flushAt = 64 << 10

// A printer is the state of one page. Its buffers are reused from page to page.
type printer struct {
	Options
	w        io.Writer
	snapshot *view.Snapshot
	scanner  view.Scanner
	buf      []byte
	labels   tree.Labels     // scratch space
	layout   []sample.Sample // of the part that is being printed

	text      textState
	lines     linePrinter
	histogram linegzip.Histogram // scratch space
	proto     protoState
}

var printers = sync.Pool{New: func() any { return &printer{buf: make([]byte, 0, flushAt+16<<10)} }}

// Write prints a page in pieces, reading each value as it goes.
func Write(ctx context.Context, w io.Writer, s *view.Snapshot, opts Options) error {
	p := printers.Get().(*printer)
	p.Options = opts
	p.w = w
	p.snapshot = s
	p.buf = p.buf[:0]
	p.startHolding()
	defer func() {
		p.stopHolding()
		p.w = nil
		p.snapshot = nil
		printers.Put(p)
	}()
	detail := [...]schema.Detail{OpenMetrics: schema.WithExemplars, Protobuf: schema.WithExemplars | schema.WithNative}
	p.scanner.Start(ctx, detail[opts.Format])
	printGroup := p.textGroup
	if opts.Format == Protobuf {
		printGroup = p.protoGroup
	}
	for _, g := range s.Groups {
		if err := printGroup(g); err != nil {
			return err
		}
	}
	if opts.Format == OpenMetrics {
		p.buf = append(p.buf, "# EOF\n"...)
	}
	return p.flush()
}

// Write lets expfmt print into the buffer.
func (p *printer) Write(b []byte) (int, error) {
	p.buf = append(p.buf, b...)
	return len(b), nil
}

func (p *printer) flushIfFull() error {
	if len(p.buf) < flushAt {
		return nil
	}
	return p.flush()
}

func (p *printer) flush() error {
	_, err := p.w.Write(p.buf)
	p.buf = p.buf[:0]
	return err
}
