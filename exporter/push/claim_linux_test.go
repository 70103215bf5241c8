package push

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

func startOnOwnSegment(t *testing.T, url string, opts Options) (*Pusher, error) {
	_, exp := testseg.New(t)
	opts.Logger = testseg.Quiet
	opts.Interval = time.Hour
	p, err := Start(exp.Exporter, []Target{{URL: url}}, opts)
	t.Cleanup(func() { _ = p.Close(t.Context()) })
	return p, err
}

func TestOnlyAnExporterWhoseSeriesWouldCollideIsRefused(t *testing.T) {
	url := "http://" + serve(t, func(http.ResponseWriter, *http.Request) {})
	_, err := startOnOwnSegment(t, url, Options{})
	expect.NoError(t, err)

	_, err = startOnOwnSegment(t, url, Options{FailOnCollision: true})
	expect.Contains(t, fmt.Sprint(err), "another exporter on this host")

	_, err = startOnOwnSegment(t, url+"/other", Options{FailOnCollision: true})
	expect.NoError(t, err)
	_, err = startOnOwnSegment(t, url, Options{FailOnCollision: true, Labels: map[string]string{"job": "other"}})
	expect.NoError(t, err)
	for range 2 { // as two tenants of one store do
		_, err = startOnOwnSegment(t, url, Options{FailOnCollision: true, Labels: map[string]string{"instance": "chosen"}})
		expect.NoError(t, err)
	}
}

func TestASuccessorPushesOnceItsPredecessorHasClosed(t *testing.T) {
	t.Parallel()
	var fromSuccessor atomic.Int32
	url := "http://" + serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "successor" {
			fromSuccessor.Add(1)
		}
	})
	predecessor, err := startOnOwnSegment(t, url, Options{})
	expect.NoError(t, err)
	successor, err := startOnOwnSegment(t, url+"?successor", Options{})
	expect.NoError(t, err)
	proctest.Eventually(t, func() error {
		if got := successor.Targets()[0].LastError; !strings.Contains(got, "another exporter") {
			return fmt.Errorf("the successor's error is %q", got)
		}
		return nil
	})
	expect.Equal(t, fromSuccessor.Load(), 0)

	expect.NoError(t, predecessor.Close(t.Context()))

	proctest.Eventually(t, func() error {
		if successor.Targets()[0].LastSuccess.IsZero() {
			return errors.New("the successor has not pushed")
		}
		return nil
	})
}
