package push

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/snappy"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/exporter/internal/remotewrite"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

const interval = 15 * time.Second

// A fixture is a worker, an exporter, a pusher and its receivers, on a fake clock.
type fixture struct {
	*testing.T
	reg    *metrics.Registry
	exp    *testseg.Exporter
	pusher *Pusher
	log    lockedBuffer

	other       *exporter.Exporter // is pushed in place of exp
	beforeStart func()
}

func withFixture(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)))
		reg := testseg.Open(t, testseg.Path(t), metrics.Options{Size: 8 << 20})
		test(&fixture{T: t, reg: reg, exp: testseg.Export(t, reg.Path())})
	})
}

// start makes the first push to each receiver.
func (r *fixture) start(opts Options, receivers ...*receiver) {
	var targets []Target
	for i := range receivers {
		targets = append(targets, Target{URL: fmt.Sprintf("http://127.0.0.1/%d", i)})
	}
	opts.Logger = slog.New(slog.NewTextHandler(&r.log, nil))
	if opts.Labels == nil {
		opts.Labels = map[string]string{"job": "", "instance": ""}
	}
	var err error
	r.pusher, err = newPusher(cmp.Or(r.other, r.exp.Exporter), targets, opts)
	testseg.NoError(r, err)
	for i, rc := range receivers {
		if rc.t == nil {
			rc.t = r.T
			rc.series = map[string]*stored{}
		}
		r.pusher.targets[i].client.http.Transport = rc
	}
	if r.beforeStart != nil {
		r.beforeStart()
	}
	r.pusher.start()
	r.Cleanup(func() { _ = r.pusher.Close(context.Background()) })
	synctest.Wait()
}

func (r *fixture) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *fixture) counters(name string, labels ...string) *metrics.CounterVec {
	return metrics.Must(r.reg.NewCounterVec(metrics.CounterOpts{Name: name}, labels))
}

// own returns one of the first target's metrics.
func (r *fixture) own(name string, labelPairs ...string) float64 {
	v, _ := r.exp.Page().Value("shmetrics_push_"+name, append(labelPairs, "target", "http://127.0.0.1/0")...)
	return v
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

// A receiver stores what it accepts, and fails the test on a breach of the protocol.
type receiver struct {
	t  *testing.T
	mu sync.Mutex
	// answer may write a refusal.
	answer        func(w http.ResponseWriter, r *http.Request, carries remotewrite.Kind)
	storesRefused bool               // it stores a request whatever it answers
	series        map[string]*stored // by labels, as in `__name__=x a=1`
	metadata      []string
	requests      int
	largest       int
}

type stored struct {
	value              float64 // a native histogram's sum
	at                 int64
	samples, exemplars int
	markers            int
}

func (s *stored) stale() bool { return math.Float64bits(s.value) == remotewrite.StaleBits }

func (rc *receiver) answerWith(answer func(http.ResponseWriter, *http.Request, remotewrite.Kind)) *receiver {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	rc.answer = answer
	return rc
}

func refuse(status int, text string) func(http.ResponseWriter, *http.Request, remotewrite.Kind) {
	return func(w http.ResponseWriter, _ *http.Request, _ remotewrite.Kind) { http.Error(w, text, status) }
}

func hang(_ http.ResponseWriter, r *http.Request, _ remotewrite.Kind) { <-r.Context().Done() }

func (rc *receiver) RoundTrip(req *http.Request) (*http.Response, error) {
	compressed, _ := io.ReadAll(req.Body)
	body, err := snappy.DecodeStrict(nil, compressed)
	if err != nil {
		rc.t.Error(err)
	}
	request := decode(body)
	carries := remotewrite.Metadata
	for _, series := range request[1] {
		if fields := decode(series); fields[4] != nil {
			carries = remotewrite.Natives
		} else if carries == remotewrite.Metadata {
			carries = remotewrite.Floats
		}
	}
	rc.mu.Lock()
	answer := rc.answer
	w := httptest.NewRecorder()
	rc.requests = rc.requests + 1
	rc.largest = max(rc.largest, len(body))
	rc.mu.Unlock()
	if answer != nil {
		answer(w, req, carries)
	}
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	if w.Code == http.StatusOK || rc.storesRefused {
		rc.store(request)
	}
	resp := w.Result()
	resp.Request = req
	return resp, nil
}

func (rc *receiver) store(request message) {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	for _, m := range request[3] {
		f := decode(m)
		rc.metadata = append(rc.metadata, fmt.Sprintf("%s %d %s", f[2][0], f.varint(1), f[4][0]))
	}
	for _, series := range request[1] {
		f := decode(series)
		key := rc.key(f[1])
		if rc.series[key] == nil {
			rc.series[key] = &stored{}
		}
		s := rc.series[key]
		s.exemplars += len(f[3])
		for _, sample := range f[2] {
			rc.append(key, s, decode(sample).double(1), decode(sample).varint(2))
		}
		for _, histogram := range f[4] {
			rc.append(key, s, decode(histogram).double(3), decode(histogram).varint(15))
		}
	}
}

func (rc *receiver) key(labels [][]byte) string {
	var pairs []string
	last := ""
	for _, l := range labels {
		name := string(decode(l)[1][0])
		value := string(decode(l)[2][0])
		if name <= last || value == "" {
			rc.t.Errorf("the label %s=%q follows %s", name, value, last)
		}
		pairs = append(pairs, name+"="+value)
		last = name
	}
	return strings.Join(pairs, " ")
}

func (rc *receiver) append(key string, s *stored, value float64, at int64) {
	if at <= s.at {
		rc.t.Errorf("%s has a sample at %d after one at %d", key, at, s.at)
	}
	s.value = value
	s.at = at
	s.samples = s.samples + 1
	if s.stale() {
		s.markers++
	}
}

func (rc *receiver) get(key string) stored {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	if s := rc.series[key]; s != nil {
		return *s
	}
	return stored{}
}

// live returns the series that have not ended, but for the product's own.
func (rc *receiver) live() (lines []string) {
	rc.mu.Lock()
	defer rc.mu.Unlock()
	for key, s := range rc.series {
		if !s.stale() && !strings.Contains(key, "__name__=shmetrics_") {
			lines = append(lines, fmt.Sprint(strings.TrimPrefix(key, "__name__="), " ", s.value))
		}
	}
	slices.Sort(lines)
	return lines
}

func (rc *receiver) want(lines ...string) {
	rc.t.Helper()
	if got, want := rc.live(), slices.Sorted(slices.Values(lines)); !slices.Equal(got, want) {
		rc.t.Errorf("the receiver has\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// A message holds the bytes of each field by number.
type message map[protowire.Number][][]byte

func decode(b []byte) message {
	m := message{}
	for len(b) > 0 {
		number, kind, n := protowire.ConsumeTag(b)
		size := protowire.ConsumeFieldValue(number, kind, b[n:])
		value := b[n : n+size]
		if kind == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		m[number] = append(m[number], value)
		b = b[n+size:]
	}
	return m
}

func (m message) varint(field protowire.Number) int64 {
	v, _ := protowire.ConsumeVarint(m[field][0])
	return int64(v)
}

func (m message) double(field protowire.Number) float64 {
	v, _ := protowire.ConsumeFixed64(m[field][0])
	return math.Float64frombits(v)
}
