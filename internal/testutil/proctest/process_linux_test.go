package proctest

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// outcomeRecorder records how a test would have ended.
type outcomeRecorder struct {
	testing.TB
	outcome string
}

func (v *outcomeRecorder) Fatal(...any) { v.outcome = "fail" }
func (v *outcomeRecorder) Skip(...any)  { v.outcome = "skip" }

func TestRequire(t *testing.T) {
	for ci, want := range map[string]string{"": "skip", "true": "fail"} {
		t.Setenv("CI", ci)
		v := &outcomeRecorder{TB: t}
		path := Require(v, "sh")
		if path == "" {
			t.Errorf("CI=%s: sh was not found", ci)
		}
		if v.outcome != "" {
			t.Errorf("CI=%s: a program that is installed gave %q", ci, v.outcome)
		}
		Require(v, "no-such-program")
		if v.outcome != want {
			t.Errorf("CI=%s: a missing program gave %q, want %q", ci, v.outcome, want)
		}
	}
}

func TestLogAndStatus(t *testing.T) {
	p := Start(t, "sh", "-c", "echo port=12 >&2; exit 3")
	if got := p.WaitLog(`port=(\d+)`)[1]; got != "12" {
		t.Errorf("matched %q", got)
	}
	if err := p.Wait(); err == nil || err.Error() != "exit status 3" {
		t.Errorf("Wait = %v", err)
	}
}

func TestCleanupKills(t *testing.T) {
	var p *Process
	t.Run("start", func(t *testing.T) { p = Start(t, "sleep", "100") })
	if !p.Exited() {
		t.Error("the process outlived its test")
	}
}

func TestProcessDiesWithTheTestBinary(t *testing.T) {
	if os.Getenv("PROCTEST_INNER") != "" {
		p := Start(t, "sleep", "100")
		fmt.Println("pid", p.PID())
		t.Fatal(p.Wait())
	}
	cmd := exec.Command(os.Args[0], "-test.run="+t.Name())
	cmd.Env = append(os.Environ(), "PROCTEST_INNER=1", "TMPDIR="+t.TempDir())
	inner := StartCmd(t, cmd)
	pid := inner.WaitLog(`pid (\d+)`)[1]
	inner.Kill()
	Eventually(t, func() error {
		if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err == nil && !strings.Contains(string(stat), ") Z ") {
			return fmt.Errorf("process %s still runs", pid)
		}
		return nil
	})
}
