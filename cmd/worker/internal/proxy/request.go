package proxy

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/valyala/fasthttp"
)

// hopByHop lists the headers that describe one connection (RFC 9110, 7.6.1).
var hopByHop = []string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
	"Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

func removeHopByHop(header http.Header) {
	for _, list := range header["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range hopByHop {
		delete(header, name)
	}
}

// newRequest copies all but the body out of fasthttp's buffers.
func newRequest(ctx *fasthttp.RequestCtx, upstream *url.URL) (*http.Request, error) {
	target, err := targetURL(ctx, upstream)
	if err != nil {
		return nil, err
	}
	return &http.Request{Method: string(ctx.Method()), URL: target, Header: requestHeader(ctx)}, nil
}

// targetURL keeps the path and query as the client wrote them.
func targetURL(ctx *fasthttp.RequestCtx, upstream *url.URL) (*url.URL, error) {
	path, query, hasQuery := strings.Cut(string(ctx.RequestURI()), "?")
	if !strings.HasPrefix(path, "/") && path != "*" { // http://host/path
		path = string(ctx.URI().PathOriginal())
	}
	u := &url.URL{Scheme: upstream.Scheme, Host: upstream.Host, RawQuery: query, ForceQuery: hasQuery}
	if !strings.HasPrefix(path, "//") {
		u.Opaque = path
		return u, nil
	}
	// net/url would read an opaque "//x" as the host x.
	var err error
	u.RawPath = path
	u.Path, err = url.PathUnescape(path)
	return u, err
}

func requestHeader(ctx *fasthttp.RequestCtx) http.Header {
	header := http.Header{}
	for name, value := range ctx.Request.Header.AllInOrder() {
		header.Add(string(name), string(value))
	}
	removeHopByHop(header)
	header.Del("Expect") // fasthttp has answered it
	if header["User-Agent"] == nil {
		header.Set("User-Agent", "") // or net/http sends its own
	}
	header.Set("X-Forwarded-For", strings.Join(append(header["X-Forwarded-For"], ctx.RemoteIP().String()), ", "))
	header.Set("X-Forwarded-Host", string(ctx.Host()))
	header.Set("X-Forwarded-Proto", "http")
	return header
}
