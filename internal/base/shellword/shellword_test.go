package shellword

import (
	"os/exec"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

func TestAShellReadsTheTextBack(t *testing.T) {
	bash := proctest.Require(t, "bash")
	for _, text := range []string{"/dev/shm/a", "", "a b", "it's", "a$HOME*;b", "é", "a\n\x1b[1m'\\1", "\xff"} {
		quoted := Quote(text)
		printed, err := exec.Command(bash, "-c", "printf '[%s]' "+quoted).Output()
		expect.NoError(t, err)
		expect.Equal(t, string(printed), "["+text+"]")
		expect.NotContains(t, quoted, "\n")
		expect.NotContains(t, quoted, "\x1b")
	}
}
