// Package buildinfo gives a command its version when no linker flag did.
package buildinfo

import (
	"runtime/debug"
	"strings"

	"github.com/prometheus/common/version"
)

// Fill sets version.Version, if it is empty, to the module's version, which
// "go install" and "go build" both record. Like a package's, it has no "v".
func Fill() {
	if info, ok := debug.ReadBuildInfo(); ok && version.Version == "" {
		version.Version = strings.TrimPrefix(info.Main.Version, "v")
	}
}
