package exporter

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/exporter/internal/budget"
	"github.com/shmetrics/shmetrics/exporter/internal/page"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
)

// timeoutHeader says how many seconds the scraper will wait.
const timeoutHeader = "X-Prometheus-Scrape-Timeout-Seconds"

// A request is what matters of a scrape, whichever server took it.
type request struct {
	method, accept, acceptEncoding string
	timeout                        string // the value of timeoutHeader
	names                          []string
}

// A scrape is a response whose headers are known. It must be closed.
type scrape struct {
	preparedPage
	exporter *Exporter
	encoding encoding
	lease    *budget.Lease
	ctx      context.Context
	cancel   context.CancelFunc
	deadline time.Time
}

var offered = []expfmt.Format{expfmt.FmtText, expfmt.FmtOpenMetrics_1_0_0, expfmt.FmtOpenMetrics_0_0_1, expfmt.FmtProtoDelim}

func negotiate(accept string) (Format, string) {
	chosen := expfmt.NegotiateAccept(http.Header{"Accept": {accept}}, offered...)
	// Our names are all legacy ones, which every escaping but dots leaves alone. Dots
	// would double each underscore, so the answer names the scheme that is in force.
	if rest, ok := strings.CutSuffix(string(chosen), model.EscapeDots); ok {
		chosen = expfmt.Format(rest + model.EscapeUnderscores)
	}
	switch chosen.FormatType() {
	case expfmt.TypeOpenMetrics:
		return OpenMetrics, string(chosen)
	case expfmt.TypeProtoDelim:
		return Protobuf, string(chosen)
	}
	return Text, string(chosen)
}

// scrapeTimeout returns the scraper's timeout, if its header gives one below the limit.
func scrapeTimeout(header string, limit time.Duration) time.Duration {
	seconds, err := strconv.ParseFloat(strings.TrimSpace(header), 64)
	if err == nil && seconds > 0 && seconds < limit.Seconds() {
		return time.Duration(seconds * float64(time.Second))
	}
	return limit
}

// begin sets a response's headers. It returns no scrape if there is to be no
// page: for HEAD, and with an error for any status but 200.
func (e *Exporter) begin(ctx context.Context, r request, setHeader func(name, value string)) (*scrape, int, error) {
	if r.method != http.MethodGet && r.method != http.MethodHead {
		setHeader("Allow", "GET, HEAD")
		return nil, http.StatusMethodNotAllowed, errors.New("only GET and HEAD are allowed")
	}
	format, contentType := negotiate(r.accept)
	timeout := scrapeTimeout(r.timeout, e.opts.Timeout)
	s := &scrape{exporter: e, encoding: chooseEncoding(r.acceptEncoding), deadline: time.Now().Add(timeout)}
	if r.method == http.MethodGet {
		if err := s.start(ctx, format, r.names, timeout); err != nil {
			return nil, http.StatusServiceUnavailable, err
		}
	}
	setHeader("Content-Type", contentType)
	setHeader("Vary", "Accept, Accept-Encoding")
	setHeader("X-Content-Type-Options", "nosniff")
	if s.encoding.name != "" {
		setHeader("Content-Encoding", s.encoding.name)
	}
	if r.method == http.MethodHead {
		s = nil
	}
	return s, http.StatusOK, nil
}

func (s *scrape) start(ctx context.Context, format Format, names []string, timeout time.Duration) (err error) {
	select {
	case s.exporter.scrapes <- struct{}{}:
	default:
		view.Of(s.exporter).Rejected()
		return errors.New("too many scrapes are under way")
	}
	s.lease = s.exporter.memory.Lease()
	s.ctx, s.cancel = context.WithDeadline(ctx, s.deadline)
	gatherWait := timeout - timeout/4 // the rest is for sending the page
	s.preparedPage, err = s.exporter.prepare(s.ctx, format, names, gatherWait)
	if err == nil {
		s.opts.Lease = s.lease
		err = s.lease.Grow(page.HeldBytes(s.Snapshot, s.opts.Format))
	}
	if err != nil {
		s.countIfRefused(err)
		s.close()
	}
	return err
}

func (s *scrape) send(w io.Writer) error {
	err := s.encoding.compress(w, func(w io.Writer) error { return s.write(s.ctx, w) })
	s.countIfRefused(err)
	return err
}

func (s *scrape) countIfRefused(err error) {
	if errors.Is(err, budget.ErrSpent) {
		view.Of(s.exporter).Rejected()
	}
}

func (s *scrape) close() {
	if s.Snapshot != nil {
		s.Release()
	}
	s.lease.Release()
	s.cancel()
	<-s.exporter.scrapes
}
