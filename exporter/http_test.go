package exporter_test

import (
	"bytes"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/valyala/fasthttp"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/metrics"
)

// smallExporter returns an exporter whose page has jobs_total 3, a gauge and a histogram.
func smallExporter(t *testing.T, opts exporter.Options) *exporter.Exporter {
	reg := newRegistry(t)
	counter(reg, "jobs_total").Add(3)
	gauge(reg, "queued").Set(2)
	metrics.Must(reg.NewHistogram(metrics.HistogramOpts{Name: "wait_seconds"})).Observe(1)
	return open(t, reg.Path(), opts)
}

func TestNegotiation(t *testing.T) {
	const (
		text        = "text/plain; version=0.0.4; charset=utf-8"
		openMetrics = "application/openmetrics-text; version=1.0.0; charset=utf-8"
		protobuf    = "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited"

		asksProto = "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=delimited"
	)
	cases := []struct{ name, accept, want string }{
		{"Prometheus 2.42", "application/openmetrics-text;version=1.0.0,application/openmetrics-text;version=0.0.1;q=0.75,text/plain;version=0.0.4;q=0.5,*/*;q=0.1", openMetrics},
		{"Prometheus 2.42, native histograms", asksProto + ",application/openmetrics-text;version=1.0.0;q=0.8,application/openmetrics-text;version=0.0.1;q=0.75,text/plain;version=0.0.4;q=0.5,*/*;q=0.1", protobuf},
		{"Prometheus 3", "application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.7,application/openmetrics-text;version=0.0.1;q=0.6,text/plain;version=1.0.0;escaping=allow-utf-8;q=0.5,text/plain;version=0.0.4;q=0.4,*/*;q=0.3", openMetrics},
		{"Prometheus 3, native histograms", asksProto + ";q=0.7,application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.6,application/openmetrics-text;version=0.0.1;q=0.5,text/plain;version=1.0.0;escaping=allow-utf-8;q=0.4,text/plain;version=0.0.4;q=0.3,*/*;q=0.2", protobuf},
		{"vmagent", "text/plain;version=0.0.4;q=1,*/*;q=0.1", text},
		{"curl", "*/*", text},
		{"browser", "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,image/apng,*/*;q=0.8,application/signed-exchange;v=b3;q=0.7", text},
		{"empty", "", text},
		{"malformed", ";;,/,q=", text},
		{"only what is not offered", "application/json", text},
		{"OpenMetrics 0.0.1", "application/openmetrics-text", "application/openmetrics-text; version=0.0.1; charset=utf-8"},
		{"OpenMetrics 2.0 first", "application/openmetrics-text;version=2.0.0,application/openmetrics-text;version=1.0.0;q=0.5", openMetrics},
		{"protobuf as text", "application/vnd.google.protobuf;proto=io.prometheus.client.MetricFamily;encoding=text", text},
		{"weight before order", "text/plain;q=0.2," + asksProto + ";q=0.9", protobuf},
		{"q=0", asksProto + ";q=0,text/plain", text},
		{"two header lines", "text/plain;q=0.2\r\nAccept: " + asksProto, protobuf},
	}
	eachServer(t, func(t *testing.T, serve server) {
		s := serve.start(t, smallExporter(t, exporter.Options{}))
		for _, c := range cases {
			r := s.do("GET /", "Accept: "+c.accept)
			if got := r.header.Get("Content-Type"); !strings.HasPrefix(got, c.want) {
				t.Errorf("%s got %q, want %q", c.name, got, c.want)
			}
			want(t, r.page(), 3, "jobs_total")
		}
		r := s.do("GET /")
		expect.Equal(t, r.format(), exporter.Text)
		expect.Equal(t, r.header.Get("Vary"), "Accept, Accept-Encoding")
		expect.Equal(t, r.header.Get("X-Content-Type-Options"), "nosniff")
	})
}

func TestContentTypeNamesOnlyAnEscapingThatThePageHas(t *testing.T) {
	eachServer(t, func(t *testing.T, serve server) {
		s := serve.start(t, smallExporter(t, exporter.Options{}))
		for asked, answered := range map[string]string{
			"allow-utf-8": "allow-utf-8", "underscores": "underscores", "values": "values", "dots": "underscores", "other": "underscores",
		} {
			for _, accept := range accepts {
				r := s.do("GET /", "Accept: "+string(accept)+"; escaping="+asked)

				contentType := expfmt.Format(r.header.Get("Content-Type"))
				expect.Equal(t, contentType, accept+expfmt.Format("; escaping="+answered))
				want(t, r.page(), 3, model.EscapeName("jobs_total", contentType.ToEscapingScheme()))
			}
		}
	})
}

