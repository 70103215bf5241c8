package proctest

import (
	"os"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

func TestOnlyALackOfTheMachineSkipsInCI(t *testing.T) {
	t.Setenv("CI", "true")
	whenDenied := "fail" // CI must run as root
	if os.Geteuid() == 0 {
		whenDenied = "skip"
	}
	for err, want := range map[error]string{
		nil:                   "",
		syscall.ENOSYS:        "skip",
		syscall.EADDRNOTAVAIL: "skip",
		syscall.EPERM:         whenDenied,
		syscall.EINVAL:        "fail",
		syscall.EMFILE:        "fail",
	} {
		v := &outcomeRecorder{TB: t}
		RequireAbility(v, "act", err)
		t.Log(err)
		expect.Equal(t, v.outcome, want)
	}
}
