package nginxmodule

import (
	"net/http"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

const requests = "nginx_http_requests_total"

func TestARequestCountsOnceThroughRedirectsAndSubrequests(t *testing.T) {
	s := prepare(t)
	s.writeFile("page.html", `<!--# include virtual="/ok" --><!--# include virtual="/ok" -->`)
	s.start(`shmetrics on; shmetrics_counter own_total path=$request_uri;
		server { listen @address; server_name shop; root @folder; log_subrequest on;
			location /ok { return 200 fine; }
			location /rewritten { rewrite ^ /ok last; }
			location /error { error_page 404 =201 /ok; return 404; }
			location /named { try_files /nothing @named; }
			location @named { return 202; }
			location /guarded { auth_request /ok; try_files /nothing /other; }
			location /other { return 203; }
			location /mirrored { mirror /ok; try_files /nothing /ok; }
			location /page.html { ssi on; }
		}`)

	for _, path := range []string{"/rewritten", "/error", "/named", "/guarded", "/mirrored", "/page.html"} {
		s.get(path)
	}

	s.want(requests, table{"server=shop status=200": 3, "server=shop status=201": 1, "server=shop status=202": 1, "server=shop status=203": 1})
	s.want("nginx_http_request_duration_seconds_count", table{"server=shop": 6})
	s.want("own_total", table{"path=/rewritten": 1, "path=/error": 1, "path=/named": 1, "path=/guarded": 1, "path=/mirrored": 1, "path=/page.html": 1})
}

func TestRequestsThatNginxEndsItselfCount(t *testing.T) {
	s := prepare(t)
	reached := s.silentBackend()
	// The timeout runs from the accept, and a request's time from its first byte. With deferred, those are one moment.
	s.start(`shmetrics on; large_client_header_buffers 2 1k;
		server { listen @other deferred; server_name impatient; client_header_timeout 200ms; }
		server { listen @address; server_name shop;
			location /drop { return 444; }
			location /slow { proxy_pass http://@backend; }
		}`)

	s.send("no request\r\n\r\n")
	s.get("/" + strings.Repeat("x", 2000))
	s.get("/drop")
	s.dial(s.address("@other"), "GET / HTTP/1.1\r\n")
	leaving := s.dial(s.addr, "GET /slow HTTP/1.0\r\n\r\n")
	<-reached
	expect.NoError(t, leaving.Close())

	s.want(requests, table{
		"server=shop status=400": 1, "server=shop status=414": 1, "server=shop status=444": 1, "server=shop status=499": 1,
		"server=impatient status=408": 1,
	})
	s.want(attempts, table{"peer=@backend status=none upstream=@backend": 1})
	s.want("nginx_http_request_duration_seconds_count", table{"server=shop": 4, "server=impatient": 1})
	seconds := s.page().Sum("nginx_http_request_duration_seconds_sum")
	expect.AtLeast(t, seconds, 0.19) // the request that timed out
	expect.Less(t, seconds, 100)
}

func http2Client() *http.Client {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &http.Client{Timeout: proctest.Timeout, Transport: &http.Transport{Protocols: &protocols}}
}

func TestEachStreamOfHTTP2IsARequest(t *testing.T) {
	s := start(t, `shmetrics on; server { listen @address http2; server_name shop; return 204; }`)
	client := http2Client()
	defer client.CloseIdleConnections()

	for range 5 {
		resp, err := client.Get("http://" + s.addr)
		expect.NoError(t, err)
		expect.NoError(t, resp.Body.Close())
	}

	s.want(requests, table{"server=shop status=204": 5})
	s.want("nginx_connections_waiting", table{"": 1})
}

func TestBytesAreThoseOnTheWire(t *testing.T) {
	s := start(t, `shmetrics on; server { listen @address; server_name shop; location / { proxy_pass http://@backend; } }`+backend)
	const request = "POST / HTTP/1.0\r\nContent-Length: 5\r\n\r\nhello"

	answer := s.send(request)

	s.want("nginx_http_request_bytes_total", table{"server=shop": float64(len(request))})
	s.want("nginx_http_response_bytes_total", table{"server=shop": float64(len(answer))})
}

func TestNoClientChoosesTheServersLabel(t *testing.T) {
	s := start(t, `shmetrics on;
		server { listen @address; return 200; }
		server { listen @address; server_name *.shop.test shop.test; return 200; }
		server { listen @address; server_name ~^(?<user>.+)\.blog\.test$; return 200; }`)

	for _, host := range []string{"a.shop.test", "shop.test", "a.blog.test", "b.blog.test", "unknown.test"} {
		s.get("/", "Host: "+host)
	}

	s.want(requests, table{"server=*.shop.test status=200": 2, `server=~^(?<user>.+)\.blog\.test$ status=200`: 2, "server=@address status=200": 1})
}

func TestTheSwitchAndTheMetricsAreInherited(t *testing.T) {
	s := start(t, `shmetrics_counter outer_total path=$uri; shmetrics_histogram sizes 1 path=$uri;
		server { listen @address; server_name shop;
			location /unset { return 200; }
			location /on { shmetrics on; if ($arg_quiet) { shmetrics off; return 202; } return 201; }
			location /own { shmetrics_counter inner_total path=$uri; return 200; }
			location /off { shmetrics off; return 200;
				location /off/inside { return 200; }
				location /off/on { shmetrics on; return 203; }
				location /off/own { shmetrics_counter inner_total path=$uri; return 200; }
			}
		}`)

	for _, path := range []string{"/unset", "/on", "/on?quiet=1", "/own", "/off", "/off/inside", "/off/on", "/off/own"} {
		s.get(path)
	}

	s.want(requests, table{"server=shop status=201": 1, "server=shop status=203": 1})
	s.want("outer_total", table{"path=/unset": 1, "path=/on": 1, "path=/off/on": 1})
	s.want("inner_total", table{"path=/own": 1, "path=/off/own": 1})
	s.want("sizes_count", table{"path=/unset": 1, "path=/on": 1, "path=/own": 1, "path=/off/on": 1})
}