func TestChoiceOfEncoding(t *testing.T) {
	eachServer(t, func(t *testing.T, serve server) {
		s := serve.start(t, smallExporter(t, exporter.Options{}))
		for header, encoding := range map[string]string{
			"": "", "identity": "", "br, deflate": "", "*": "", ";,;q=": "",
			"gzip": "gzip", "GZip": "gzip", "zstd": "zstd", "zstd,gzip": "zstd", "gzip, deflate, br, zstd": "gzip",
			"gzip;q=0": "", "gzip ; Q=0.000": "", "gzip;q=0, zstd;q=0": "", "gzip;q=0, zstd": "zstd", "gzip;q=0, *": "",
			"gzip;q=0.5, zstd;q=0.6": "zstd", "identity, gzip;q=0.5": "", "identity;q=0.5, gzip": "gzip", "identity, gzip": "gzip",
			"br\r\nAccept-Encoding: zstd": "zstd",
		} {
			r := s.do("GET /", "Accept-Encoding: "+header)
			if got := r.header.Get("Content-Encoding"); got != encoding {
				t.Errorf("%q got %q, want %q", header, got, encoding)
			}
			want(t, r.page(), 3, "jobs_total")
		}
	})
}

func TestEveryEncodingCarriesTheSamePage(t *testing.T) {
	reg := newRegistry(t)
	addManySeries(reg, 4000)
	exp := open(t, reg.Path(), exporter.Options{})
	eachServer(t, func(t *testing.T, serve server) {
		c := serve.start(t, exp).dial()
		for _, format := range formats {
			for _, name := range []string{"many_total", "absent"} {
				page := render(t, exp, format, name)
				for _, encoding := range encodings {
					r := c.send("GET /?name[]="+name, acceptHeaders(format, encoding)...).read()
					if !bytes.Equal(r.plain(), page) {
						t.Errorf("%s differs in %s with %s", name, formatNames[format], encoding)
					}
					if name != "absent" && encoding != "identity" && len(r.body) > len(page)*2/3 {
						t.Errorf("%s made %d bytes of %d", encoding, len(r.body), len(page))
					}
				}
			}
		}
	})
}

func TestNameParameter(t *testing.T) {
	exp := smallExporter(t, exporter.Options{})
	if err := exp.AddGaugeFunc("computed", "", func() float64 { return 1 }); err != nil {
		t.Fatal(err)
	}
	eachServer(t, func(t *testing.T, serve server) {
		s := serve.start(t, exp)
		for query, families := range map[string][]string{
			"name[]=jobs_total":                          {"jobs_total"},
			"name%5B%5D=wait%5Fseconds&other=1":          {"wait_seconds"},
			"name[]=queued&name[]=absent&name[]=queued":  {"queued"},
			"name[]=shmetrics_workers&name[]=computed":   {"computed", "shmetrics_workers"},
			"name[]=jobs&name[]=wait_seconds_bucket":     nil,
			"name[]=%FF%00&name[]=.*&name[]=&name[]=job": nil,
		} {
			for _, format := range formats {
				page := s.do("GET /?"+query, acceptHeaders(format, "")...).page()
				if got := slices.Sorted(maps.Keys(page.Families)); !slices.Equal(got, families) {
					t.Errorf("%s in %s gave %v, want %v", query, formatNames[format], got, families)
				}
			}
		}
	})
}

func TestHeadHasTheHeadersOfGetAndReadsNothing(t *testing.T) {
	eachServer(t, func(t *testing.T, serve server) {
		exp := smallExporter(t, exporter.Options{})
		calls := 0.0
		if err := exp.AddCounterFunc("calls_total", "", func() float64 { calls++; return calls }); err != nil {
			t.Fatal(err)
		}
		// On one connection, a stray byte after HEAD would spoil the next response.
		c := serve.start(t, exp).dial()
		for i, format := range formats {
			head := c.send("HEAD /", acceptHeaders(format, encodings[i])...).read()
			get := c.send("GET /", acceptHeaders(format, encodings[i])...).read()
			for _, name := range []string{"Content-Type", "Content-Encoding", "Vary"} {
				if head.header.Get(name) != get.header.Get(name) {
					t.Errorf("%s is %q for HEAD and %q for GET", name, head.header.Get(name), get.header.Get(name))
				}
			}
			expect.Equal(t, head.status, http.StatusOK)
			expect.Equal(t, head.header.Get("Content-Length"), "")
			want(t, get.page(), float64(i+1), "calls_total")
		}
	})
}

