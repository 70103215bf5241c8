package nginx

import (
	"strconv"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

func (s *server) number(lua string) int {
	s.t.Helper()
	n, err := strconv.Atoi(s.run(0, "ngx.print("+lua+")"))
	expect.NoError(s.t, err)
	return n
}

func (s *server) capacity() int { return s.number("prometheus.dict:capacity()") }

func withDict(size string) site {
	c := declaring(`c = prometheus:counter("c", "", {"k"})`)
	c.http = "lua_shared_dict m " + size + ";"
	return c
}

func TestLargerDictionaryAppliesAtAReload(t *testing.T) {
	s := start(t, withDict("128k"))
	s.run(0, `c:inc(1, {"kept"})`)

	s.reload(withDict("2m"))
	s.run(0, `for i = 1, 10000 do c:inc(1, {i}) end`)

	p := s.page()
	p.wantCount(10001, "c")
	p.want(0, errorMetric)
	expect.Equal(t, s.capacity(), 2<<20)
}

func TestWorkersKeepTheCapacityThatTheMasterGave(t *testing.T) {
	s := start(t, site{
		main:       "env SHMETRICS_SIZE=100m;",
		init:       `prometheus = require("prometheus").init("m", {segment = "SEGMENT"}) in_master = prometheus.dict:capacity()`,
		initWorker: `prometheus:init_worker()`,
	})

	expect.Equal(t, s.capacity(), s.number("in_master"))
	free := s.number("prometheus.dict:free_space()")
	expect.Less(t, free, s.capacity())
	expect.Greater(t, free, s.capacity()*9/10)
}

func TestDictionarySpeaksOfTheSegment(t *testing.T) {
	s := start(t, withDict("1m"))
	before := s.number("prometheus.dict:free_space()")

	s.run(1, `for i = 1, 5000 do c:inc(1, {i}) end prometheus.dict:set("mine", 1)`)
	after := s.number("prometheus.dict:free_space()")
	expect.Less(t, after, before-5000*32)
	expect.Equal(t, s.number("ngx.shared.m:free_space()"), after)
	expect.Equal(t, s.number(`(ngx.shared.m:get("mine"))`), 1)

	s.run(0, `prometheus.dict:flush_all()`)
	s.run(1, `c:inc(3, {1})`)
	p := s.page()
	p.wantCount(1, "c")
	p.want(3, "c", "k", "1")
	p.want(0, errorMetric)
	expect.Equal(t, s.number(`ngx.shared.m:get("mine") or 0`), 0)
}
