package exporter

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
)

// ServeFastHTTP is ServeHTTP for fasthttp.
func (e *Exporter) ServeFastHTTP(ctx *fasthttp.RequestCtx) {
	header := func(name string) string { return string(bytes.Join(ctx.Request.Header.PeekAll(name), []byte(","))) }
	r := request{method: string(ctx.Method()), accept: header("Accept"), acceptEncoding: header("Accept-Encoding")}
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
		ctx.SetBodyStream(&body{scrape: s, conn: ctx.Conn()}, -1)
	}
}

// A body is a page that is printed while fasthttp sends it. fasthttp closes it
// on success, timeout and disconnect alike.
type body struct {
	scrape *scrape
	conn   net.Conn
	whole  *bytes.Buffer
	once   sync.Once
}

func (*body) SupportsBodyWriteTo() bool { return true }

func (b *body) WriteTo(w io.Writer) (int64, error) {
	if b.conn != nil && realConn(b.conn) {
		_ = b.conn.SetWriteDeadline(b.scrape.deadline)
		defer b.conn.SetWriteDeadline(time.Time{}) //nolint:errcheck // the next write fails if it matters
	}
	counted := countingWriter{Writer: w}
	err := b.scrape.send(&counted)
	return counted.n, err
}

// realConn is false for the stand-in of a RequestCtx that no server made, whose deadlines panic.
func realConn(c net.Conn) bool {
	addr, tcp := c.LocalAddr().(*net.TCPAddr)
	return !tcp || addr.Port != 0
}

// Read is for middleware that will not use WriteTo. It holds the whole page.
func (b *body) Read(p []byte) (int, error) {
	if b.whole == nil {
		b.whole = new(bytes.Buffer)
		if err := b.scrape.send(b.whole); err != nil {
			return 0, err
		}
	}
	return b.whole.Read(p)
}

func (b *body) Close() error {
	b.once.Do(b.scrape.close)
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