func TestOtherMethodsAreRefused(t *testing.T) {
	eachServer(t, func(t *testing.T, serve server) {
		s := serve.start(t, smallExporter(t, exporter.Options{}))
		for _, method := range []string{"POST", "PUT", "DELETE", "PATCH", "OPTIONS", "TRACE"} {
			r := s.do(method+" /", "Accept-Encoding: gzip", "Content-Length: 0")
			expect.Equal(t, r.status, http.StatusMethodNotAllowed)
			expect.Equal(t, r.header.Get("Allow"), "GET, HEAD")
			expect.Equal(t, r.header.Get("Content-Encoding"), "")
			expect.Contains(t, string(r.body), "only GET and HEAD")
		}
		s.waitUnderway(0)
	})
}

// nginx speaks HTTP/1.0 to an upstream unless told otherwise, and that has no chunks.
func TestHTTP10(t *testing.T) {
	eachServer(t, func(t *testing.T, serve server) {
		reg := newRegistry(t)
		addManySeries(reg, 2000)
		s := serve.start(t, open(t, reg.Path(), exporter.Options{}))
		for _, connection := range []string{"close", "keep-alive"} {
			c := s.dial().send("GET / HTTP/1.0", "Connection: "+connection)
			if head, _ := c.reader.Peek(1024); bytes.Contains(head, []byte("chunked")) {
				t.Fatalf("the response begins %q", head)
			}
			wantCount(t, c.read().page(), 2000, "many_total")
		}
		s.waitUnderway(0)
	})
}

func TestHandlersWorkWithoutAServer(t *testing.T) {
	exp := smallExporter(t, exporter.Options{MaxScrapes: 1})
	recorder := httptest.NewRecorder()
	exp.ServeHTTP(recorder, httptest.NewRequest("GET", "/", nil))
	want(t, pagetest.Must(t, recorder.Body.Bytes()), 3, "jobs_total")

	var bare, initialized fasthttp.RequestCtx
	initialized.Init(&fasthttp.Request{}, nil, quiet)
	for _, ctx := range []*fasthttp.RequestCtx{&bare, &initialized} {
		exp.ServeFastHTTP(ctx)
		want(t, pagetest.Must(t, ctx.Response.Body()), 3, "jobs_total")
	}
}

func TestFastHTTPMiddleware(t *testing.T) {
	after := func(then func(*fasthttp.RequestCtx)) func(fasthttp.RequestHandler) fasthttp.RequestHandler {
		return func(next fasthttp.RequestHandler) fasthttp.RequestHandler {
			return func(ctx *fasthttp.RequestCtx) { next(ctx); then(ctx) }
		}
	}
	for name, serve := range map[string]server{
		"compresses":     fastHTTP(fasthttp.CompressHandler),
		"reads the body": fastHTTP(after(func(ctx *fasthttp.RequestCtx) { ctx.Response.Body() })),
		"uses only Read": fastHTTP(after(func(ctx *fasthttp.RequestCtx) {
			var page bytes.Buffer
			_, _ = page.ReadFrom(ctx.Response.BodyStream())
			ctx.SetBody(page.Bytes())
		})),
	} {
		t.Run(name, func(t *testing.T) {
			s := serve.start(t, smallExporter(t, exporter.Options{}))
			for _, encoding := range encodings {
				want(t, s.do("GET /", "Accept-Encoding: "+encoding).page(), 3, "jobs_total")
			}
			s.do("GET /", "Accept-Encoding: deflate")
			s.waitUnderway(0)
		})
	}
	t.Run("replaces the body", func(t *testing.T) {
		s := fastHTTP(after(func(ctx *fasthttp.RequestCtx) { ctx.Error("no", http.StatusForbidden) })).start(t, smallExporter(t, exporter.Options{}))
		s.do("GET /")
		s.waitUnderway(0)
	})
}
