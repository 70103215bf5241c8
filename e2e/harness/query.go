package harness

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// API returns a client for all else, such as ranges, exemplars and metadata.
func (p *Prometheus) API() v1.API {
	p.t.Helper()
	client, err := api.NewClient(api.Config{Address: p.URL})
	if err != nil {
		p.t.Fatal(err)
	}
	return v1.NewAPI(client)
}

// Query runs an instant query, whose result must be a vector.
func (p *Prometheus) Query(query string) model.Vector {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), proctest.Timeout)
	defer cancel()
	result, _, _, err := p.API().Query(ctx, query, time.Time{})
	if err != nil {
		p.t.Fatalf("query %s: %v", query, err)
	}
	vector, ok := result.(model.Vector)
	if !ok {
		p.t.Fatalf("query %s gave a %v, not a vector", query, result.Type())
	}
	return vector
}

// WaitValue waits until the query gives one sample, of exactly this value.
func (p *Prometheus) WaitValue(query string, want float64) {
	p.t.Helper()
	proctest.Eventually(p.t, func() error {
		if got := p.Query(query); len(got) != 1 || !got[0].Value.Equal(model.SampleValue(want)) {
			return fmt.Errorf("%s gives [%v], want %v%s", query, got, want, p.scrapeErrors())
		}
		return nil
	})
}

// scrapeErrors returns the usual reason for a missing sample, which Prometheus
// does not log.
func (p *Prometheus) scrapeErrors() (text string) {
	ctx, cancel := context.WithTimeout(context.Background(), proctest.Timeout)
	defer cancel()
	targets, err := p.API().Targets(ctx)
	if err != nil {
		return "; " + err.Error()
	}
	for _, target := range targets.Active {
		if target.LastError != "" {
			text += fmt.Sprintf("; scraping %s: %s", target.ScrapeURL, target.LastError)
		}
	}
	return text
}
