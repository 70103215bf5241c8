package nginxmodule

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

const attempts = "nginx_http_upstream_requests_total"

func TestEachAttemptCounts(t *testing.T) {
	s := start(t, `shmetrics on;
		upstream pool { server @dead max_fails=0; server @backend backup; }
		server { listen @address; location / { proxy_pass http://pool; } }`+backend)

	s.get("/")
	s.get("/404")

	s.want(attempts, table{"peer=@dead status=502 upstream=pool": 2, "peer=@backend status=200 upstream=pool": 1, "peer=@backend status=404 upstream=pool": 1})
	s.want("nginx_http_upstream_response_duration_seconds_count", table{"peer=@dead upstream=pool": 2, "peer=@backend upstream=pool": 2})
	s.want("nginx_http_upstream_connect_duration_seconds_count", table{"upstream=pool": 2})
	s.want("nginx_http_upstream_header_duration_seconds_count", table{"upstream=pool": 2})
}

func TestATimeoutIsAnAttemptWithItsTime(t *testing.T) {
	s := prepare(t)
	s.silentBackend()
	s.start(`shmetrics on; server { listen @address; location / { proxy_pass http://@backend; proxy_read_timeout 200ms; } }`)

	s.get("/")

	s.want(attempts, table{"peer=@backend status=504 upstream=@backend": 1})
	seconds := s.page().Sum("nginx_http_upstream_response_duration_seconds_sum")
	expect.AtLeast(t, seconds, 0.19)
	expect.Less(t, seconds, 100)
}

