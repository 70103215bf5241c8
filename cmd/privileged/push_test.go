package main

import (
	"fmt"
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
