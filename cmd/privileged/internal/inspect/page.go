package inspect

import (
	"bytes"
	"context"
	_ "embed"
	"html/template"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/common/version"

	"github.com/shmetrics/shmetrics/cmd/privileged/internal/human"
	"github.com/shmetrics/shmetrics/exporter/push"
)

const (
	pageFamilies  = 50
	pageFastest   = 15
	pageWindow    = 500 * time.Millisecond
	pageCacheTime = 5 * time.Second
)

//go:embed page.html
var pageHTML string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
	"bytes":             human.Bytes,
	"withCommas":        human.WithCommas[int],
	"escapeUnprintable": escapeUnprintable,
	"ago":               func(then time.Time) string { return ago(then, time.Now()) },
	"largest":           func(all []*Family) []*Family { return all[:min(len(all), pageFamilies)] },
}).Parse(pageHTML))

type pageData struct {
	Version, MetricsPath string
	Time                 time.Time
	Segments             []Status
	Targets              []push.Status
}

// A Page is the status page. It reads segments only when asked, and keeps what
// it found for long enough that no number of requests costs more than a tenth
// of a processor for each segment.
type Page struct {
	MetricsPath string
	Watcher     *Watcher
	Targets     func() []push.Status

	mu      sync.Mutex
	html    []byte
	expires time.Time
}

func (p *Page) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	html, err := p.current()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = w.Write(html)
}

func (p *Page) current() ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	began := time.Now()
	if began.Before(p.expires) {
		return p.html, nil
	}
	// No request's context: a client that hangs up must not cause another survey.
	statuses := p.Watcher.Survey(context.Background(), pageWindow, pageFastest)
	var html bytes.Buffer
	err := pageTemplate.Execute(&html, pageData{version.Version, p.MetricsPath, began, statuses, p.Targets()})
	if err != nil {
		return nil, err
	}
	p.html = html.Bytes()
	// Resting nine times as long as the survey took keeps to a tenth of a processor.
	p.expires = time.Now().Add(max(pageCacheTime, 9*time.Since(began)))
	return p.html, nil
}
