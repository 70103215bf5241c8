package nginx

import (
	"fmt"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

func TestAListOfValuesCountsOnceAsItsSum(t *testing.T) {
	s := start(t, declaring(`
		c, g = prometheus:counter("c", "", {"k"}), prometheus:gauge("g", "", {"k"})
		h, q = prometheus:histogram("h", "", {"k"}, {0.3}), prometheus:summary("q", "", {"k"})
		function update(text) c:inc(text, {text}) g:set(text, {text}) h:observe(text, {text}) q:observe(text, {text}) end`))
	sums := map[string]float64{
		"0.010, 0.020": 0.03, "0.010 : 0.020": 0.03, "-, 0.020": 0.02, "0.020, -": 0.02, "0.020 : ": 0.02,
		"0.100, 0.200": 0.3, "0.100, - : 0.050, 0.000": 0.15,
	}
	for text := range sums {
		s.run(0, fmt.Sprintf("update(%q) update(%[1]q)", text))
	}
	s.run(0, `update("-") update("-, -") update("- : -") update("")`)

	p := s.page()
	for text, sum := range sums {
		p.want(2*sum, "c", "k", text)
		p.want(sum, "g", "k", text)
		p.want(2*sum, "h_sum", "k", text)
		p.want(2, "h_bucket", "k", text, "le", "0.3")
		p.want(2, "q_count", "k", text)
	}
	for _, name := range []string{"c", "g", "h_count", "q_count"} {
		p.wantCount(len(sums), name)
	}
	p.want(0, errorMetric)
}

func TestTextThatIsNoListIsRefused(t *testing.T) {
	s := start(t, declaring(`h = prometheus:histogram("h", "", {"k"})`))

	s.run(0, `for _, text in ipairs{"1,5", "1, 2,5", "1:5", "1, x", "--"} do h:observe(text, {text}) end`)

	p := s.page()
	p.wantCount(0, "h_count")
	p.want(5, errorMetric)
	s.expectLog(`refused an update \(bad_value\): value "1,5"`)
}

func TestARetriedRequestIsObserved(t *testing.T) {
	c := declaring(`seconds, bytes = prometheus:histogram("seconds"), prometheus:counter("bytes")`)
	c.http = "upstream twice { server ADDRESS max_fails=0; server ADDRESS max_fails=0; }"
	c.server = `location = /failing { content_by_lua_block { ngx.sleep(0.02) ngx.exit(503) } }
		location = /retried {
			proxy_pass http://twice/failing;
			proxy_next_upstream http_503;
			log_by_lua_block {
				seconds:observe(ngx.var.upstream_response_time)
				bytes:inc(ngx.var.upstream_bytes_received)
				ngx.log(ngx.NOTICE, "statuses ", ngx.var.upstream_status)
			}
		}`
	s := start(t, c)

	fetch(t, "http://"+s.addr+"/retried")
	s.WaitLog("statuses 503, 503")

	p := s.page()
	p.want(1, "seconds_count")
	expect.Greater(t, p.Sum("seconds_sum"), 0.03)
	expect.Greater(t, p.Sum("bytes"), 0)
	p.want(0, errorMetric)
}
