package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestSegmentNames(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	t.Setenv("SHMETRICS_SEGMENT", "x=y")
	for args, want := range map[string]string{
		"":                  "map[:x=y]",
		"~/a web=~/b":       "map[a:/home/me/a web:/home/me/b]",
		"/run/a,/run/b":     "repeat it",
		"a=/run/a,b=/run/b": "repeat it",
		"/run/a":            "map[:/run/a]",
		"api=/run/a":        "map[api:/run/a]",
		"/run/x=y":          "map[:/run/x=y]",
		"/run/a web=/run/b": "map[a:/run/a web:/run/b]",
		"/one/a /two/a":     `both named "a"`,
		"x=/run/a y=/run/a": "given twice",
		"=/run/a":           "PATH or NAME=PATH",
		"api=":              "PATH or NAME=PATH",
	} {
		var segmentArgs segments
		var setErr error
		for arg := range strings.FieldsSeq(args) {
			setErr = errors.Join(setErr, segmentArgs.Set(arg))
		}
		paths, err := segmentArgs.byName()
		if got := fmt.Sprint(paths, setErr, err); !strings.Contains(got, want) {
			t.Errorf("%s gave %s, want %s", args, got, want)
		}
	}
}
