package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

func TestPushLabelsAsPeopleTypeThem(t *testing.T) {
	for arg, want := range map[string]string{
		"job=a,env=b":          `map["env":"b" "job":"a"]`,
		`{job="a", env = “b”}`: `map["env":"b" "job":"a"]`,
		"job = a\r":            `map["job":"a"]`,
		"job=":                 `map["job":""]`,
		"job=a,b":              `map["job":"a,b"]`,
		"instance=host:1":      `map["instance":"host:1"]`,
		`job="a,env=b c=d"`:    `map["job":"a,env=b c=d"]`,
		"job=a env=b":          "--push.label must be",
		"job=a;env=b":          "--push.label must be",
		"job!=a":               "--push.label must be",
		"job":                  "want LABEL=VALUE",
	} {
		labels := pushLabels{}

		err := labels.Set(arg)

		expect.Contains(t, fmt.Sprintf("%q %v", map[string]string(labels), err), want)
	}
}

func TestAMistakeInThePushFileIsNamedWithoutItsSecret(t *testing.T) {
	path := filepath.Join(t.TempDir(), "push.yml")
	for text, cause := range map[string]string{
		"# SECRET":                              "no settings",
		"authorization:\n# credentials: SECRET": "authorization has nothing under it",
		"SECRET":                                "line 1: cannot unmarshal",
		"basic_auth: {username: me, password:SECRET}": "line 1: field <secret> not found",
		"basic_auth: {password: a,SECRET}":            "line 1: field <secret> not found",
		"basic_auth: {pasword: SECRET}":               "field pasword not found",
		"basic_auth: {password: *SECRET}":             "unknown anchor",
		"basic_auth: {password: {{SECRET}}}":          "line 1",
		"basic_auth: {password: !!int SECRET}":        "cannot decode",
		"proxy_url: 'http://me:SECRET%zz@host'":       "parse",
		"proxy_url: 'http://me:SECRET/x@host'":        "parse",
	} {
		expect.NoError(t, os.WriteFile(path, []byte(text), 0o600))

		_, err := loadPushConfig(path)

		expect.Contains(t, fmt.Sprint(err), cause)
		expect.Equal(t, regexp.MustCompile(".*SECRET.*").FindString(err.Error()), "")
	}
}
