package layout

import (
	"os/exec"
	"regexp"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

// A new compiler or a small edit can end the inlining, and no other test would notice.
func TestTheUsualUpdatesAreInlinedIntoTheUsersCode(t *testing.T) {
	report, err := exec.Command("go", "build", "-gcflags=-m", "./testdata/updates").CombinedOutput()
	expect.NoError(t, err)

	for _, body := range []string{`increment`, `tryAdd\.\w+`, `trySetFromGuess\.\w+`, `tryStep\.\w+`} {
		if !regexp.MustCompile(`(?m)inlining call to \S+\.` + body + `$`).Match(report) {
			t.Errorf("%s is not inlined:\n%s", body, report)
		}
	}
}
