package nginxtest

import (
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

var lastHost atomic.Uint32

// Address returns a free address with a host of its own on loopback. On a common host, another
// test could take the port before nginx does, or with reuseport share it without an error.
func Address(t testing.TB) string {
	t.Helper()
	_, port, err := net.SplitHostPort(proctest.FreeAddr(t))
	must(t, err)
	n := lastHost.Add(1)
	return fmt.Sprintf("127.%d.%d.%d:%s", os.Getpid()%250+1, n/250%250, n%250+1, port)
}
