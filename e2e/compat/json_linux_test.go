package compat

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

func TestNoJSONFieldIsGoneOrChanged(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released *version) {
		// A segment with a conflict, a limit, a refusal and an unused family.
		segment := testseg.Path(t)
		startWorker(t, current, segment, "register c_total counter other", "add c_total a 1").Kill()
		w := startWorker(t, current, segment, "register c_total counter id", "add c_total a 1")
		operate(t, segment, "limit", "c_total", "--max-series", "1", "--ttl", "1h")
		w.do("add c_total b 1")
		testseg.Sweep(t, segment, 0)

		wantNothingLost(t, jsonFacts(t, released, segment), jsonFacts(t, current, segment))
	})
}

func jsonFacts(t *testing.T, v *version, segment string) []string {
	var facts []string
	for _, command := range [][]string{{"check"}, {"top", "--interval", "10ms"}} {
		output := mustRun(t, v.command(t, "privileged"), append(command, "--json", "--segment", segment)...)
		var decoded any
		testseg.NoError(t, json.Unmarshal([]byte(output), &decoded))
		facts = append(facts, fieldFacts(command[0]+" --json ", decoded)...)
	}
	slices.Sort(facts)
	return slices.Compact(facts)
}

// fieldFacts gives the path and the type of a value and of all that it holds.
func fieldFacts(path string, value any) []string {
	facts := []string{fmt.Sprintf("%s is a %T", path, value)}
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			facts = append(facts, fieldFacts(path+"[]", element)...)
		}
	case map[string]any:
		for name, field := range value {
			facts = append(facts, fieldFacts(path+"."+name, field)...)
		}
	}
	return facts
}
