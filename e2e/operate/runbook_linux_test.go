package operate

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/e2e/harness"
	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/loadtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// remedies returns the lines of the shell block in an alert's section of docs/operations.md, without comments.
func remedies(t *testing.T, alert string) (commands []string) {
	t.Helper()
	for line := range strings.Lines(docExamples(t, "operations.md", alert, "sh")[0]) {
		command, _, _ := strings.Cut(line, "#")
		commands = append(commands, strings.TrimSpace(command))
	}
	return commands
}

func TestEveryAlertHasACommand(t *testing.T) {
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(deployFile(t, "alerts.yml"), -1) {
		remedies(t, alert[1])
	}
}

// quickRules returns the shipped rules with their waits taken out.
func quickRules(t *testing.T) string {
	rules := regexp.MustCompile(`for: \w+`).ReplaceAllString(deployFile(t, "alerts.yml"), "for: 0s")
	rules = regexp.MustCompile(`\[\d+m\]`).ReplaceAllString(rules, "[5s]")
	rules = regexp.MustCompile(`timestamp_seconds > \d+`).ReplaceAllString(rules, "timestamp_seconds > 6")
	rules = strings.Replace(rules, "    rules:", "    interval: 500ms\n    rules:", 1)
	return writeFile(t, t.TempDir(), "alerts.yml", rules)
}

// A runbook follows docs/operations.md on one segment, which a Prometheus watches.
type runbook struct {
	t          *testing.T
	segment    string
	prometheus *harness.Prometheus
}

func (r runbook) awaitFiring(alert string) {
	r.t.Helper()
	r.prometheus.WaitValue(fmt.Sprintf(`group(ALERTS{alertname=%q})`, alert), 1)
}

func (r runbook) awaitResolved(alert string) {
	r.t.Helper()
	r.prometheus.WaitValue(fmt.Sprintf(`absent(ALERTS{alertname=%q})`, alert), 1)
}

// follow runs an alert's privileged commands in their order. blanks are placeholders and their values by turns.
func (r runbook) follow(alert string, blanks ...string) (output string) {
	r.t.Helper()
	fill := strings.NewReplacer(append(blanks, "'", "")...)
	for _, command := range remedies(r.t, alert) {
		if args, isOurs := strings.CutPrefix(command, "privileged "); isOurs {
			stdout, stderr, status := run(r.t, append(strings.Fields(fill.Replace(args)), "--segment", r.segment)...)
			if status != 0 {
				r.t.Fatalf("%s gave status %d: %s", command, status, stderr)
			}
			output += stdout
		}
	}
	return output
}

// repeat calls fn every few milliseconds, until stop is called or the test ends.
func repeat(t *testing.T, fn func(round int)) (stop func()) {
	quit := make(chan struct{})
	done := make(chan struct{})
	go func() {
		defer close(done)
		for round := 0; ; round++ {
			select {
			case <-quit:
				return
			case <-time.After(5 * time.Millisecond):
				fn(round)
			}
		}
	}()
	stop = func() {
		select {
		case quit <- struct{}{}:
		case <-done:
		}
	}
	t.Cleanup(stop)
	return stop
}

