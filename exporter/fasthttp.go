package exporter

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"

	"github.com/valyala/fasthttp"
)

// ServeFastHTTP is ServeHTTP for fasthttp.
func (e *Exporter) ServeFastHTTP(ctx *fasthttp.RequestCtx) {
	header := func(name string) string { return string(bytes.Join(ctx.Request.Header.PeekAll(name), []byte(","))) }
	r := request{method: string(ctx.Method()), accept: header("Accept"), acceptEncoding: header("Accept-Encoding"), timeout: header(timeoutHeader)}
	for _, name := range ctx.QueryArgs().PeekMulti("name[]") {
		r.names = append(r.names, string(name))
	}
	// ctx itself ends when the server starts to shut down, and scrapes should finish.
	s, status, err := e.begin(context.Background(), r, ctx.Response.Header.Set)
	switch {
	case err != nil:
		ctx.SetStatusCode(status)
		ctx.SetBodyString(err.Error() + "\n")
	case s == nil:
		ctx.Response.Header.SetContentLength(-1)
	default:
		setBody(ctx, s)
	}
}

func setBody(ctx *fasthttp.RequestCtx, s *scrape) {
	if realConn(ctx.Conn()) {
		_ = ctx.SetWriteDeadline(s.deadline) // fasthttp lifts it after the response
	}
	b := newBody(s)
	if ctx.Request.Header.IsHTTP11() {
		ctx.SetBodyStream(b, -1)
		return
	}
	// HTTP/1.0 has no chunks, and fasthttp sends a stream of unknown length in no other way.
	page, err := b.whole()
	if err != nil {
		_ = b.Close()
		ctx.Error(err.Error()+"\n", fasthttp.StatusServiceUnavailable)
		return
	}
	ctx.SetBodyStream(struct{ io.ReadCloser }{b}, page.size) // without WriteTo, which would print it again
}

// realConn is false for the stand-in of a RequestCtx that no server made, whose deadlines panic.
func realConn(c net.Conn) bool {
	if c == nil {
		return false
	}
	addr, tcp := c.LocalAddr().(*net.TCPAddr)
	return !tcp || addr.Port != 0
}

// A body is a page that is printed while fasthttp sends it. Middleware may read
// it in another goroutine than closes it, or drop it unclosed as TimeoutHandler
// does, so the scrape's deadline releases it too.
type body struct {
	scrape   *scrape
	printing sync.Mutex // keeps the snapshot from being released
	release  func()
	whole    func() (*spool, error)
}

func newBody(s *scrape) *body {
	b := &body{scrape: s, release: sync.OnceFunc(s.close)}
	b.whole = sync.OnceValues(func() (*spool, error) {
		page := &spool{lease: s.lease}
		_, err := b.WriteTo(page)
		return page, err
	})
	context.AfterFunc(s.ctx, func() {
		b.printing.Lock()
		defer b.printing.Unlock()
		b.release()
	})
	return b
}

func (*body) SupportsBodyWriteTo() bool { return true }

func (b *body) WriteTo(w io.Writer) (int64, error) {
	b.printing.Lock()
	defer b.printing.Unlock()
	if err := b.scrape.ctx.Err(); err != nil {
		return 0, err
	}
	counted := countingWriter{Writer: w}
	err := b.scrape.send(&counted)
	return counted.n, err
}

// Read is for what will not use WriteTo. It holds the whole page.
func (b *body) Read(p []byte) (int, error) {
	page, err := b.whole()
	if err != nil {
		return 0, err
	}
	return page.Read(p)
}

func (b *body) Close() error {
	if b.printing.TryLock() {
		defer b.printing.Unlock()
		b.release() // at once, so that the client's next scrape finds room
	}
	b.scrape.cancel()
	return nil
}

type countingWriter struct {
	io.Writer
	n int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	c.n += int64(n)
	return n, err
}
