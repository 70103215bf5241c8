// Package legacyname escapes names as client_golang does for a scraper without UTF-8 names.
package legacyname

import (
	"strings"

	"github.com/prometheus/common/model"
)

// Metric escapes a metric's name, as in rpc.calls to rpc_calls.
func Metric(name string) string { return model.EscapeName(name, model.UnderscoreEscaping) }

// Label escapes a label's name, which may not have a colon either.
func Label(name string) string { return strings.ReplaceAll(Metric(name), ":", "_") }