func TestAWebSocketsLifetimeIsNoLatency(t *testing.T) {
	s := prepare(t)
	reached := s.silentBackend()
	s.start(`shmetrics on; server { listen @address; server_name shop; location / { proxy_pass http://@backend; } }`)
	browser := s.dial(s.addr, "GET / HTTP/1.1\r\nHost: shop\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n")

	_, err := io.WriteString(<-reached, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n")
	expect.NoError(t, err)
	_, err = browser.Read(make([]byte, 1))
	expect.NoError(t, err)
	expect.NoError(t, browser.Close())

	s.want(requests, table{"server=shop status=101": 1})
	s.want(attempts, table{"peer=@backend status=101 upstream=@backend": 1})
	s.want("nginx_http_upstream_header_duration_seconds_count", table{"upstream=@backend": 1})
	s.want("nginx_http_upstream_response_duration_seconds_count", table{})
	s.want("nginx_http_request_duration_seconds_count", table{})
}

func TestAttemptsBeforeARedirectKeepTheirUpstream(t *testing.T) {
	s := start(t, `shmetrics on;
		upstream first { server @backend; }
		upstream second { server @backend; }
		server { listen @address; proxy_intercept_errors on;
			location /503 { proxy_pass http://first; error_page 503 = /second; }
			location /404 { proxy_pass http://first; error_page 404 = /local; }
			location /accel { proxy_pass http://first; }
			location /unseen { proxy_pass http://first/503; error_page 503 = /quiet; }
			location /second { proxy_pass http://second; }
			location /quiet { shmetrics off; proxy_pass http://second; }
			location /local { empty_gif; }
		}`+backend)

	for _, path := range []string{"/503", "/404", "/accel", "/unseen"} {
		s.get(path)
	}

	s.want(attempts, table{
		"peer=@backend status=503 upstream=first": 2, "peer=@backend status=404 upstream=first": 1, "peer=@backend status=200 upstream=first": 1,
		"peer=@backend status=200 upstream=second": 2,
	})
}

func TestAttemptsOfSubrequestsCountOnce(t *testing.T) {
	for _, logged := range []string{"on", "off"} {
		t.Run("log_subrequest "+logged, func(t *testing.T) {
			s := prepare(t)
			s.writeFile("page.html", `<!--# include virtual="/part" --><!--# include virtual="/part" -->`)
			s.start(`upstream guard { server @backend; } upstream copy { server @backend; } upstream parts { server @backend; }
				server { listen @address; root @folder; log_subrequest ` + logged + `;
					location /page.html { shmetrics on; ssi on; auth_request /guard; mirror /copy; }
					location /guard { proxy_pass http://guard; }
					location /copy { proxy_pass http://copy; }
					location /part { proxy_pass http://parts; }
				}` + backend)

			s.get("/part") // is not counted, since nothing says on
			s.get("/page.html")

			s.want(attempts, table{"peer=@backend status=200 upstream=guard": 1, "peer=@backend status=200 upstream=copy": 1, "peer=@backend status=200 upstream=parts": 2})
		})
	}
}

func TestWithNoLiveUpstreamThePeerIsTheUpstreamsName(t *testing.T) {
	s := start(t, `shmetrics on;
		upstream pool { zone pool 64k; server @dead1 fail_timeout=1h; server @dead2 fail_timeout=1h; }
		server { listen @address; location / { proxy_pass http://pool; } }`)

	s.get("/")
	s.get("/")

	s.want(attempts, table{"peer=@dead1 status=502 upstream=pool": 1, "peer=@dead2 status=502 upstream=pool": 1, "peer=pool status=502 upstream=pool": 1})
}

func TestNoClientChoosesAnUpstreamsLabels(t *testing.T) {
	s := start(t, `shmetrics on;
		upstream pool { server @backend; }
		server { listen @address; location / { proxy_pass http://$arg_to; } }`+backend)

	for _, to := range []string{"pool", "POOL", "@backend", "@dead", "no.resolver.test"} {
		s.get("/?to=" + s.expand(to))
	}

	s.want(attempts, table{
		"peer=@backend status=200 upstream=pool":         2,
		"peer=(variable) status=200 upstream=(variable)": 1,
		"peer=(variable) status=502 upstream=(variable)": 1,
	})
}

func TestACachedAnswerIsNoAttempt(t *testing.T) {
	s := start(t, `shmetrics on; proxy_cache_path @folder/cache keys_zone=cache:1m use_temp_path=off;
		server { listen @address; server_name shop;
			location / { proxy_pass http://@backend; proxy_cache cache; proxy_cache_valid 1h; proxy_cache_bypass $arg_fresh; }
		}`+backend)

	s.get("/")
	s.want("nginx_http_cache_requests_total", table{"result=MISS server=shop": 1})
	s.get("/")
	s.get("/")
	s.get("/?fresh=1")

	s.want("nginx_http_cache_requests_total", table{"result=MISS server=shop": 1, "result=HIT server=shop": 2, "result=BYPASS server=shop": 1})
	s.want(attempts, table{"peer=@backend status=200 upstream=@backend": 2})
}

func TestAnUpdateInTheBackgroundIsAnAttempt(t *testing.T) {
	s := start(t, `shmetrics on; proxy_cache_path @folder/cache keys_zone=cache:1m use_temp_path=off;
		server { listen @address; server_name shop;
			location / { proxy_pass http://@other; proxy_cache cache; proxy_cache_background_update on; }
		}
		server { listen @other; shmetrics off; add_header Cache-Control max-age=1,stale-while-revalidate=1000; return 200 old; }`)
	sent := 0.0

	proctest.Eventually(t, func() error {
		s.get("/")
		sent++
		if _, found := s.page().Value("nginx_http_cache_requests_total", "server", "shop", "result", "STALE"); !found {
			return errors.New("nothing is stale yet")
		}
		return nil
	})

	s.want(attempts, table{"peer=@other status=200 upstream=@other": 2})
	s.want(requests, table{"server=shop status=200": sent})
	expect.Equal(t, s.page().Sum("nginx_http_cache_requests_total"), sent)
}

func TestEachSliceIsAnAttempt(t *testing.T) {
	s := prepare(t)
	s.writeFile("film", strings.Repeat("x", 3000))
	s.start(`shmetrics on;
		server { listen @address; server_name shop; location / { slice 1k; proxy_set_header Range $slice_range; proxy_pass http://@other; } }
		server { listen @other; shmetrics off; root @folder; }`)

	s.get("/film")

	s.want(attempts, table{"peer=@other status=206 upstream=@other": 3})
	s.want(requests, table{"server=shop status=200": 1})
}
