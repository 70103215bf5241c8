//go:build failpoints

package schedule

import (
	"fmt"
	"strings"

	"github.com/shmetrics/shmetrics/internal/testutil/ctest"
	"github.com/shmetrics/shmetrics/metrics"
)

var workerVerbs = []string{"register", "add", "set", "delete", "reset", "keepup"}

// A cActor spells the commands of actorState.run for a worker in C, which knows no families by itself.
type cActor struct {
	path   string
	values map[string]string // by family: the format that turns a key into its label values
}

func (c *cActor) spell(verb string, arguments []any) string {
	switch verb {
	case "register":
		return c.register(arguments[0] == 1, arguments[1] == 1, arguments[2].(int), arguments[3].(metrics.Clear))
	case "add", "set", "delete":
		family := fmt.Sprint(arguments[0])
		return fmt.Sprintln(append([]any{verb, family, fmt.Sprintf(c.values[family], arguments[1])}, arguments[2:]...)...)
	}
	return fmt.Sprintln(append([]any{verb}, arguments...)...)
}

func (c *cActor) register(newDefinition, swapLabels bool, program int, onRestart metrics.Clear) string {
	two := "k,other"
	if swapLabels {
		two = "other,k"
	}
	redefinedKind := "counter"
	redefinedLabels := "k"
	if newDefinition {
		redefinedKind = "summary"
		redefinedLabels = two
	}
	c.values = map[string]string{}
	commands := []string{fmt.Sprintf("open path=%s size=%d program=%d clear=%d", ctest.List(c.path), segmentSize, program, onRestart+1)}
	declare := func(family, kind, labels, options string) {
		c.values[family] = strings.NewReplacer("k", "%s", "other", "x").Replace(labels)
		commands = append(commands, strings.Join([]string{"declare", family, kind, labels, options}, " "))
	}
	expires := fmt.Sprint("ttl=", ttl.Seconds())
	declare(plain, "counter", two, "")
	declare(expiring, "counter", "k", expires)
	declare(redefined, redefinedKind, redefinedLabels, "")
	declare(shared, "gauge", two, "mode=6")
	declare(followed, "gauge", two, "")
	declare(live, "gauge", two, "mode=1 "+expires)
	declare(paired, "gauge", two, "mode=1 max=2 "+expires)
	declare(pairedDefault, "gauge", two, "max=2")
	declare(pairedShared, "gauge", two, "mode=6 max=2")
	declare(histogram, "histogram", "k", "bounds=1")
	for _, key := range keys {
		commands = append(commands, strings.TrimSpace(c.spell("add", []any{shared, key, 0})))
	}
	return strings.Join(commands, "; ") + "\n"
}
