package operate

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v2"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

func deployed(t *testing.T, name string) string {
	text, err := os.ReadFile("../../deploy/" + name)
	testseg.NoError(t, err)
	return string(text)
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
	metrics.Must(attach(t, path, metrics.Options{}, 1).NewCounterVec(metrics.CounterOpts{Name: "c_total", MaxSeries: 1}, []string{"k"}))
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(receiver.Close)
	page := serve(t, path, "--push.url", receiver.URL).get("/metrics")
	rules := deployed(t, "alerts.yml")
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
	service := write(t, dir, "shmetrics.service", strings.ReplaceAll(deployed(t, "shmetrics.service"), "/usr/local/bin/privileged", binary(t)))
	socket := write(t, dir, "shmetrics.socket", deployed(t, "shmetrics.socket"))
	out, err := exec.Command(proctest.Require(t, "systemd-analyze"), "verify", "--man=no", service, socket).CombinedOutput()
	if err != nil || strings.Contains(string(out), "shmetrics.") {
		t.Errorf("%v\n%s", err, out)
	}
	wantKnownFlags(t, strings.Fields(regexp.MustCompile(`ExecStart=\S+(.*)`).FindStringSubmatch(deployed(t, "shmetrics.service"))[1]))
}

func TestKubernetesExample(t *testing.T) {
	t.Parallel()
	var deployment struct {
		Spec struct {
			Template struct {
				Spec struct {
					Sidecars []struct{ Args []string } `yaml:"initContainers"`
				}
			}
		}
	}
	testseg.NoError(t, yaml.Unmarshal([]byte(deployed(t, "kubernetes.yml")), &deployment))
	wantKnownFlags(t, deployment.Spec.Template.Spec.Sidecars[0].Args)
}

// wantKnownFlags starts nothing: --version ends the command once it has parsed the rest.
func wantKnownFlags(t *testing.T, args []string) {
	t.Helper()
	if _, errs, status := run(t, append(args, "--version")...); status != 0 || len(args) == 0 {
		t.Errorf("%q gave status %d and %s", args, status, errs)
	}
}
