package proctest

import (
	"net"
	"testing"
	"time"
)

// Timeout bounds every wait. It is generous, since only a failing test spends it.
const Timeout = time.Minute

// Eventually calls check until it returns nil. After Timeout it ends the test
// with check's last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Timeout)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still after %v: %v", Timeout, err)
		}
		time.Sleep(pause)
	}
}

// FreeAddr returns a loopback host:port that was free a moment ago. Prefer
// port 0 for a program that logs the address it got.
func FreeAddr(t testing.TB) string {
	t.Helper()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	return ln.Addr().String()
}
