package push

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

const maxRedirects = 10

func (c *client) checkRedirect(next *http.Request, via []*http.Request) error {
	return c.follow(next, via, refused, "the receiver redirects to %s, which gets no credentials or headers; if you trust it, push to its URL")
}

func (c *client) checkTokenRedirect(next *http.Request, via []*http.Request) error {
	return c.follow(next, via, transient, "the OAuth2 server redirects to %s, which gets no secret; if you trust it, make it the token_url")
}

// follow allows 307 and 308. Other redirects drop the body, and a login page's 200 would
// then pass for a delivery. kind and reason describe a redirect to another host, which is %s.
func (c *client) follow(next *http.Request, via []*http.Request, kind failureKind, reason string) error {
	if next.Method != http.MethodPost || len(via) >= maxRedirects {
		return http.ErrUseLastResponse
	}
	// Without its credentials or its tenant's header, the request could be stored for someone else.
	if c.identifiesItself && !isSameReceiver(via[len(via)-1].URL, next.URL) {
		origin := c.knownSecrets().scrub(next.URL.Scheme + "://" + next.URL.Host)
		return &failure{kind: kind, reason: fmt.Sprintf(reason, origin)}
	}
	next.Header.Del("Referer") // it has the query
	return nil
}

// isSameReceiver reports whether a redirect keeps the host and the port, and does not give up TLS.
func isSameReceiver(from, to *url.URL) bool {
	if !strings.EqualFold(from.Hostname(), to.Hostname()) || from.Scheme == "https" && to.Scheme != "https" {
		return false
	}
	return portOf(from) == portOf(to) || from.Port() == "" && to.Port() == ""
}

func portOf(u *url.URL) string {
	return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}
