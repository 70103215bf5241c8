package push

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/golang-jwt/jwt/v5"
	"github.com/prometheus/common/config"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const jwtGrant = "urn:ietf:params:oauth:grant-type:jwt-bearer"

// A tokenTransport adds an OAuth2 token to each request. The one of Prometheus's library
// would wait for a token server for good, and follow its redirects anywhere with the secret.
type tokenTransport struct {
	settings      *config.OAuth2
	files         *secretFiles
	checkRedirect func(next *http.Request, via []*http.Request) error
	next          http.RoundTripper

	turn   chan struct{} // a lock on the rest, for which a request can stop waiting
	secret string
	grant  grant // made from secret
	token  *oauth2.Token
}

// A grant is a way to ask for a token.
type grant interface {
	TokenSource(ctx context.Context) oauth2.TokenSource
}

func (t *tokenTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	token, err := t.validToken(req)
	if err != nil {
		_ = req.Body.Close() // it is in memory
		return nil, err
	}
	return (&oauth2.Transport{Source: oauth2.StaticTokenSource(token), Base: t.next}).RoundTrip(req)
}

// validToken fetches a token if the last one has expired, or if the secret has changed.
func (t *tokenTransport) validToken(req *http.Request) (*oauth2.Token, error) {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
	secret, err := t.readSecret(req.Context())
	if err != nil {
		return nil, fmt.Errorf("unable to read the OAuth2 client's secret: %w", err)
	}
	if t.grant == nil || secret != t.secret {
		t.secret = secret
		t.grant = newGrant(t.settings, secret)
		t.token = nil
	}
	if !t.token.Valid() {
		t.token, err = t.fetchToken(req.Context(), req.UserAgent())
	}
	return t.token, err
}

func (t *tokenTransport) readSecret(ctx context.Context) (string, error) {
	inline, path := t.settings.ClientSecret, t.settings.ClientSecretRef
	if t.settings.GrantType == jwtGrant {
		inline, path = t.settings.ClientCertificateKey, t.settings.ClientCertificateKeyRef
	}
	if path == "" {
		return string(inline), nil
	}
	return t.files.Fetch(ctx, path)
}

func newGrant(o *config.OAuth2, secret string) grant {
	params := url.Values{}
	for name, value := range o.EndpointParams {
		params.Set(name, value)
	}
	if o.GrantType != jwtGrant {
		return &clientcredentials.Config{ClientID: o.ClientID, ClientSecret: secret, Scopes: o.Scopes, TokenURL: o.TokenURL, EndpointParams: params}
	}
	// Validate has allowed only RSA's methods.
	method := jwt.GetSigningMethod(cmp.Or(o.SignatureAlgorithm, "RS256")).(*jwt.SigningMethodRSA)
	return &config.JwtGrantTypeConfig{
		PrivateKey: []byte(secret), PrivateKeyID: o.ClientCertificateKeyID, SigningAlgorithm: method,
		Iss: cmp.Or(o.Iss, o.ClientID), Subject: o.ClientID, Audience: o.Audience, PrivateClaims: o.Claims,
		Scopes: o.Scopes, TokenURL: o.TokenURL, EndpointParams: params,
	}
}

func (t *tokenTransport) fetchToken(ctx context.Context, userAgent string) (*oauth2.Token, error) {
	cfg := config.HTTPClientConfig{TLSConfig: t.settings.TLSConfig, ProxyConfig: t.settings.ProxyConfig}
	transport, err := config.NewRoundTripperFromConfig(cfg, clientName,
		config.WithSecretManager(t.files), config.WithUserAgent(userAgent), config.WithKeepAlivesDisabled())
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: boundTransport{ctx, transport}, CheckRedirect: t.checkRedirect}
	return t.grant.TokenSource(context.WithValue(ctx, oauth2.HTTPClient, client)).Token()
}

// A boundTransport gives every request one context, since a JWT grant's have none.
type boundTransport struct {
	ctx  context.Context
	next http.RoundTripper
}

func (b boundTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return b.next.RoundTrip(req.WithContext(b.ctx))
}