func TestTheRunbookUnderLoad(t *testing.T) {
	t.Parallel()
	proctest.Require(t, "prometheus")
	segment := testseg.Path(t)
	startTwoWorkers := func() *proctest.Worker {
		return proctest.StartWorker(t, proctest.Build(t, "cmd/worker"), "--workers=2", "--segment", segment, "--segment.size=512k")
	}
	server := startTwoWorkers()
	e := serve(t, segment)
	config := harness.Config{Targets: []string{e.addr}, Extra: "rule_files: [" + quickRules(t) + "]\n"}
	r := runbook{t, segment, harness.StartPrometheus(t, config)}
	load, err := loadtest.Start(loadtest.Config{Addr: server.Addr, Clients: 2, Pause: 2 * time.Millisecond, Duration: 5 * time.Minute})
	expect.NoError(t, err)
	defer load.Stop()
	app := testseg.Open(t, segment, metrics.Options{})

	// Bots flood a label, and go on while the operator works.
	logins := metrics.Must(app.NewCounterVec(metrics.CounterOpts{Name: "logins_total"}, []string{"user"}))
	loginCount := 0
	stopBots := repeat(t, func(round int) {
		logins.WithLabelValues("alice").Inc()
		loginCount++
		for i := range 20 {
			logins.WithLabelValues(fmt.Sprintf("bot-%d-%d", round, i)).Inc()
		}
	})
	r.awaitFiring("ShmetricsSegmentNearlyFull")
	output := r.follow("ShmetricsSegmentNearlyFull", "FAMILY", "logins_total", "COUNT", "100", "LABEL", "user", "REGEXP", "bot-.*", "SIZE", "1m")
	expect.Contains(t, output, "raised the size")
	r.awaitResolved("ShmetricsSegmentNearlyFull")
	stopBots()
	e.want(100, "shmetrics_family_limit_series", "family", "logins_total")
	// A sweep among racing creators can count a few too few. Without the limit there would be thousands.
	expect.AtMost(t, e.page().Count("logins_total"), 110)
	r.awaitResolved("ShmetricsFamilyOverflowing")

	// A family outgrows the limit in its code.
	shops := metrics.Must(app.NewCounterVec(metrics.CounterOpts{Name: "orders_total", MaxSeries: 10}, []string{"shop"}))
	stopOrders := repeat(t, func(round int) { shops.WithLabelValues(strconv.Itoa(round % 50)).Inc() })
	r.awaitFiring("ShmetricsFamilyOverflowing")
	r.follow("ShmetricsFamilyOverflowing", "FAMILY", "orders_total", "COUNT", "1000", "SIZE", "2m")
	r.awaitResolved("ShmetricsFamilyOverflowing")
	stopOrders()
	e.want(50, "shmetrics_family_series", "family", "orders_total")

	// Two programs disagree on a family.
	outdated := testseg.Open(t, segment, metrics.Options{})
	metrics.Must(outdated.NewCounter(metrics.CounterOpts{Name: "queue"})).Inc()
	metrics.Must(app.NewGaugeVec(metrics.GaugeOpts{Name: "queue"}, []string{"name"})).WithLabelValues("mail").Set(2)
	r.awaitFiring("ShmetricsFamilyConflict")
	expect.NoError(t, outdated.Close())
	r.follow("ShmetricsFamilyConflict")
	e.want(0, "shmetrics_conflicts")
	e.want(2, "queue", "name", "mail")

	// Every worker ends, which is also the moment for a rebuild.
	result := load.Stop()
	expect.NoError(t, app.Close())
	server.Signal(syscall.SIGTERM)
	expect.NoError(t, server.Wait())
	r.awaitFiring("ShmetricsNoWorkers")
	output, _, _ = run(t, "resize", "16 MiB", "--segment", segment)
	expect.Contains(t, output, "rebuilt")
	expect.Includes(t, remedies(t, "ShmetricsNoWorkers"), "systemctl restart SERVER")
	startTwoWorkers()
	r.awaitResolved("ShmetricsNoWorkers")

	r.prometheus.WaitValue("shmetrics_segment_size_bytes", 16<<20)
	expect.Equal(t, result.Failed, 0)
	r.prometheus.WaitValue("sum(http_requests_total)", float64(result.Succeeded))
	r.prometheus.WaitValue(`logins_total{user="alice"}`, float64(loginCount))
	for _, counter := range []string{"http_requests_total", "http_request_duration_seconds_bucket", "logins_total", "orders_total",
		"shmetrics_refusals_total", "shmetrics_errors_total", "shmetrics_keys_added_total", "shmetrics_keys_deleted_total"} {
		r.prometheus.WaitValue("sum(resets("+counter+"[1h]))", 0)
	}
}
