package kernel

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
	"kernel.org/pub/linux/libs/security/libcap/cap"

	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
)

func scrape(t *testing.T, c prometheus.Collector) pagetest.Page {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(c)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var page bytes.Buffer
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&page, family); err != nil {
			t.Fatal(err)
		}
	}
	return pagetest.Must(t, page.Bytes())
}

func TestOpenChecksItsOptions(t *testing.T) {
	for want, opts := range map[string]Options{
		"at least one port": {SocketWait: true},
		"port 0":            {Ports: []uint16{80, 0}},
	} {
		_, err := Open(opts)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("Open(%+v) = %v, want an error with %q", opts, err, want)
		}
	}
	for want, ports := range [][]uint16{nil, {1, 1}, {2, 1, 2}} {
		c, err := Open(Options{Ports: ports})
		if err != nil {
			t.Fatal(err)
		}
		if got := testutil.CollectAndCount(c, "shmetrics_accept_queue_depth"); got != want {
			t.Errorf("ports %v give %d series, want %d", ports, got, want)
		}
	}
}

func TestSockDiagFailureIsLoggedOnceAndRecovers(t *testing.T) {
	var log bytes.Buffer
	queues := newAcceptQueues([]uint16{80}, slog.New(slog.NewTextHandler(&log, nil)))
	c := &PortCollector{probes: map[string]probe{"accept_queue": queues}}
	queues.list = func() ([]listener, error) { return nil, errors.New("refused") }
	for range 3 {
		page := scrape(t, c)
		if len(page.Families) != 1 {
			t.Fatalf("got %v, want one family", page.Families)
		}
		up, ok := page.Value("shmetrics_kernel_probe_up", "probe", "accept_queue")
		if !ok {
			t.Fatalf("got %v, want the probe's gauge", page.Families)
		}
		if up != 0 {
			t.Fatalf("the probe's gauge is %v, want 0", up)
		}
	}
	if strings.Count(log.String(), "refused") != 1 {
		t.Errorf("want one message, got:\n%s", &log)
	}

	listedTwice := listener{cookie: 1, port: 80, depth: 3}
	queues.list = func() ([]listener, error) { return []listener{listedTwice, listedTwice}, nil }
	page := scrape(t, c)
	if up := page.Sum("shmetrics_kernel_probe_up"); up != 1 {
		t.Errorf("after recovery the probe's gauge is %v, want 1", up)
	}
	if depth := page.Sum("shmetrics_accept_queue_depth"); depth != 3 {
		t.Errorf("after recovery the depth is %v, want 3", depth)
	}
}

func TestAnOldKernelAndNoCapabilitiesAreOneMessage(t *testing.T) {
	builder, err := btf.NewBuilder([]btf.Type{&btf.Typedef{Name: "btf_trace_sk_data_ready", Type: &btf.Void{}}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	err = checkRequirements(grants{process: cap.NewSet()}, builder.Spec)
	message := fmt.Sprint(err)
	if strings.Contains(message, "\n") {
		t.Errorf("got %q, want one line", message)
	}
	for _, want := range []string{"missing CAP_BPF and CAP_PERFMON", "setcap", "tracepoint sock:sock_recv_length: use Linux 6.3"} {
		if !strings.Contains(message, want) {
			t.Errorf("got %q, want %q in it", message, want)
		}
	}
}
