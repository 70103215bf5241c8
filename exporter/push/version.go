package push

import (
	"cmp"
	"runtime/debug"
	"strings"

	"github.com/prometheus/common/version"
)

const modulePath = "github.com/shmetrics/shmetrics"

// productVersion returns this module's version, which remote write requires in the User-Agent.
func productVersion() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	var found string
	if info.Main.Path == modulePath {
		// In another's program, version.Version is that program's.
		found = cmp.Or(version.Version, info.Main.Version)
	}
	for _, dep := range info.Deps {
		if dep.Path == modulePath {
			found = dep.Version
		}
	}
	if found == "" || found == "(devel)" {
		return "0.0.0-devel"
	}
	return strings.TrimPrefix(found, "v")
}
