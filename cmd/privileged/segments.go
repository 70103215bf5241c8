package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/shmetrics/shmetrics/cmd/internal/flagvalue"
	"github.com/shmetrics/shmetrics/exporter"
)

// secondPath finds a list in one argument, such as /run/a,/run/b.
var secondPath = regexp.MustCompile(`,\s*([\w-]+=)?~?/`)

// segments is the value of --segment.
type segments []namedPath

type namedPath struct{ name, path string }

func (*segments) IsCumulative() bool { return true }
func (*segments) String() string     { return "" }

// Set adds PATH or NAME=PATH. An "=" after a "/" is part of the path.
func (s *segments) Set(arg string) error {
	name, path, named := strings.Cut(arg, "=")
	if !named || strings.Contains(name, "/") {
		name = ""
		path = arg
		named = false
	}
	path, err := flagvalue.Path.Parse("--segment", path)
	switch {
	case err != nil:
		return err
	case path == "" || named && name == "":
		return fmt.Errorf("--segment must be PATH or NAME=PATH, not %q", arg)
	case secondPath.MatchString(path):
		return fmt.Errorf("--segment takes one path, not %q; repeat it for each", arg)
	}
	*s = append(*s, namedPath{name, path})
	return nil
}

// byName returns the paths. A single one that was given no name has the empty name.
func (s segments) byName() (map[string]string, error) {
	if len(s) == 0 {
		path, err := flagvalue.Path.Parse("SHMETRICS_SEGMENT", flagvalue.DefaultSegment())
		return map[string]string{"": path}, err
	}
	if len(s) == 1 {
		return map[string]string{s[0].name: s[0].path}, nil
	}
	paths := map[string]string{}
	seen := map[string]bool{}
	for _, segment := range s {
		name := cmp.Or(segment.name, filepath.Base(segment.path))
		if seen[filepath.Clean(segment.path)] {
			return nil, fmt.Errorf("the segment %s is given twice", segment.path)
		}
		if other, taken := paths[name]; taken {
			return nil, fmt.Errorf("%s and %s are both named %q: tell them apart with --segment NAME=PATH", other, segment.path, name)
		}
		paths[name] = segment.path
		seen[filepath.Clean(segment.path)] = true
	}
	return paths, nil
}

func openExporter(paths map[string]string, opts exporter.Options) (*exporter.Exporter, error) {
	if path, unnamed := paths[""]; unnamed {
		return exporter.Open(path, opts)
	}
	return exporter.OpenAll(paths, opts)
}
