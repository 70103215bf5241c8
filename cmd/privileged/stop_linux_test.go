package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// startStopping returns an exporter that has had SIGTERM, and whose last push
// gets no answer until release is closed.
func startStopping(t *testing.T) (p *proctest.Process, release chan struct{}) {
	t.Parallel()
	release = make(chan struct{})
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		select {
		case <-release:
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(receiver.Close)
	p = proctest.Start(t, proctest.Build(t, "cmd/privileged"), "--segment", testseg.Path(t), "--web.listen-address=127.0.0.1:0",
		"--push.url", receiver.URL, "--push.timeout=1h", "--shutdown-timeout=1h")
	p.WaitLog("Listening on")
	p.Signal(syscall.SIGTERM)
	p.WaitLog("Shutting down")
	return p, release
}

func TestRepeatedSignalLetsTheLastPushFinish(t *testing.T) {
	p, release := startStopping(t)
	p.Signal(syscall.SIGTERM)
	time.Sleep(100 * time.Millisecond) // for the signal to arrive
	close(release)
	testseg.NoError(t, p.Wait())
}

func TestLaterSignalForcesTheStop(t *testing.T) {
	p, _ := startStopping(t)
	time.Sleep(1100 * time.Millisecond)
	p.Signal(syscall.SIGINT)
	if p.Wait() == nil {
		t.Error("exit status 0, though the last push was cut off")
	}
}
