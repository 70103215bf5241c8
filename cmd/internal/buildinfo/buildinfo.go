// Package buildinfo gives a command its version when no linker flag did.
package buildinfo

import (
	"runtime/debug"

	"github.com/prometheus/common/version"
)

// Fill sets version.Version, if it is empty, to the module's version, which
// "go install" and "go build" both record.
func Fill() {
	if info, ok := debug.ReadBuildInfo(); ok && version.Version == "" {
		version.Version = info.Main.Version
	}
}
