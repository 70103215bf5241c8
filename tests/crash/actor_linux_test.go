package crash

import (
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

const roleVariable = "SHMETRICS_TEST_ROLE"

// roles are what the test binary does when it is started as a worker.
var roles = map[string]func(args []string){}

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		roles[role](os.Args[1:])
		os.Exit(0)
	}
	os.Exit(m.Run())
}

func actor(role string, args ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	cmd.SysProcAttr = &unix.SysProcAttr{Pdeathsig: unix.SIGKILL}
	return cmd
}

func start(t *testing.T, role string, args ...string) *proctest.Process {
	return proctest.StartCmd(t, actor(role, args...))
}

func open(path string, size int64) *metrics.Registry {
	return metrics.Must(metrics.Open(path, metrics.Options{Size: size, Logger: testseg.Quiet}))
}

// A ledger is counts that outlive a killed process, kept apart from the code under test.
type ledger []byte

func newLedger(t *testing.T) (ledger, string) {
	path := filepath.Join(t.TempDir(), "ledger")
	testseg.NoError(t, os.WriteFile(path, make([]byte, 4096), 0o600))
	l := openLedger(path)
	t.Cleanup(func() { _ = unix.Munmap(l) })
	return l, path
}

func openLedger(path string) ledger {
	f := metrics.Must(os.OpenFile(path, os.O_RDWR, 0))
	defer f.Close()
	return metrics.Must(unix.Mmap(int(f.Fd()), 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
}

// Each count has one writer at a time, and a cache line of its own.
func (l ledger) get(i int) uint64 { return binary.LittleEndian.Uint64(l[i*64:]) }
func (l ledger) inc(i int)        { binary.LittleEndian.PutUint64(l[i*64:], l.get(i)+1) }
