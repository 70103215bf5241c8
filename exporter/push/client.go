package push

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/config"
	"golang.org/x/oauth2"
)

const (
	clientName = "shmetrics_push"
	// maxRetryAfter keeps one mistaken header from silencing a target for days.
	maxRetryAfter = 10 * time.Minute
	// maxResponse is how much of a response is read.
	maxResponse = 64 << 10
)

var protocolHeaders = http.Header{
	"Content-Encoding":                  {"snappy"},
	"Content-Type":                      {"application/x-protobuf"},
	"User-Agent":                        {"shmetrics/" + productVersion()},
	"X-Prometheus-Remote-Write-Version": {"0.1.0"},
}

// A client makes one target's requests. No error of its own holds a secret.
type client struct {
	name, url string
	http      *http.Client
	timeout   time.Duration
	secrets   secrets // those that no file holds
	files     *secretFiles
	// identifiesItself means that requests carry credentials or configured headers.
	identifiesItself bool
}

func newClients(targets []Target, timeout time.Duration) (clients []*client, _ error) {
	if len(targets) == 0 {
		return nil, errors.New("there is no target to push to")
	}
	named := map[string]int{}
	for i, t := range targets {
		c, err := newClient(t, timeout)
		if err != nil {
			return nil, fmt.Errorf("push target %d: %w", i+1, err)
		}
		// Two tenants of one receiver may differ only in what the name leaves out.
		named[c.name]++
		if named[c.name] > 1 {
			c.name += "#" + strconv.Itoa(named[c.name])
		}
		clients = append(clients, c)
	}
	return clients, nil
}

func newClient(t Target, timeout time.Duration) (*client, error) {
	u, err := parseURL(t.URL)
	if err != nil {
		return nil, err
	}
	cfg := *cmp.Or(t.HTTP, &config.DefaultHTTPClientConfig)
	c := &client{name: (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String(), url: u.String(), timeout: timeout}
	c.secrets = secretsOfURL(u)
	c.identifiesItself = u.User != nil
	if err := c.configure(cfg); err != nil {
		return nil, errors.New(c.secrets.scrub(err.Error()))
	}
	if cfg.FollowRedirects {
		c.http.CheckRedirect = c.checkRedirect
	}
	return c, nil
}

func (c *client) configure(cfg config.HTTPClientConfig) (err error) {
	if err := cfg.Validate(); err != nil {
		return err
	}
	if c.files, err = takeSecretFiles(&cfg); err != nil {
		return err
	}
	c.secrets = append(c.secrets, secretsOfConfig(&cfg)...)
	c.identifiesItself = c.identifiesItself || cfg.BasicAuth != nil || cfg.Authorization != nil || cfg.OAuth2 != nil || len(c.files.headers) > 0
	tokens := &tokenTransport{settings: cfg.OAuth2, files: c.files, checkRedirect: c.checkTokenRedirect, turn: make(chan struct{}, 1)}
	cfg.OAuth2 = nil
	c.http, err = config.NewClientFromConfig(cfg, clientName, config.WithSecretManager(c.files))
	if err == nil && tokens.settings != nil {
		tokens.next = c.http.Transport
		c.http.Transport = tokens
	}
	return err
}

// parseURL's errors quote nothing, since there is no telling which part of a bad URL is the password.
func parseURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	scheme, _, hasScheme := strings.Cut(strings.ToLower(text), "://")
	if !hasScheme || scheme != "http" && scheme != "https" {
		return nil, errors.New("the URL must start with http:// or https://")
	}
	u, err := url.Parse(text)
	switch {
	case err != nil && !strings.ContainsAny(text, "@#%"):
		return nil, errors.New("the URL has a malformed host or port, or a control character")
	case err != nil || strings.Contains(u.RawQuery+u.EscapedPath(), "@") || strings.Contains(text, "#"):
		return nil, errors.New("the URL is malformed; percent-encode any of / ? # @ % in a password or a value")
	case strings.Contains(u.Path, ",http"):
		return nil, errors.New("the URL holds more than one; give each as a target of its own")
	case u.Hostname() == "":
		return nil, errors.New("the URL has no host")
	}
	return u, nil
}

type failureKind uint8

const (
	transient  failureKind = iota // worth a retry
	refused                       // as a whole, as for a wrong password
	badSamples                    // the receiver read the request, and may have stored its other samples
	nativeOff                     // refused, because the receiver has native histograms turned off
)

// A failure is a request that was not accepted.
type failure struct {
	kind       failureKind
	retryAfter time.Duration
	reason     string
}

func (f *failure) Error() string { return f.reason }

// isDelivery reports whether a push that ended with err reached the receiver in
// full. Samples that it found invalid do not count against that: they would be
// just as invalid the next time.
func isDelivery(err error) bool {
	f, isFailure := errors.AsType[*failure](err)
	return err == nil || isFailure && f.kind == badSamples
}

// post returns nil if the receiver accepted the body.
func (c *client) post(ctx context.Context, body []byte) *failure {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return c.failureWithoutResponse(err)
	}
	req.Header = protocolHeaders.Clone()
	if err := c.files.addHeaders(req); err != nil {
		return c.failureWithoutResponse(err)
	}
	req, sentSecrets := watchAuthorization(req)
	resp, err := c.http.Do(req)
	if err != nil {
		return c.failureWithoutResponse(err, sentSecrets()...)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(io.LimitReader(resp.Body, maxResponse))
	if resp.StatusCode/100 == 2 {
		return nil
	}
	if err != nil {
		text = nil // it may end in half a secret, which would not be recognised
	}
	reason := append(c.knownSecrets(), secretsOfRequest(resp.Request)...).scrub(string(text))
	return &failure{
		kind:       kindOf(resp.StatusCode, text),
		retryAfter: retryAfter(resp.Header.Get("Retry-After"), time.Now()),
		reason:     strings.TrimSuffix(fmt.Sprintf("%d %s: %s", resp.StatusCode, http.StatusText(resp.StatusCode), reason), ": "),
	}
}

func (c *client) knownSecrets() secrets { return append(c.files.secrets(), c.secrets...) }

func (c *client) failureWithoutResponse(err error, sentSecrets ...string) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	known := append(c.knownSecrets(), sentSecrets...)
	if token, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // its text has the token server's whole answer
		return &failure{reason: fmt.Sprintf("the OAuth2 server answered %d %s", token.Response.StatusCode, known.scrub(token.ErrorCode))}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return &failure{reason: fmt.Sprintf("no answer within %v", c.timeout)}
	}
	// A url.Error quotes its URL, which may hold secrets.
	for quoting, ok := errors.AsType[*url.Error](err); ok; quoting, ok = errors.AsType[*url.Error](err) {
		err = quoting.Err
	}
	return &failure{reason: known.scrub(err.Error())}
}

func kindOf(status int, body []byte) failureKind {
	switch {
	case bytes.Contains(body, []byte("native histograms are disabled")): // Prometheus says so with a 500
		return nativeOff
	case status/100 == 5 || status == http.StatusTooManyRequests:
		return transient
	case status == http.StatusBadRequest || status == http.StatusConflict || status == http.StatusUnprocessableEntity:
		return badSamples
	}
	return refused
}

// retryAfter reads a Retry-After header, which holds seconds or a date.
func retryAfter(header string, now time.Time) time.Duration {
	if date, err := http.ParseTime(header); err == nil {
		return min(max(date.Sub(now), 0), maxRetryAfter)
	}
	seconds, _ := strconv.ParseUint(header, 10, 32) // zero if malformed, and the largest if too large
	return min(time.Duration(seconds)*time.Second, maxRetryAfter)
}
