package nginxmodule

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/loadtest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

const answering = `server { listen @address; server_name shop; location / { return 200; } }`

func TestAValueIsANumberAListOrNothing(t *testing.T) {
	s := start(t, `shmetrics_histogram seconds $http_value case=$arg_case buckets=0.03,0.3;
		shmetrics_counter seconds_total $http_value case=$arg_case;`+answering)
	values := map[string]string{
		"plain": "0.010", "retried": "0.010, 0.020", "redirected": "0.010 : 0.020", "mixed": "-, 0.100 : 0.200, -", "exponent": "1e3",
		"dash": "-", "empty": "", "dashes": "-, - : -",
	}

	for name, value := range values {
		s.get("/?case="+name, "Value: "+value)
	}

	sums := table{"case=plain": 0.01, "case=retried": 0.03, "case=redirected": 0.03, "case=mixed": 0.3, "case=exponent": 1000}
	s.want("seconds_sum", sums)
	s.want("seconds_total", sums)
	s.want("seconds_count", table{"case=plain": 1, "case=retried": 1, "case=redirected": 1, "case=mixed": 1, "case=exponent": 1})
	onTheBound, _ := s.page().Value("seconds_bucket", "case", "mixed", "le", "0.3")
	expect.Equal(t, onTheBound, 1)
	s.want("shmetrics_errors_total", table{"": 0})
}

func TestBadDataIsRefusedAndFailsNoRequest(t *testing.T) {
	s := start(t, `large_client_header_buffers 4 32k; shmetrics_counter bytes_total $http_value user=$http_user;`+answering)
	s.allowLog("bytes_total")
	bad := []string{"many", "12ms", "1,000", "12:30", "inf", "nan", "1e999", "-1", "1, x"}
	began := time.Now()

	for _, value := range bad {
		expect.Contains(t, s.get("/", "Value: "+value), "200 OK")
	}
	expect.Contains(t, s.get("/", "Value: 1", "User: "+strings.Repeat("x", 9000)), "200 OK")
	s.get("/", "Value: 1", "User: a\"b\\\xff")

	s.want("shmetrics_errors_total", table{"": float64(len(bad) + 1)})
	s.want("bytes_total", table{"user=a\"b\\\uFFFD": 1})
	s.expectLog(`shmetrics: bytes_total refused an update \(bad_value\): value "many"\n`)
	s.expectLog(`\(labels_too_long\): labels user="x{100}"\.\.\. \(9000 bytes\)\n`)
	const workers = 2
	expect.AtMost(t, strings.Count(s.Log(), "bad_value"), workers*int(1+time.Since(began)/(10*time.Second)))
}

func TestARefusedValueStaysTextInTheLog(t *testing.T) {
	s := start(t, `shmetrics_histogram sizes $uri;`+answering)
	s.allowLog("sizes refused an update")

	s.get("/%0D%0A%1B[2J%22%5C%25s%7F%C3%A9" + strings.Repeat("x", 200))

	shown := s.WaitLog(`\(bad_value\): value (.*)`)[1]
	expect.Equal(t, shown, `"/\x0D\x0A\x1B[2J\x22\x5C%s\x7F\xC3\xA9`+strings.Repeat("x", 86)+`"... (214 bytes)`)
}

func TestOptionsOfAMetric(t *testing.T) {
	s := start(t, `
		shmetrics_counter paid_total "help=Calls that are paid for." if=$arg_paid;
		shmetrics_counter users_total user=$arg_user max_series=2 help="Users.";
		shmetrics_counter brief_total user=$arg_user ttl=1s;
		shmetrics_histogram sizes 5 "buckets=1, 10, +Inf";`+answering)
	s.allowLog("max_series")
	s.page() // a worker has created the segment

	testseg.WithoutSweeps(t, s.segment, func() {
		for _, query := range []string{"user=a&paid=yes", "user=b&paid=0", "user=c", "user=d&paid=1"} {
			s.get("/?" + query)
		}
	})

	s.want("paid_total", table{"": 2})
	s.want("users_total", table{"user=a": 1, "user=b": 1, "shmetrics_overflow=true": 2})
	s.want("sizes_bucket", table{"le=1": 0, "le=10": 4, "le=+Inf": 4})
	expect.Equal(t, s.page().Families["paid_total"].GetHelp(), "Calls that are paid for.")
	expect.Equal(t, s.page().Families["users_total"].GetHelp(), "Users.")
	s.want("brief_total", table{})
	s.want(requests, table{})
}

func TestBlocksShareAMetricInAnyOrderOfLabels(t *testing.T) {
	s := start(t, `server { listen @address;
		location /a { shmetrics_histogram sizes 1 route=a kind=$arg_kind; return 200; }
		location /b { shmetrics_histogram sizes 3 kind=$arg_kind route=b buckets=2; return 200; }
	}`)

	s.get("/a?kind=x")
	s.get("/b?kind=y")

	s.want("sizes_bucket", table{"kind=x le=2 route=a": 1, "kind=x le=+Inf route=a": 1, "kind=y le=2 route=b": 0, "kind=y le=+Inf route=b": 1})
}

// The label sets are so many that workers drop some from their caches, and some are too long to cache.
func TestSeriesBeyondTheCacheCountExactly(t *testing.T) {
	const users, rules = 2500, 16
	var directives strings.Builder
	for i := range rules {
		fmt.Fprintf(&directives, "shmetrics_counter c%d_total user=$arg_user;", i)
	}
	s := start(t, directives.String()+answering)
	user := func(n int) string { return strconv.Itoa(n) + strings.Repeat("x", n%300) }
	load, err := loadtest.Start(loadtest.Config{Addr: s.addr, Requests: 2 * users, Path: func(n int) string { return "/?user=" + user(n%users) }})
	expect.NoError(t, err)

	result := load.Wait()

	expect.Equal(t, result.Failed, 0)
	want := table{}
	for n := range users {
		want["user="+user(n)] = 2
	}
	s.want("c0_total", want)
	s.want(fmt.Sprintf("c%d_total", rules-1), want)
}

func TestALabelIsAnyTextWithVariables(t *testing.T) {
	s := start(t, `server { listen @address; location ~ ^/(\w+) { return 200;
		shmetrics_counter calls alone=$arg_a braces=${arg_a}s joined=$arg_a/$arg_b capture=$1 missing=x$arg_c fixed=text;
	} }`)

	s.get("/shop?a=1&b=2")

	s.want("calls", table{"alone=1 braces=1s capture=shop fixed=text joined=1/2 missing=x": 1})
}

func TestQuotesAroundAValueAreNoPartOfIt(t *testing.T) {
	s := prepare(t).startBare(`shmetrics_segment @segment size="1m" mode='0660';
		shmetrics_histogram sizes 1 status="$status" kind='all' if="$arg_paid" buckets="1,2" ttl="1h";` + pageServer + answering)

	s.get("/")
	s.get("/?paid=1")

	s.want("sizes_bucket", table{"kind=all le=1 status=200": 1, "kind=all le=2 status=200": 1, "kind=all le=+Inf status=200": 1})
}

func TestALabelMayBeNamedMuchLikeAnOption(t *testing.T) {
	s := start(t, `shmetrics_counter calls bucket=images helm=$arg_v id=5 tls=1.3 pair=a,b "help=In $, or $ alone.";`+answering)

	s.get("/?v=3")

	s.want("calls", table{"bucket=images helm=3 id=5 pair=a,b tls=1.3": 1})
}
