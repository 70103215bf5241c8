package scrape

import (
	"io"
	"net/http"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

// startPrivileged serves a segment, and returns the address.
func startPrivileged(t *testing.T, segment string) string {
	p := proctest.Start(t, proctest.Build(t, "cmd/privileged"), "--segment", segment, "--web.listen-address", "127.0.0.1:0")
	return p.WaitLog(`msg="Listening on" address=(\S+)`)[1]
}

func get(t *testing.T, url string) []byte {
	t.Helper()
	resp, err := http.Get(url)
	testseg.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	testseg.NoError(t, err)
	if resp.StatusCode != http.StatusOK {
		t.Fatalf("GET %s: %s", url, resp.Status)
	}
	return body
}
