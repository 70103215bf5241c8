package operate

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v2"
	"kernel.org/pub/linux/libs/security/libcap/cap"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/metrics"
)

const podUser = 10000

type probe struct {
	HTTPGet struct{ Path string } `yaml:"httpGet"`
}

// A sidecar is the exporter's container in deploy/kubernetes.yml.
type sidecar struct {
	Args     []string
	Startup  probe `yaml:"startupProbe"`
	Liveness probe `yaml:"livenessProbe"`
	Security struct {
		RunAsUser    *int `yaml:"runAsUser"`
		Escalation   bool `yaml:"allowPrivilegeEscalation"`
		Capabilities struct{ Add []string }
	} `yaml:"securityContext"`
}

// readSidecar returns the container with a patch merged in.
func readSidecar(t *testing.T, patch string) sidecar {
	var deployment struct {
		Spec struct {
			Template struct {
				Spec struct {
					Sidecars []sidecar `yaml:"initContainers"`
				}
			}
		}
	}
	expect.NoError(t, yaml.Unmarshal([]byte(deployFile(t, "kubernetes.yml")), &deployment))
	s := deployment.Spec.Template.Spec.Sidecars[0]
	expect.NoError(t, yaml.Unmarshal([]byte(patch), &s))
	return s
}

// argsFor puts the test's own segment and port in place of the pod's.
func (s sidecar) argsFor(segment string) []string {
	return strings.Fields(strings.NewReplacer("/run/shmetrics/segment", segment, ":9145", "127.0.0.1:0").Replace(strings.Join(s.Args, " ")))
}

// imitate starts the exporter as a container runtime would, in a pod whose server has made its segment.
func (s sidecar) imitate(t *testing.T, setcap bool) *exporter {
	dir := publicDir(t)
	segment := filepath.Join(dir, "segment")
	attach(t, segment, metrics.Options{}, 1)
	expect.NoError(t, os.Chown(segment, podUser, podUser))
	program := filepath.Join(dir, "privileged")
	expect.NoError(t, exec.Command("install", "-m755", binary(t), program).Run())
	if setcap {
		expect.NoError(t, metrics.Must(cap.FromText("cap_bpf,cap_perfmon=ep")).SetFile(program))
	}
	user := fmt.Sprint(*cmp.Or(s.Security.RunAsUser, new(podUser)))
	bounding := "-all"
	for _, name := range s.Security.Capabilities.Add {
		bounding += ",+" + strings.ToLower(name)
	}
	args := []string{"--reuid", user, "--regid", fmt.Sprint(podUser), "--clear-groups", "--inh-caps=-all", "--bounding-set=" + bounding}
	if !s.Security.Escalation {
		args = append(args, "--no-new-privs")
	}
	// Going through env loses what setpriv itself is permitted, as with the strictest runtimes.
	args = append(args, "env", program)
	return start(t, exec.Command(proctest.Require(t, "setpriv"), append(args, s.argsFor(segment)...)...))
}

// The server's container starts only after the startup probe has passed.
func TestKubernetesProbesPassBeforeThereIsASegment(t *testing.T) {
	t.Parallel()
	s := readSidecar(t, "")

	e := start(t, exec.Command(binary(t), s.argsFor(filepath.Join(t.TempDir(), "segment"))...))

	for _, p := range []probe{s.Startup, s.Liveness} {
		expect.Contains(t, p.HTTPGet.Path, "/-/")
		e.WaitHTTP("http://" + e.addr + p.HTTPGet.Path)
	}
}

func TestKubernetesRecipesForSocketWait(t *testing.T) {
	proctest.RequireSocketProbe(t)
	recipes := docExamples(t, "kernel.md", "In Kubernetes", "yaml")
	neverRoot := readSidecar(t, recipes[0])
	for name, recipe := range map[string]sidecar{"never root": neverRoot, "root at first": readSidecar(t, recipes[1])} {
		t.Run(name, func(t *testing.T) {
			e := recipe.imitate(t, recipe.Security.RunAsUser == nil)

			e.want(1, "shmetrics_kernel_probe_up", "probe", "socket_wait")
			e.want(1, "jobs_total")
			status := string(metrics.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", e.PID()))))
			wantText(t, status, fmt.Sprint("Uid:\t", podUser), "CapPrm:\t0000000000000000")
		})
	}

	noEscalation := neverRoot
	noEscalation.Security.Escalation = false
	nothingAdded := neverRoot
	nothingAdded.Security.Capabilities.Add = nil
	steps := []string{"capabilities.add", "setcap cap_bpf", "allowPrivilegeEscalation"}
	for name, test := range map[string]struct {
		sidecar sidecar
		setcap  bool
		advised [3]bool // by step
	}{
		"nothing added":      {nothingAdded, false, [3]bool{true, true, false}},
		"no setcap":          {neverRoot, false, [3]bool{false, true, false}},
		"only added":         {noEscalation, false, [3]bool{false, true, true}},
		"setcap to no avail": {noEscalation, true, [3]bool{false, false, true}},
	} {
		t.Run(name, func(t *testing.T) {
			e := test.sidecar.imitate(t, test.setcap)

			e.want(0, "shmetrics_kernel_probe_up", "probe", "socket_wait")
			for i, step := range steps {
				if strings.Contains(e.Log(), step) != test.advised[i] {
					t.Errorf("want advice on %q to be %v in:\n%s", step, test.advised[i], e.Log())
				}
			}
		})
	}
}
