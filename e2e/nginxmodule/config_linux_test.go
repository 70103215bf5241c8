package nginxmodule

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

func (s *server) filesBesideSegment() []string {
	files, err := filepath.Glob(s.expand("@folder/*"))
	expect.NoError(s.t, err)
	return files
}

func TestAWrongDirectiveFailsTheTestWithItsLineAndCause(t *testing.T) {
	s := prepare(t)
	// The fault is in each case's last line.
	cases := map[string]string{
		`shmetrics maybe;`:                                                                  `it must be "on" or "off"`,
		"shmetrics on;\nshmetrics off;":                                                     `is duplicate`,
		`shmetrics_counter api-calls;`:                                                      `counter "api-calls": the name must match`,
		`shmetrics_counter shmetrics_calls;`:                                                `names that start with shmetrics_ are reserved`,
		`shmetrics_counter calls the-plan=$uri;`:                                            `the label name "the-plan" must match`,
		`shmetrics_counter calls a=$uri a=$uri;`:                                            `the label "a" is repeated`,
		`shmetrics_counter calls plan=$paln;`:                                               `unknown "paln" variable in `,
		`shmetrics_counter calls plan;`:                                                     `the value "plan" is neither a number nor a variable`,
		`shmetrics_counter calls -1;`:                                                       `a counter cannot fall`,
		`shmetrics_counter calls help=Two words;`:                                           `"words" is not NAME=VALUE`,
		`shmetrics_counter calls buckets=1;`:                                                `a counter has no buckets`,
		`shmetrics_counter calls ttl=soon;`:                                                 `the ttl "soon" is not a time`,
		`shmetrics_counter calls ttl=1s ttl=2s;`:                                            `the option "ttl" is repeated`,
		`shmetrics_counter calls max_series=0;`:                                             `max_series "0" is not a whole number above zero`,
		`shmetrics_counter calls if=paid;`:                                                  `the condition "paid" has no variable`,
		`shmetrics_counter calls help=$uri;`:                                                `"help" is an option, and takes no variable`,
		`shmetrics_counter calls ttl=$http_ttl;`:                                            `"ttl" is an option, and takes no variable`,
		`shmetrics_counter calls max_serie=100;`:                                            `"max_serie" looks like the option "max_series"`,
		`shmetrics_counter calls TTL=1h;`:                                                   `looks like the option "ttl"`,
		`shmetrics_counter calls tll=1h;`:                                                   `looks like the option "ttl"`,
		`shmetrics_counter calls "hlep=Two words.";`:                                        `looks like the option "help"`,
		`shmetrics_histogram times 1 bucket=.1,1;`:                                          `looks like the option "buckets"`,
		`shmetrics_counter calls a=$uri, b=$host;`:                                          `separate labels with spaces`,
		`shmetrics_counter calls a="$uri",b="$host";`:                                       `separate labels with spaces`,
		`shmetrics_histogram times a=$uri;`:                                                 `needs a value after its name`,
		`shmetrics_histogram times 1 le=$uri;`:                                              `the label name "le" is reserved in a histogram`,
		`shmetrics_histogram times 1 buckets=2,1;`:                                          `the buckets must increase, but 1 follows 2`,
		`shmetrics_histogram times 1 buckets=1,5ms;`:                                        `the bucket "5ms" is not a number`,
		`shmetrics_histogram times 1 buckets=;`:                                             `the bucket "" is not a number`,
		`shmetrics_segment relative;`:                                                       `give one absolute path`,
		`shmetrics_segment /dev/shm/$host;`:                                                 `cannot have variables`,
		`shmetrics_segment size=1k;`:                                                        `the size "1k" is outside`,
		`shmetrics_segment mode=0400;`:                                                      `is not an octal mode that lets the owner read and write`,
		`shmetrics_segment group=no-such-group;`:                                            `there is no group "no-such-group"`,
		"shmetrics_counter a;\nshmetrics_counter a;":                                        `the metric "a" is duplicate in this block`,
		"shmetrics_counter a;\nshmetrics_histogram a 1;":                                    `the metric "a" already has another type (from `,
		"shmetrics_counter a x=1;\nserver { shmetrics_counter a y=1; }":                     `already has other labels`,
		"shmetrics_counter a ttl=1h;\nserver { shmetrics_counter a ttl=2h; }":               `already has another ttl`,
		"shmetrics_histogram a 1 buckets=1;\nserver { shmetrics_histogram a 1 buckets=2; }": `already has other buckets`,
		"shmetrics_histogram a 1;\nshmetrics_counter a_count;":                              `shares a name on the page with the histogram "a"`,
		"shmetrics_counter a_b_sum; shmetrics_counter a_b_c;\nshmetrics_histogram a_b 1;":   `shares a name on the page with the counter "a_b_sum"`,
		"shmetrics on;\nshmetrics_counter nginx_http_request_duration_seconds_bucket;":      `with the histogram "nginx_http_request_duration_seconds"`,
		"shmetrics on;\nshmetrics_counter nginx_http_requests_total;":                       `(from "shmetrics on" at `,
		"shmetrics_counter nginx_http_requests_total;\nshmetrics on;":                       `shares a name on the page`,
		`server { location / { empty_gif; shmetrics_page; } }`:                              `another directive already answers`,
	}
	for directives, cause := range cases {
		t.Run(directives, func(t *testing.T) {
			const linesBefore = 4

			output, err := nginxtest.Run(t, s.config(directives), "-t")

			expect.Error(t, err)
			expect.Contains(t, output, cause)
			expect.Contains(t, output, fmt.Sprintf("/nginx.conf:%d\n", linesBefore+1+strings.Count(directives, "\n")))
		})
	}
}

