package operate

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/e2e/harness"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// A fault makes an alert fire for its own exporter, until remedy has followed the runbook.
type fault struct {
	exporter *exporter
	remedy   func(commands []string)
}

// TestTheRunbookForFaults has the alerts that TestTheRunbookUnderLoad lacks. They share a Prometheus, and their waits.
func TestTheRunbookForFaults(t *testing.T) {
	t.Parallel()
	proctest.Require(t, "prometheus")
	proctest.Require(t, "ps")
	faults := map[string]fault{
		"ShmetricsSweepOverdue":      stoppedSweeper(t),
		"ShmetricsSegmentUnreadable": missingSegment(t),
		"ShmetricsSegmentDamaged":    damagedSegment(t),
		"ShmetricsPushBehind":        wrongPushAddress(t),
		"ShmetricsPushRejected":      tooManySeriesToPush(t),
	}
	config := harness.Config{Extra: "rule_files: [" + quickRules(t) + "]\n"}
	for _, f := range faults {
		config.Targets = append(config.Targets, f.exporter.addr)
	}
	prometheus := harness.StartPrometheus(t, config)
	firing := func(alert string) string {
		return fmt.Sprintf(`ALERTS{alertname=%q, instance=%q}`, alert, faults[alert].exporter.addr)
	}

	for alert, f := range faults {
		prometheus.WaitValue("group("+firing(alert)+")", 1)
		f.remedy(remedies(t, alert))
	}

	// The sweep's alert comes first: with these short rules it fires again between a worker's sweeps.
	prometheus.WaitValue("absent("+firing("ShmetricsSweepOverdue")+")", 1)
	delete(faults, "ShmetricsSweepOverdue")
	for alert := range faults {
		prometheus.WaitValue("absent("+firing(alert)+")", 1)
	}
	prometheus.WaitValue("min(up)", 1)
}

// shell runs a line of the runbook. blanks are placeholders and their values by turns.
func shell(t *testing.T, command, segment string, blanks ...string) (output string) {
	command = strings.NewReplacer(append(blanks, "SEGMENT", segment)...).Replace(command)
	if args, isOurs := strings.CutPrefix(command, "privileged "); isOurs {
		command = binary(t) + " " + args + " --segment " + segment
	}
	printed, _ := exec.Command("sh", "-c", command).CombinedOutput() // check fails when it finds something
	return string(printed)
}

func startServer(t *testing.T, segment string) *proctest.Worker {
	return proctest.StartWorker(t, proctest.Build(t, "cmd/worker"), "--workers=1", "--segment", segment, "--segment.size=512k")
}

func stoppedSweeper(t *testing.T) fault {
	segment := testseg.Path(t)
	pid := startServer(t, segment).Children()[0]
	proctest.Stop(t, pid)
	return fault{serve(t, segment, "--read-only"), func(commands []string) {
		expect.Contains(t, shell(t, commands[0], segment), strconv.Itoa(pid)+" T")
		expect.Equal(t, shell(t, commands[1], segment, "PID", strconv.Itoa(pid)), "")
	}}
}

func missingSegment(t *testing.T) fault {
	segment := testseg.Path(t)
	return fault{serve(t, segment), func(commands []string) {
		check := strings.TrimPrefix(commands[0], "sudo -u EXPORTER_USER ")
		expect.Contains(t, shell(t, check, segment), "there is no segment")
		expect.Equal(t, commands[2], "systemctl restart SERVER")
		startServer(t, segment)
	}}
}

func damagedSegment(t *testing.T) fault {
	w := attach(t, testseg.Path(t), metrics.Options{Size: 256 << 10}, 1)
	segment := w.Path()
	victims := metrics.Must(w.NewCounterVec(metrics.CounterOpts{Name: "victims_total"}, []string{"k"}))
	file := metrics.Must(os.OpenFile(segment, os.O_WRONLY, 0))
	t.Cleanup(func() { _ = file.Close() })
	// The exporter counts a record's damage once, and the alert needs a rise.
	stopDamage := repeat(t, func(round int) {
		if round%50 == 0 {
			value := fmt.Sprint("victim-", round)
			victims.WithLabelValues(value).Inc()
			at := bytes.Index(metrics.Must(os.ReadFile(segment)), []byte(value))
			metrics.Must(file.WriteAt([]byte{0xfe}, int64(at)))
		}
	})
	e := serve(t, segment)
	return fault{e, func(commands []string) {
		stopDamage()
		expect.Contains(t, strings.ToLower(shell(t, commands[0], segment)), "fault")
		expect.Equal(t, shell(t, commands[1], segment), "")
		proctest.Eventually(t, func() error {
			_, err := os.Stat(segment)
			return err
		})
	}}
}

func wrongPushAddress(t *testing.T) fault {
	segment := attach(t, testseg.Path(t), metrics.Options{}, 1).Path()
	receiver := startReceiver(t, 1<<20)
	// The receiver speaks plain HTTP.
	e := serve(t, segment, "--push.interval=500ms", "--push.url", strings.Replace(receiver, "http:", "https:", 1))
	return fault{e, func(commands []string) {
		expect.Contains(t, e.get("/"), "HTTP response to HTTPS client")
		fill := strings.NewReplacer("URL", receiver, "FLAGS", "--push.interval=500ms --web.listen-address="+e.addr)
		serve(t, segment, strings.Fields(fill.Replace(commands[1]))[1:]...)
	}}
}

func tooManySeriesToPush(t *testing.T) fault {
	w := attach(t, testseg.Path(t), metrics.Options{}, 1)
	logins := metrics.Must(w.NewCounterVec(metrics.CounterOpts{Name: "logins_total"}, []string{"user"}))
	for i := range 5000 {
		logins.WithLabelValues(fmt.Sprint("bot-", i)).Inc()
	}
	e := serve(t, w.Path(), "--push.interval=500ms", "--push.shards=1", "--push.url", startReceiver(t, 8<<10))
	return fault{e, func(commands []string) {
		expect.Contains(t, e.get("/"), "too many series")
		expect.Contains(t, shell(t, commands[1], w.Path(), "FAMILY", "logins_total", "COUNT", "100"), "has the limit")
		expect.Contains(t, shell(t, commands[2], w.Path(), "FAMILY", "logins_total", "LABEL", "user", "REGEXP", "bot-.*"), "deleted 5,000")
	}}
}
