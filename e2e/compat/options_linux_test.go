package compat

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

func TestNoVariableIsGone(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released *version) {
		variables := variablesOf(t, current)
		expect.Contains(t, strings.Join(variables, " "), "SHMETRICS_SEGMENT")
		if released != firstRelease { // it reads none
			wantNothingLost(t, variablesOf(t, released), variables)
		}
	})
}

var variableName = regexp.MustCompile(`(SHMETRICS_[A-Z_]+)\x00`)

// variablesOf returns the variables that the C library names. It reads them for Lua and Python too.
func variablesOf(t *testing.T, v *version) (names []string) {
	library, err := os.ReadFile(filepath.Join(v.library(t), "libshmetrics.so"))
	expect.NoError(t, err)
	for _, match := range variableName.FindAllSubmatch(library, -1) {
		names = append(names, string(match[1]))
	}
	return names
}

func TestTheSecondReleasesLuaOptionsKeepTheirMeaning(t *testing.T) {
	nginxtest.RequireLua(t)
	t.Parallel()
	template, err := os.ReadFile("testdata/options.conf")
	expect.NoError(t, err)
	segment := nginxtest.SegmentPath(t)
	address := proctest.FreeAddr(t)
	httpBlock := strings.NewReplacer("@SEGMENT@", segment, "@ADDRESS@", address).Replace(string(template))
	nginxtest.Start(t, nginxtest.WithLua(t, install(t, current), httpBlock))

	body, _ := get(t, "http://"+address+"/", "")

	page := pagetest.Must(t, body)
	expect.Equal(t, page.Sum("shmetrics_segment_size_bytes"), 128<<10)
	expect.Equal(t, page.Sum("shmetrics_segment_max_size_bytes"), 1<<20)
	expect.Equal(t, page.Sum("capacity_bytes"), 128<<10)
	expect.Equal(t, page.Sum("nginx_metric_errors_total"), 1)
	expect.Contains(t, string(body), `capped_total{shmetrics_overflow="true"} 2`)
	expect.Contains(t, string(body), `per_worker{worker="`)
	for _, mode := range []string{"shared", "live_sum", "live_max", "live_min"} {
		expect.Equal(t, page.Sum(mode), 3)
	}
	expect.Equal(t, page.Count("flushed_total"), 0)
}
