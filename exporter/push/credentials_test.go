package push

import (
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/common/config"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
)

// secretSettings are the ways to name a file with a secret. HOST stands for the receiver.
var secretSettings = []string{
	"authorization: {credentials_file: FILE}",
	"bearer_token_file: FILE",
	"basic_auth: {username: me, password_file: FILE}",
	"basic_auth: {username_file: FILE}",
	"http_headers: {X-Key: {files: [FILE]}}",
	"oauth2: {client_id: me, client_secret_file: FILE, token_url: 'http://HOST/token'}",
}

func postWithFile(t *testing.T, host, setting, content string) *failure {
	file := filepath.Join(t.TempDir(), "secret")
	expect.NoError(t, os.WriteFile(file, []byte(content), 0o600))
	return post(t, "http://"+host, strings.NewReplacer("FILE", file, "HOST", host).Replace(setting))
}

// secretOf returns what a request has from any of the secretSettings.
func secretOf(r *http.Request) string {
	user, password, _ := r.BasicAuth()
	return cmp.Or(password, user, r.Header.Get("X-Key"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
}

// serveOnly accepts one secret, and gives that as the token too.
func serveOnly(t *testing.T, secret string) (host string) {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if secretOf(r) != secret {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": %q}`, secret)
	})
}

func TestSecretFilesAsPeopleSaveThem(t *testing.T) {
	host := serveOnly(t, "key")
	for _, setting := range secretSettings {
		for _, content := range []string{"key", " key\r\n\r\n", "\uFEFFkey\r\n", "\xff\xfek\x00e\x00y\x00\r\x00\n\x00", "\xfe\xff\x00k\x00e\x00y"} {
			if f := postWithFile(t, host, setting, content); f != nil {
				t.Errorf("%s with %q: %v", setting, content, f)
			}
		}
	}
}

func TestAFileWithNoSecretIsNotSent(t *testing.T) {
	host := serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%q was sent", secretOf(r)) })
	for _, setting := range secretSettings {
		for content, cause := range map[string]string{
			"": "is empty", "\n": "is empty", "\uFEFF": "is empty", "# for edge\nkey\n": "one line", "k\x00e\x00y\x00": "UTF-8",
		} {
			expect.Contains(t, fmt.Sprint(postWithFile(t, host, setting, content)), cause)
		}
	}
}

func TestASecretInAYAMLBlockHasNoLineEnd(t *testing.T) {
	host := serveOnly(t, "key")
	for _, setting := range []string{"authorization:\n  credentials: |\n    key\n", "basic_auth:\n  password: |\n    key\n", "http_headers:\n X-Key:\n  secrets:\n  - |\n    key\n"} {
		expect.Equal(t, post(t, "http://"+host, setting), nil)
	}
}

func TestASettingWithNoSecretIsRefused(t *testing.T) {
	for setting, cause := range map[string]string{
		"authorization: {credentials: ''}":       "authorization has no credentials",
		"basic_auth: {}":                         "basic_auth has no username",
		"http_headers: {X-Key: {secrets: ['']}}": "X-Key has no value",
		"http_headers: {X-Key: {values: []}}":    "X-Key has no value",
		"authorization: {credentials_ref: key}":  "not supported",
	} {
		cfg, err := config.LoadHTTPConfig(setting)
		expect.NoError(t, err)

		_, err = newClient(Target{"http://127.0.0.1", cfg}, time.Second)

		expect.Contains(t, fmt.Sprint(err), cause)
	}
}

func TestABrokenAnswerDoesNotEchoASecret(t *testing.T) {
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/token" {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"access_token": "SECRET-token"}`)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprintf(conn, "%s,%s\r\n", secretOf(r), strings.TrimPrefix(r.Header.Get("Authorization"), "Basic "))
		conn.Close()
	})
	for _, setting := range secretSettings {
		reason := fmt.Sprint(postWithFile(t, host, setting, "SECRET\\\u00ad"))

		expect.Contains(t, reason, "malformed HTTP")
		wantNoSecret(t, reason)
	}
}

func TestAnAnswerDoesNotEchoASecretOfAFileOrPartOfAHeader(t *testing.T) {
	host := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, `{"error": "bad SECRET"}`)
	})
	wantNoSecret(t, fmt.Sprint(postWithFile(t, host, secretSettings[5], "SECRET")))
	wantNoSecret(t, fmt.Sprint(postWithFile(t, host, secretSettings[4], "Token SECRET")))
}

// wantNoSecret also looks for the start of the base64 of SECRET and of me:SECRET.
func wantNoSecret(t *testing.T, reason string) {
	t.Helper()
	for _, secret := range []string{"SECRET", "U0VD", "bWU6"} {
		if strings.Contains(reason, secret) {
			t.Errorf("%s shows in: %s", secret, reason)
		}
	}
}