func TestCheckingAndSignallingCreateNothing(t *testing.T) {
	s := start(t, "shmetrics on;"+answering)
	s.page()
	other := &server{t: t, folder: s.folder, names: map[string]string{"@folder": filepath.Dir(nginxtest.SegmentPath(t))}}
	config := other.config("shmetrics_segment @folder/unused; shmetrics on; shmetrics_counter calls;" + pageServer)
	config.Prefix = t.TempDir()

	for _, flag := range []string{"-t", "-T"} {
		_, err := nginxtest.Run(t, config, flag)
		expect.NoError(t, err)
	}
	nginxtest.WriteFile(t, filepath.Join(config.Prefix, "pid"), fmt.Appendln(nil, s.Master()))
	_, err := nginxtest.Run(t, config, "-s", "reload")

	expect.NoError(t, err)
	expect.Empty(t, other.filesBesideSegment())
}

func TestALoadedModuleThatIsNotUsedCreatesNothing(t *testing.T) {
	s := prepare(t).startBare(ownSegment + "shmetrics off;" + answering)

	answer := s.get("/")

	expect.Contains(t, answer, "200 OK")
	expect.Empty(t, s.filesBesideSegment())
}

func TestAFailedReloadChangesNothing(t *testing.T) {
	s := prepare(t)
	s.base.Prefix = t.TempDir()
	s.start("shmetrics_counter calls;" + answering)
	s.get("/")
	_, err := nginxtest.Run(t, s.config(ownSegment+"shmetrics_histogram calls 1; shmetrics_counter bad-name;"), "-t") // writes nginx.conf
	expect.Error(t, err)

	s.Signal(syscall.SIGHUP)
	s.expectLog(`emerg.*"bad-name"`)
	s.get("/")

	s.want("calls", table{"": 2})
}

func TestTheSegmentTakesItsOptionsAndBelongsToTheWorkers(t *testing.T) {
	s := prepare(t).startBare("shmetrics_segment @segment size=1m mode=0660; shmetrics on;" + pageServer)

	size := s.page().Sum("shmetrics_segment_size_bytes")

	expect.Equal(t, size, 1<<20)
	file, err := os.Stat(s.segment)
	expect.NoError(t, err)
	expect.Equal(t, file.Mode(), 0o660)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Workers()[0]))
	expect.NoError(t, err)
	expect.Contains(t, string(status), fmt.Sprintf("Uid:\t%d\t", file.Sys().(*syscall.Stat_t).Uid))
}

func TestAVariableCanNameTheSegment(t *testing.T) {
	s := prepare(t)
	s.base.Main = `env SHMETRICS_SEGMENT="@segment";`
	s.startBare("shmetrics_counter calls;" + answering)

	s.get("/")

	s.wantOn(testseg.Export(t, s.segment).Page, "calls", table{"": 1})
}

// The module takes nothing from stub_status, which nginx may lack, and gives nginx no name that another library could meet.
func TestTheModulesSymbols(t *testing.T) {
	library, err := elf.Open(filepath.Join(prepare(t).folder, "ngx_http_shmetrics_module.so"))
	expect.NoError(t, err)
	defer library.Close()

	symbols, err := library.DynamicSymbols()

	expect.NoError(t, err)
	var exported []string
	for _, symbol := range symbols {
		expect.NotContains(t, symbol.Name, "ngx_stat_")
		if symbol.Section != elf.SHN_UNDEF && elf.ST_BIND(symbol.Info) != elf.STB_LOCAL {
			exported = append(exported, symbol.Name)
		}
	}
	slices.Sort(exported)
	expect.DeepEqual(t, exported, []string{"ngx_module_names", "ngx_module_order", "ngx_modules"})
}

func TestTheManualsExample(t *testing.T) {
	s := prepare(t)
	manual, err := os.ReadFile("../../docs/nginx.md")
	expect.NoError(t, err)
	example := regexp.MustCompile("(?s)```nginx\n(.*?)```").FindSubmatch(manual)[1]
	s.startBare(ownSegment + strings.ReplaceAll(string(example), "127.0.0.1:9145", "@page") + backend +
		"server { listen @address; server_name shop; location / { proxy_pass http://@backend; } }")

	s.get("/")

	s.want(requests, table{"server=shop status=200": 1})
	s.want("api_calls_total", table{"scheme=http status=200": 1})
	s.want("backend_seconds_count", table{"server=shop": 1})
}
