package operate

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func deployFile(t *testing.T, name string) string {
	text, err := os.ReadFile("../../deploy/" + name)
	testseg.NoError(t, err)
	return string(text)
}

// docExamples returns the code blocks of one language under a heading of a page in docs.
func docExamples(t *testing.T, page, heading, language string) (blocks []string) {
	t.Helper()
	text := string(metrics.Must(os.ReadFile("../../docs/" + page)))
	_, section, _ := strings.Cut(text, "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, block[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("%s has no %s example under %q", page, language, heading)
	}
	return blocks
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	if out, err := exec.Command(proctest.Require(t, "promtool"), "test", "rules", "../../deploy/alerts_test.yml").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestAlertRulesUseMetricsThatExist(t *testing.T) {
	t.Parallel()
	path := testseg.Path(t)
	w := attach(t, path, metrics.Options{}, 1)
	metrics.Must(w.NewCounterVec(metrics.CounterOpts{Name: "c_total", MaxSeries: 1}, []string{"k"}))
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(receiver.Close)
	page := serve(t, path, "--push.url", receiver.URL).get("/metrics")
	rules := deployFile(t, "alerts.yml")
	for _, name := range regexp.MustCompile(`shmetrics_[a-z]+_[a-z_]+|shmetrics_conflicts`).FindAllString(rules, -1) {
		wantText(t, page, "# TYPE "+name+" ")
	}
	for reason := range strings.SplitSeq(regexp.MustCompile(`reason=~"(.*?)"`).FindStringSubmatch(rules)[1], "|") {
		wantText(t, page, `reason="`+reason+`"} 0`)
	}
}

func TestSystemdUnits(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	service := writeFile(t, dir, "shmetrics.service", strings.ReplaceAll(deployFile(t, "shmetrics.service"), "/usr/local/bin/privileged", binary(t)))
	socket := writeFile(t, dir, "shmetrics.socket", deployFile(t, "shmetrics.socket"))
	out, err := exec.Command(proctest.Require(t, "systemd-analyze"), "verify", "--man=no", service, socket).CombinedOutput()
	if err != nil {
		t.Errorf("systemd-analyze: %v\n%s", err, out)
	} else if strings.Contains(string(out), "shmetrics.") {
		t.Errorf("systemd-analyze warns of a unit:\n%s", out)
	}
	flags := regexp.MustCompile(`ExecStart=\S+(.*)`).FindStringSubmatch(deployFile(t, "shmetrics.service"))[1]
	wantKnownFlags(t, strings.Fields(flags))
}

// wantKnownFlags starts nothing: --version ends the command once it has parsed the rest.
func wantKnownFlags(t *testing.T, args []string) {
	t.Helper()
	if len(args) == 0 {
		t.Error("found no flag to check")
	}
	_, stderr, status := run(t, append(args, "--version")...)
	if status != 0 {
		t.Errorf("%q gave status %d and %s", args, status, stderr)
	}
}