func TestCredentialsAndHeadersDoNotFollowARedirectElsewhere(t *testing.T) {
	var arrived atomic.Int32
	other := serve(t, func(http.ResponseWriter, *http.Request) { arrived.Add(1) })
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/token" {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"access_token": "token"}`)
			return
		}
		http.Redirect(w, r, "http://"+other+"/write?SECRET", http.StatusTemporaryRedirect)
	})
	for _, setting := range append([]string{"http_headers: {X-Scope-OrgID: {values: [edge]}}"}, secretSettings...) {
		f := postWithFile(t, host, setting, "key")

		expect.Equal(t, arrived.Load(), 0)
		expect.Equal(t, f.kind, refused)
		expect.Contains(t, f.reason, "redirects to http://"+other+",")
		wantNoSecret(t, f.reason)
	}
	expect.Equal(t, post(t, "http://"+host, ""), nil)
}

func TestTheSameReceiver(t *testing.T) {
	for pair, want := range map[string]bool{
		"http://a/x http://A:80/y": true, "http://a https://a": true, "http://a:90 https://a:90": true,
		"https://a http://a": false, "https://a:90 http://a:90": false, "http://a:90 http://a:91": false, "https://a https://b.a": false,
	} {
		urls := strings.Fields(pair)
		from, _ := url.Parse(urls[0])
		to, _ := url.Parse(urls[1])
		if got := isSameReceiver(from, to); got != want {
			t.Errorf("%s gave %v", pair, got)
		}
	}
}

func TestACertificateSavedWithABOM(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "ca.pem")
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	expect.NoError(t, os.WriteFile(file, append([]byte("\uFEFF"), ca...), 0o600))

	expect.Equal(t, post(t, server.URL, "tls_config: {ca_file: "+file+"}"), nil)
}

// tokenGrants has an oauth2 setting for each kind of grant, with URL for the token's.
func tokenGrants(t *testing.T) []string {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	expect.NoError(t, err)
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	return []string{
		"oauth2: {client_id: me, client_secret: SECRET, token_url: 'URL'}",
		fmt.Sprintf("oauth2: {client_id: me, grant_type: 'urn:ietf:params:oauth:grant-type:jwt-bearer', client_certificate_key: %q, token_url: 'URL'}", keyPEM),
	}
}

func TestATokenRequestFollowsOnlyRedirectsToTheSameServer(t *testing.T) {
	var arrived atomic.Int32
	other := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		arrived.Add(1)
		w.WriteHeader(http.StatusUnauthorized)
	})
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/elsewhere":
			http.Redirect(w, r, "http://"+other+"/token?SECRET", http.StatusTemporaryRedirect)
		case "/login":
			http.Redirect(w, r, "http://"+other+"/token", http.StatusFound)
		case "/moved":
			http.Redirect(w, r, "/token", http.StatusTemporaryRedirect)
		default:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"access_token": "token", "token_type": "Bearer"}`)
		}
	})
	for _, grant := range tokenGrants(t) {
		postVia := func(path string) *failure {
			return post(t, "http://"+host, strings.Replace(grant, "'URL'", "'http://"+host+path+"'", 1))
		}

		elsewhere := postVia("/elsewhere")
		login := postVia("/login")
		moved := postVia("/moved")

		expect.Equal(t, arrived.Load(), 0)
		expect.Contains(t, elsewhere.reason, "the OAuth2 server redirects to http://"+other+",")
		wantNoSecret(t, elsewhere.reason)
		expect.Contains(t, login.reason, "the OAuth2 server answered 302")
		expect.Equal(t, moved, nil)
	}
}

func TestATokenIsKeptUntilItsSecretChanges(t *testing.T) {
	var fetched atomic.Int32
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/token" {
			fetched.Add(1)
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"access_token": "token", "expires_in": 3600}`)
		}
	})
	file := filepath.Join(t.TempDir(), "secret")
	expect.NoError(t, os.WriteFile(file, nil, 0o600))
	cfg := &config.HTTPClientConfig{OAuth2: &config.OAuth2{ClientID: "me", ClientSecretFile: file, TokenURL: "http://" + host + "/token"}}
	c, err := newClient(Target{"http://" + host, cfg}, proctest.Timeout)
	expect.NoError(t, err)

	for _, secret := range []string{"first", "first", "second", "second"} {
		expect.NoError(t, os.WriteFile(file, []byte(secret), 0o600))
		expect.Equal(t, c.post(t.Context(), nil), nil)
	}

	expect.Equal(t, fetched.Load(), 2)
}
