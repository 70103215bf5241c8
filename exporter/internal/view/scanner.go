package view

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/shmetrics/shmetrics/exporter/internal/tree"
	"github.com/shmetrics/shmetrics/internal/base/yield"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// A Scanner reads the values of a snapshot's series. It is for one goroutine.
type Scanner struct {
	reader schema.Reader
	merger schema.Merger
	loop   yield.Loop

	// These are scratch space for Numbers.
	records []shm.Record
	numbers Numbers
}

// Start readies the scanner for a pass that ends early when ctx does.
func (sc *Scanner) Start(ctx context.Context, detail schema.Detail) {
	sc.loop = yield.New(ctx)
	sc.reader.Detail = detail
}

// Steps counts n operations on series that are done outside Leaf.
func (sc *Scanner) Steps(n int) error { return sc.loop.Steps(n) }

// readAhead is how many series early a record is fetched. Records lie in the
// order in which they were made, so each would otherwise be a wait for memory.
const readAhead = 16

// Leaf calls fn for each of a leaf's series that has something to show, with
// its index among the entries. It fails if fn does, or if the context has ended.
func (sc *Scanner) Leaf(p *Part, leaf *tree.Leaf, fn func(i int, v *schema.Value) error) (err error) {
	seg := p.index.seg
	sc.reader.Segment = seg
	sc.reader.Workers = p.workers
	for _, e := range leaf.Entries[:min(readAhead, len(leaf.Entries))] {
		seg.Prefetch(e.Record)
	}
	for i := 0; i < len(leaf.Entries) && err == nil; i++ {
		// A value is read whole before fn sees it, so a fault costs that series alone.
		if fault := seg.Guard(func() {
			for ; i < len(leaf.Entries) && err == nil; i++ {
				if ahead := i + readAhead; ahead < len(leaf.Entries) {
					seg.Prefetch(leaf.Entries[ahead].Record)
				}
				v, readErr := sc.read(p, leaf.Entries[i].Record)
				if readErr == nil && !v.Hidden {
					err = fn(i, v)
				} else if readErr != nil && !errors.Is(readErr, shm.ErrGone) {
					p.index.reportDamage(readErr)
				}
			}
		}); fault != nil {
			p.index.reportDamage(fault)
		}
	}
	if err != nil {
		return err
	}
	return sc.loop.Steps(len(leaf.Entries))
}

// Numbers are the values of a leaf's series.
type Numbers struct {
	Values []float64     // by entry
	Hidden tree.EntrySet // those that have nothing to show
}

// Numbers is a faster Leaf, for a family whose series are one number each. The
// next call overwrites the result. It returns nil if it met an exemplar or a
// fault, and then the leaf is for Leaf to read. The caller counts the steps.
func (sc *Scanner) Numbers(p *Part, leaf *tree.Leaf) (numbers *Numbers) {
	seg := p.index.seg
	sc.reader.Segment = seg
	sc.reader.Workers = p.workers
	records := slices.Grow(sc.records[:0], len(leaf.Entries))[:len(leaf.Entries)]
	for i := range records {
		records[i] = leaf.Entries[i].Record
	}
	sc.records = records
	if fault := seg.Guard(func() { numbers = sc.readNumbers(p) }); fault != nil {
		p.index.reportDamage(fault)
	}
	return numbers
}

func (sc *Scanner) readNumbers(p *Part) *Numbers {
	values := slices.Grow(sc.numbers.Values[:0], len(sc.records))[:len(sc.records)]
	sc.numbers = Numbers{Values: values}
	sc.reader.ReadPlain(p.Family, sc.records, values)
	if p.twins != nil {
		for i, r := range sc.records {
			if p.twins.byRecord[r] != nil {
				values[i] = math.NaN()
			}
		}
	}
	for i, value := range values {
		if !math.IsNaN(value) {
			continue
		}
		v, err := sc.read(p, sc.records[i])
		if err != nil && !errors.Is(err, shm.ErrGone) {
			p.index.reportDamage(err)
		}
		switch {
		case err != nil || v.Hidden:
			sc.numbers.Hidden.Add(i)
		case len(v.Exemplars) > 0:
			return nil
		default:
			values[i] = v.Number
		}
	}
	return &sc.numbers
}

// Prefetch starts bringing some series into the processor's cache.
func (p *Part) Prefetch(entries []tree.Entry) {
	seg := p.index.seg
	for i := range entries {
		seg.Prefetch(entries[i].Record)
	}
}

// PrefetchExtensions is the step after Prefetch for gauges, nearly all of which have an extension.
func (p *Part) PrefetchExtensions(entries []tree.Entry) {
	if p.Type != schema.Gauge {
		return
	}
	seg := p.index.seg
	_ = seg.Guard(func() { // reading the series meets the same fault, and reports it
		for i := range entries {
			seg.PrefetchNewestExtension(entries[i].Record)
		}
	})
}
