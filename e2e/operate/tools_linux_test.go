package operate

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func TestToolsReadASegmentAndLeaveItAsItWas(t *testing.T) {
	t.Parallel()
	path := testseg.Path(t)
	testseg.NoError(t, attach(t, path, metrics.Options{}, 3).Close())
	before, err := os.ReadFile(path)
	testseg.NoError(t, err)
	tool := func(args ...string) string {
		out, stderr, status := run(t, append(args, "--segment", path)...)
		if status != 0 {
			t.Errorf("%q gave status %d", args, status)
		}
		if stderr != "" {
			t.Errorf("%q complained: %s", args, stderr)
		}
		return out
	}

	if got, want := tool("dump", "jobs_total"), "# HELP jobs_total Jobs done.\n# TYPE jobs_total counter\njobs_total 3\n"; got != want {
		t.Errorf("dump gave %q", got)
	}
	wantText(t, tool("dump", "--format", "openmetrics", "--created-lines"), "jobs_created ", "# EOF")
	if got := pagetest.MustProto(t, []byte(tool("dump", "--format", "protobuf"))).Sum("jobs_total"); got != 3 {
		t.Errorf("protobuf has %v jobs", got)
	}
	wantText(t, tool("check"), path+": sound")
	wantText(t, tool("top", "--interval", "10ms"), "Workers  0", "jobs_total")
	var checked []struct{ Sound bool }
	var top []struct {
		SizeBytes int `json:"size_bytes"`
	}
	testseg.NoError(t, json.Unmarshal([]byte(tool("check", "--json")), &checked))
	if !checked[0].Sound {
		t.Error("check --json says that the segment is not sound")
	}
	testseg.NoError(t, json.Unmarshal([]byte(tool("top", "--json", "--interval", "10ms")), &top))
	if got := top[0].SizeBytes; got != 1<<20 {
		t.Errorf("top --json gives the size %d, want 1 MiB", got)
	}
	_, stderr, status := run(t, "dump", "jobs", "--segment", path)
	if status != 2 {
		t.Errorf("an unknown name gave status %d, want 2", status)
	}
	wantText(t, stderr, `no family "jobs"`)
	if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
		t.Error("the file changed")
	}
}

func TestToolsOnAMissingOrDamagedSegment(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "segment")
	for _, tool := range []string{"dump", "check", "top"} {
		out, stderr, status := run(t, tool, "--segment", path)
		if status != 2 {
			t.Errorf("%s gave status %d, want 2", tool, status)
		}
		if out != "" {
			t.Errorf("%s printed %q", tool, out)
		}
		wantText(t, stderr, "there is no segment at "+path, "--segment")
	}
	w := attach(t, path, metrics.Options{}, 3)
	metrics.Must(w.NewCounterVec(metrics.CounterOpts{Name: "c_total"}, []string{"k"})).WithLabelValues("findable").Inc()
	testseg.NoError(t, w.Close())
	sound, err := os.ReadFile(path)
	testseg.NoError(t, err)
	damaged := bytes.Replace(sound, []byte("findable"), []byte("FINDABLE"), 1)
	testseg.NoError(t, os.WriteFile(path, damaged, 0o600))

	out, _, status := run(t, "check", "--segment", path)
	wantText(t, out, "DAMAGED, 1 fault", "bucket ")
	if status != 1 {
		t.Errorf("check gave status %d", status)
	}
	out, stderr, _ := run(t, "dump", "--segment", path)
	wantText(t, out, "jobs_total 3")
	wantText(t, stderr, "damaged")
}

func TestTopIsLiveInATerminal(t *testing.T) {
	t.Parallel()
	program := proctest.Require(t, "tmux")
	path := testseg.Path(t)
	w := attach(t, path, metrics.Options{}, 1)
	socket := filepath.Join(t.TempDir(), "tmux")
	tmux := func(args ...string) string {
		out, _ := exec.Command(program, append([]string{"-u", "-f", "/dev/null", "-S", socket}, args...)...).CombinedOutput()
		return string(out)
	}
	tmux("new-session", "-d", "-x", "80", "-y", "24",
		fmt.Sprintf("echo before; %s top --interval 100ms --segment %s; echo status $?; stty -a; sleep 60", binary(t), path))
	defer tmux("kill-server")
	waitScreen := func(want string, meanwhile func()) (screen string) {
		proctest.Eventually(t, func() error {
			meanwhile()
			if !strings.Contains(tmux("capture-pane", "-p"), want) {
				return fmt.Errorf("no %q in:\n%s", want, tmux("capture-pane", "-p"))
			}
			return nil
		})
		return tmux("capture-pane", "-p")
	}
	waitScreen("nothing moved", func() {})
	c := metrics.Must(w.NewCounterVec(metrics.CounterOpts{Name: "c_total"}, []string{"k"})).WithLabelValues("\x1b[2J")
	waitScreen(`c_total{k="\x1b[2J"}`, c.Inc)
	tmux("send-keys", "q")
	wantText(t, waitScreen(" icanon", func() {}), "before\nstatus 0")
}

func TestEveryCommandFindsTheSegmentInTheEnvironment(t *testing.T) {
	path := testseg.Path(t)
	t.Setenv("SHMETRICS_SEGMENT", path)
	worker := proctest.Start(t, proctest.Build(t, "cmd/worker"), "--listen=0", "--workers=1")
	worker.WaitLog(`127\.0\.0\.1:\d+`)
	proctest.Eventually(t, func() error { _, err := os.Stat(path); return err })

	out, _, _ := run(t, "check")

	wantText(t, out, path+": sound")
}
