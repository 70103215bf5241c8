package nginx

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/nginxtest"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

const keptApart = `another nginx counts in "/dev/shm/[^"]+", so this one counts in "/dev/shm/[^"]+"; .* SHMETRICS_SEGMENT`

// onDefaultPath returns a site in which each worker counts its own start.
func onDefaultPath(s *server) site {
	name := s.useDefaultPath()
	s.t.Cleanup(func() {
		for _, path := range apartFrom(s) {
			nginxtest.StopHelper(s.t, path, syscall.SIGTERM)
			expect.NoError(s.t, os.Remove(path))
		}
	})
	return site{initWorker: fmt.Sprintf(`prometheus = require("prometheus").init(%q) prometheus:counter("starts"):inc()`, name)}
}

// apartFrom lists the segments of the instances that were kept apart from a server.
func apartFrom(s *server) []string {
	paths, err := filepath.Glob(s.segment + "-????????")
	expect.NoError(s.t, err)
	return paths
}

// sibling returns another instance that is yet to be started.
func (s *server) sibling() *server {
	return &server{t: s.t, folder: s.folder, segment: s.segment, addr: nginxtest.Address(s.t)}
}

// in makes a site keep its configuration file in one folder, from one start to the next.
func (c site) in(prefix string) site {
	c.prefix = prefix
	return c
}

func TestASecondInstanceIsKeptApart(t *testing.T) {
	first := prepare(t)
	c := onDefaultPath(first)
	firstSite, secondSite := c.in(t.TempDir()), c.in(t.TempDir())
	first.start(firstSite)

	second := first.sibling().start(secondSite)
	second.expectLog(keptApart)
	first.page().want(2, "starts")
	second.page().want(2, "starts")

	first.reload(firstSite)
	second.reload(secondSite)
	first.page().want(4, "starts")
	second.page().want(4, "starts")

	// Each finds its own counts again, in whatever order they start.
	first.Stop(syscall.SIGTERM)
	second.Stop(syscall.SIGTERM)
	second.start(secondSite)
	second.reload(secondSite)
	first.start(firstSite)
	second.page().want(8, "starts")
	testseg.Export(t, first.segment).Want(6, "starts")
}

func TestInstancesThatStartTogetherAreKeptApart(t *testing.T) {
	s := prepare(t)
	c := onDefaultPath(s)
	instances := []*server{s, s.sibling(), s.sibling()}

	for _, each := range instances {
		each.Server = nginxtest.Launch(t, each.config(c))
	}

	for _, each := range instances {
		each.WaitLog(`start worker process`)
		each.runInBothWorkers("")
		each.page().want(2, "starts")
	}
	expect.Equal(t, len(apartFrom(s)), 2)
}

func TestABinaryUpgradeIsTheSameInstance(t *testing.T) {
	s := prepare(t)
	config := s.config(onDefaultPath(s))
	config.Daemon = true
	s.Server = nginxtest.Start(t, config)
	s.runInBothWorkers("")

	expect.NoError(t, syscall.Kill(s.Master(), syscall.SIGUSR2))

	exp := testseg.Export(t, s.segment)
	proctest.Eventually(t, func() error {
		if starts, _ := exp.Page().Value("starts"); starts != 4 {
			return fmt.Errorf("%v workers have started", starts)
		}
		return nil
	})
	expect.Empty(t, apartFrom(s))
}

func TestContainersWithOneConfigurationPathAreKeptApart(t *testing.T) {
	if os.Geteuid() != 0 {
		proctest.Missing(t, "a mount namespace needs root")
	}
	s := prepare(t)
	c := onDefaultPath(s).in(t.TempDir())
	sharedPIDFile := regexp.MustCompile(`unlink\(\) ".*/pid" failed`) // the last to start has removed it
	c.wrapper = []string{proctest.Require(t, "unshare"), "--mount"}
	s.expectedErrors = []*regexp.Regexp{sharedPIDFile}
	s.start(c)

	second := s.sibling().start(c)
	second.expectedErrors = []*regexp.Regexp{sharedPIDFile}
	second.expectLog(keptApart)
	third := s.sibling().start(c)
	third.expectLog(`another nginx counts in "[^"]+"; give each its own path`)

	s.page().want(2, "starts")
	second.page().want(2, "starts")
	_, refusal := fetch(t, "http://"+third.addr+"/metrics")
	expect.Contains(t, refusal, "SHMETRICS_SEGMENT")
}

func TestInstancesThatNameOnePathShareIt(t *testing.T) {
	c := declaring(`prometheus:counter("starts"):inc()`)
	first := start(t, c)

	first.sibling().start(c)

	first.page().want(4, "starts")
}
