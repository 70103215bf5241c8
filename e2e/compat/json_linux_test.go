package compat

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

func TestNoJSONFieldIsGoneOrChanged(t *testing.T) {
	t.Parallel()
	wantNothingLost(t, "JSON", jsonFacts(t, lastRelease), jsonFacts(t, current))
}

func jsonFacts(t *testing.T, v *version) []string {
	// A segment with a conflict, a limit, a refusal and an unused family.
	segment := testseg.Path(t)
	startWorker(t, v, segment, "register c_total gauge other", "add c_total a 1").Kill()
	w := startWorker(t, v, segment, "register c_total counter id", "add c_total a 1")
	v.operate(t, segment, "limit", "c_total", "--max-series", "1", "--ttl", "1h")
	w.do("add c_total b 1")

	documented := releasedManual(t)
	var facts []string
	for _, command := range [][]string{{"check"}, {"top", "--interval", "10ms"}} {
		output := v.operate(t, segment, append(command, "--json")...)
		var decoded any
		testseg.NoError(t, json.Unmarshal([]byte(output), &decoded))
		facts = append(facts, fieldFacts(documented, command[0]+" --json ", decoded)...)
	}
	slices.Sort(facts)
	return slices.Compact(facts)
}

// fieldFacts gives the path and the type of a value and of the documented fields in it.
func fieldFacts(documented manual, path string, value any) []string {
	facts := []string{fmt.Sprintf("%s is a %T", path, value)}
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			facts = append(facts, fieldFacts(documented, path+"[]", element)...)
		}
	case map[string]any:
		for name, field := range value {
			if documented.shows(name) {
				facts = append(facts, fieldFacts(documented, path+"."+name, field)...)
			}
		}
	}
	return facts
}
