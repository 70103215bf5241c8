package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/config"
	"github.com/prometheus/common/model"

	"github.com/shmetrics/shmetrics/exporter"
	"github.com/shmetrics/shmetrics/exporter/internal/view"
)

// A Target is one receiver.
type Target struct {
	// URL is the whole endpoint, such as http://localhost:9090/api/v1/write.
	// Its user, password and query are treated as secrets.
	URL string
	// HTTP sets TLS, credentials, headers and a proxy. Nil means config.DefaultHTTPClientConfig.
	HTTP *config.HTTPClientConfig
}

// Options configure a Pusher. The zero value is valid.
type Options struct {
	// Interval is the time between pushes. Zero means 15 seconds.
	Interval time.Duration
	// Timeout cancels a request, which is then retried. It also bounds Close. Zero means 30 seconds.
	Timeout time.Duration
	// Shards is how many requests a target may have under way. Zero means 4, and the most is 64.
	Shards int
	// Labels are added to each series that has no value for them. They include
	// job="shmetrics" and instance, the host's name, unless set; an empty value removes one.
	Labels map[string]string
	// FailOnCollision makes Start fail if Labels sets no instance, and another exporter on this
	// host pushes to one of the targets with the same labels. Without it, the pushes to that target
	// fail until the other has closed, which suits a process that replaces another.
	FailOnCollision bool
	// Logger is told of slow and failed pushes. Nil means slog.Default.
	Logger *slog.Logger
}

const maxShards = 64

func (o Options) withDefaults() (Options, error) {
	o.Interval = cmp.Or(o.Interval, 15*time.Second)
	o.Timeout = cmp.Or(o.Timeout, 30*time.Second)
	if min(o.Interval, o.Timeout) < time.Millisecond { // timestamps are no finer, and would run ahead of the clock
		return o, fmt.Errorf("the push interval and timeout must be at least 1ms, not %v", min(o.Interval, o.Timeout))
	}
	if o.Shards < 0 || o.Shards > maxShards {
		return o, fmt.Errorf("the number of push shards must be from 1 to %d, not %d", maxShards, o.Shards)
	}
	o.Shards = cmp.Or(o.Shards, 4)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	var err error
	o.Labels, err = externalLabels(o.Labels)
	return o, err
}

func externalLabels(given map[string]string) (map[string]string, error) {
	host, err := os.Hostname()
	if _, set := given[model.InstanceLabel]; err != nil && !set {
		return nil, fmt.Errorf("find the host's name for the instance label: %w", err)
	}
	labels := map[string]string{model.JobLabel: "shmetrics", model.InstanceLabel: host}
	maps.Copy(labels, given)
	for name, value := range labels {
		switch {
		case !model.LegacyValidation.IsValidLabelName(name) || strings.HasPrefix(name, model.ReservedLabelPrefix):
			return nil, fmt.Errorf("the push label name %q is invalid or reserved", name)
		case !utf8.ValidString(value):
			return nil, fmt.Errorf("the value of the push label %s is not UTF-8", name)
		case value == "":
			delete(labels, name)
		}
	}
	return labels, nil
}

// A Pusher sends to its targets until it is closed. It is safe for concurrent
// use. A nil Pusher has no targets.
type Pusher struct {
	opts    Options
	targets []*target
	cancel  context.CancelFunc
	running sync.WaitGroup

	closing  sync.Once
	closeErr error
}

// Start begins to push, at once and then at each interval, and adds the
// shmetrics_push_ metrics to the page. It does not wait for any target to
// answer. It fails for an Exporter that has had a Pusher, even a closed one.
func Start(exp *exporter.Exporter, targets []Target, opts Options) (*Pusher, error) {
	p, err := newPusher(exp, targets, opts)
	if err == nil {
		p.start()
	}
	return p, err
}

func newPusher(exp *exporter.Exporter, targets []Target, opts Options) (*Pusher, error) {
	_, instanceChosen := opts.Labels[model.InstanceLabel]
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	clients, err := newClients(targets, opts.Timeout)
	if err != nil {
		return nil, err
	}
	p := &Pusher{opts: opts}
	own := prometheus.NewRegistry()
	plans := newPlanner(view.Of(exp), opts)
	for _, c := range clients {
		t := newTarget(c, plans, own, opts)
		if !instanceChosen {
			t.claim = newClaim(c.name, opts.Labels)
		}
		p.targets = append(p.targets, t)
		if err := t.claim.try(); err != nil && opts.FailOnCollision {
			p.releaseClaims()
			return nil, err
		}
	}
	if err := exp.AddGatherer("push", own); err != nil {
		p.releaseClaims()
		return nil, fmt.Errorf("the exporter has a pusher already: %w", err)
	}
	return p, nil
}

func (p *Pusher) releaseClaims() {
	for _, t := range p.targets {
		t.claim.release()
	}
}

func (p *Pusher) start() {
	var ctx context.Context
	ctx, p.cancel = context.WithCancel(context.Background())
	p.trigger()
	for _, t := range p.targets {
		for lane := range t.queue.Lanes() {
			p.running.Go(func() { t.consume(ctx, lane) })
		}
	}
	p.running.Go(func() {
		ticks := time.Tick(p.opts.Interval)
		for {
			select {
			case <-ticks:
				p.trigger()
			case <-ctx.Done():
				return
			}
		}
	})
}

func (p *Pusher) trigger() {
	now := time.Now()
	for _, t := range p.targets {
		for shard := range t.shards {
			_ = t.queue.Enqueue(shard, now) // it has room for every shard, and refuses only once stopped
		}
	}
}

// A Status says how a target is doing.
type Status struct {
	// Name is the URL without user, password and query. It is the target label's value.
	Name string
	// LastSuccess is when the shard that is furthest behind was delivered. It is zero until all have been.
	// A push in which the receiver found invalid samples counts, and also sets LastError.
	LastSuccess time.Time
	// LastError is why a shard's latest push failed, without secrets. It is empty
	// while the latest push of every shard has succeeded.
	LastError string
	// QueueDepth counts the shards that are waiting for their turn or a retry.
	QueueDepth int
}

// Targets reports on the targets, in the order given to Start.
func (p *Pusher) Targets() []Status {
	if p == nil {
		return nil
	}
	var statuses []Status
	for _, t := range p.targets {
		statuses = append(statuses, t.status())
	}
	return statuses
}

// Close makes a last push, and retries it until ctx ends or the Timeout has
// passed; it makes none if ctx has ended already. A target that was failing
// before is given up on sooner if it still accepts nothing. The error names the
// targets that missed the last push. Call Close before the Exporter's.
func (p *Pusher) Close(ctx context.Context) error {
	if p == nil {
		return nil
	}
	p.closing.Do(func() { p.closeErr = p.close(ctx) })
	return p.closeErr
}

func (p *Pusher) close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.opts.Timeout)
	defer cancel()
	p.releaseClaims()       // first, so that a restart need not wait for the last push
	defer p.releaseClaims() // the last push may have won one
	if ctx.Err() == nil {
		p.trigger()
	}
	errs := make([]error, len(p.targets))
	var stopping sync.WaitGroup
	for i, t := range p.targets {
		stopping.Go(func() { errs[i] = t.stop(ctx) })
	}
	stopping.Wait()
	p.cancel()
	p.running.Wait()
	for _, t := range p.targets {
		t.client.http.CloseIdleConnections()
		for _, s := range t.shards {
			s.clock.waitUntilPassed()
		}
	}
	return errors.Join(errs...)
}
