package dist

import (
	"os"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
)

// npmInstall installs a tarball and any further packages, and returns the project's folder.
func (a artifact) npmInstall(t *testing.T, others ...string) string {
	t.Helper()
	t.Setenv("PATH", tool(t, "bin")+":"+os.Getenv("PATH"))
	project := t.TempDir()
	command := []string{"npm", "install", "--ignore-scripts", "--prefix", project, a.current(t)}
	if a != nodeTarball {
		command = append(command, "--force") // npm refuses another platform's package
	}
	run(t, append(command, others...)...)
	return project
}

func TestANodeTarballsLibraryCountsOnItsOldestLibc(t *testing.T) {
	forEach(t, nodeTarballs, func(t *testing.T, a artifact) {
		a.wantWorkingPair(t, a.npmInstall(t)+"/node_modules/shmetrics")
	})
}

func TestANodeTarballsAddonNeedsOnlyItsLibc(t *testing.T) {
	forEach(t, nodeTarballs, func(t *testing.T, a artifact) {
		a.wantPortableExtension(t, a.npmInstall(t)+"/node_modules/shmetrics/shmetrics.node", "libc.so.6", "libpthread.so.0")
	})
}

const countInNode = `
const client = require("prom-client");
new client.Counter({ name: "orders_total", help: "Orders." }).inc(3);
client.register.metrics().then(console.log);
`

func TestNodeCountsWithTheTarball(t *testing.T) {
	project := nodeTarball.npmInstall(t, "prom-client@15")
	t.Setenv("SHMETRICS_SEGMENT", nginxtest.SegmentPath(t))
	job := []string{"env", "--chdir", project, "node", "--require", "shmetrics/register", "-e", countInNode}
	run(t, job...)

	printed := run(t, job...)

	expect.Contains(t, printed, "\norders_total 6\n")
}
