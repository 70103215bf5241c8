package nginx

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

func TestWorkerServesOnWhileAStoppedHelperIsReplaced(t *testing.T) {
	s := start(t, declaring(`prometheus:counter("c"):inc()`))
	s.page()
	helper := nginxtest.HelperPID(t, s.segment)
	expect.NotEqual(t, helper, 0)
	proctest.Stop(t, helper)
	s.expectedErrors = append(s.expectedErrors, regexp.MustCompile("Connection reset by peer")) // when it is killed

	s.run(0, `ngx.timer.at(0, function()
		local meanwhile = "nothing"
		ngx.timer.at(0, function() meanwhile = "a timer" end)
		local count = table.concat(prometheus:metric_data()):match("\nc (%d+)")
		ngx.log(ngx.NOTICE, "the page has ", count, ", and ", meanwhile, " ran meanwhile")
	end)`)

	s.WaitLog("the page has 2, and a timer ran meanwhile")
	expect.NotEqual(t, nginxtest.HelperPID(t, s.segment), helper)
}

func TestLargePageIsTheSameByEveryWay(t *testing.T) {
	s := start(t, declaring(`c = prometheus:counter("c", "", {"k"})`))
	s.run(0, `for i = 1, 20000 do c:inc(i, {("long"):rep(5) .. i}) end`)
	p := s.page()
	p.wantCount(20000, "c")
	for _, lua := range []string{
		`for _, line in ipairs(prometheus:metric_data()) do ngx.say(assert(line:match("^([^\n]+)\n$"))) end`,
		`prometheus:metric_data(function(piece) ngx.print(piece) end)`,
		`ngx.print(ngx.location.capture("/metrics").body)`,
		`ngx.print(coroutine.wrap(function() return prometheus:metric_data() end)())`,
		`local _ = ("x"):gsub("x", function() prometheus:collect() end)`, // which cannot yield
	} {
		if withoutOwnMetrics(s.run(1, lua)) != withoutOwnMetrics(p.text) {
			t.Errorf("%s gives another page", lua)
		}
	}
}

func TestKilledHelperIsReplaced(t *testing.T) {
	s := start(t, declaring(`prometheus:counter("c"):inc()`))
	s.page()
	nginxtest.StopHelper(t, s.segment, syscall.SIGKILL)
	s.page().want(2, "c")
}

func TestPageThatBreaksOffDoesNotPassForWhole(t *testing.T) {
	c := declaring(`c = prometheus:counter("c", "", {"k"})`)
	s := start(t, c)
	s.run(0, `for i = 1, 5000 do c:inc(1, {("x"):rep(4000) .. i}) end`) // more than the sockets' buffers hold
	response, err := client.Get("http://" + s.addr + "/metrics")
	expect.NoError(t, err)
	defer response.Body.Close()

	nginxtest.StopHelper(t, s.segment, syscall.SIGKILL)
	_, err = io.Copy(io.Discard, response.Body)
	expect.ErrorIs(t, err, io.ErrUnexpectedEOF)
	s.expectLog("cannot read the page from the helper")
}

func TestPageComesThroughALongPath(t *testing.T) {
	s := prepare(t)
	folder := filepath.Join(filepath.Dir(s.segment), strings.Repeat("long", 30))
	expect.NoError(t, os.Mkdir(folder, 0o700))
	expect.NoError(t, os.Chmod(folder, 0o777))
	s.segment = filepath.Join(folder, "segment")
	s.start(declaring(`prometheus:counter("c"):inc()`))
	s.page().want(2, "c")
}

func TestMissingHelperIsNamedAndCountingGoesOn(t *testing.T) {
	s := prepare(t)
	expect.NoError(t, os.Remove(filepath.Join(s.folder, "privileged")))
	c := declaring(`prometheus:counter("c"):inc()`)
	c.main = "env SHMETRICS_HELPER=FOLDER/privileged;" // so that none is found elsewhere
	s.start(c)

	status, body := fetch(t, "http://"+s.addr+"/metrics")
	expect.Equal(t, status, http.StatusInternalServerError)
	wantFailedScrape(t, body)
	expect.Contains(t, body, "privileged")
	s.expectLog("shmetrics: .*privileged")

	expect.NoError(t, os.Link(filepath.Join(nginxtest.Install(t), "privileged"), filepath.Join(s.folder, "privileged")))
	proctest.Eventually(t, s.tryPage)
	s.page().want(2, "c")
}
