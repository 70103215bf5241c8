// Package harness runs real Prometheus servers and promtool for tests.
package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// A Version chooses a Prometheus binary.
type Version string

// The versions under test.
const (
	Prometheus2 Version = "prometheus2" // prometheus on the PATH, as Debian installs it
	Prometheus3 Version = "prometheus3" // named by the variable PROMETHEUS3
)

// EachVersion runs a parallel subtest for each version.
func EachVersion(t *testing.T, test func(*testing.T, Version)) {
	for _, version := range []Version{Prometheus2, Prometheus3} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			test(t, version)
		})
	}
}

func (v Version) binary(t testing.TB) string {
	t.Helper()
	if v != Prometheus3 {
		return proctest.Require(t, "prometheus")
	}
	path := os.Getenv("PROMETHEUS3")
	if path == "" {
		proctest.Missing(t, "PROMETHEUS3 does not name a Prometheus 3 binary")
	}
	return proctest.Require(t, path)
}

// Config describes a Prometheus server.
type Config struct {
	Version Version  // default Prometheus2
	Targets []string // host:port, scraped each second as the job "test"
	Job     []string // further lines of that job, such as "scheme: https"
	Extra   string   // further top-level YAML
	Flags   []string
}

// file returns the text of prometheus.yml.
func (c Config) file() string {
	targets, _ := json.Marshal(c.Targets) // JSON is YAML, and strings always encode
	text := fmt.Sprintf(`global:
  scrape_interval: 1s
scrape_configs:
- job_name: test
  static_configs:
  - targets: %s
`, targets)
	for _, line := range c.Job {
		text += "  " + line + "\n"
	}
	return text + c.Extra
}

// A Prometheus is a server on loopback that ends with the test.
type Prometheus struct {
	*proctest.Process        // the latest run
	URL               string // the same after a restart

	t      testing.TB
	binary string
	args   []string
}

// StartPrometheus starts a server with empty storage and waits until it is
// ready. Its first scrape may come some five seconds later.
func StartPrometheus(t testing.TB, config Config) *Prometheus {
	t.Helper()
	version := cmp.Or(config.Version, Prometheus2)
	binary := version.binary(t)
	dir := t.TempDir()
	addr := proctest.FreeAddr(t)
	file := filepath.Join(dir, "prometheus.yml")
	if err := os.WriteFile(file, []byte(config.file()), 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{"--config.file=" + file, "--storage.tsdb.path=" + filepath.Join(dir, "data"), "--web.listen-address=" + addr}
	p := &Prometheus{URL: "http://" + addr, t: t, binary: binary, args: append(args, config.Flags...)}
	p.Start()
	return p
}

// Start runs a stopped server again on the same storage and address.
func (p *Prometheus) Start() {
	p.t.Helper()
	p.Process = proctest.Start(p.t, p.binary, p.args...)
	p.WaitHTTP(p.URL + "/-/ready")
}

// Stop shuts the server down cleanly.
func (p *Prometheus) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if err := p.Wait(); err != nil {
		p.t.Fatalf("stop Prometheus: %v", err)
	}
}
