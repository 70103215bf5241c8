package push

import (
	"context"
	"encoding/pem"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/common/config"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/proctest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

func serve(t *testing.T, handler http.HandlerFunc) (host string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// post sends one request, given a client's configuration in YAML.
func post(t *testing.T, url, yaml string) *failure {
	cfg, err := config.LoadHTTPConfig("follow_redirects: true\n" + yaml)
	testseg.NoError(t, err)
	c, err := newClient(Target{url, cfg}, proctest.Timeout)
	testseg.NoError(t, err)
	return c.post(context.Background(), []byte("body"))
}

func TestSecretsStayOutOfErrors(t *testing.T) {
	echo := serve(t, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintln(w, "error 401:", r.URL, r.URL.Query(), user, password, html.EscapeString(password), r.Header["Authorization"], r.Header["X-Key"])
	})
	file := filepath.Join(t.TempDir(), "secret")
	testseg.NoError(t, os.WriteFile(file, []byte("SECRET-file\n"), 0o600))
	for _, c := range []struct{ url, yaml, want string }{
		{"http://SECRET-user:%3CSECRET%2F%3E@" + echo + "/w?key=SECRET%20q&SECRET-bare&n=1", "", "error 401: /w?key=<secret>&<secret>&n=<secret>"},
		{"http://" + echo, "basic_auth: {username: me, password_file: " + file + "}", "error 401"},
		{"http://" + echo, "authorization: {credentials_file: " + file + "}", "error 401"},
		{"http://" + echo, "http_headers: {X-Key: {files: [" + file + "]}}", "error 401"},
		{"http://" + echo, "oauth2: {client_id: me, client_secret_file: " + file + ", token_url: 'http://" + echo + "?SECRET'}", "the OAuth2 server answered 401"},
		{"http://" + echo, "oauth2: {client_id: me, client_secret: x, token_url: 'http://" + proctest.FreeAddr(t) + "?SECRET'}", "dial tcp"},
		{"http://SECRET:SECRET@" + proctest.FreeAddr(t) + "?key=SECRET", "", "dial tcp"},
	} {
		f := post(t, c.url, c.yaml)
		if f == nil {
			t.Fatalf("%s with %q was accepted", c.url, c.yaml)
		}
		expect.Contains(t, f.reason, c.want)
		wantNoSecret(t, f.reason)
	}
}

func TestLongReasonIsNotCutInASecret(t *testing.T) {
	padding := strings.Repeat("x", maxReason-3)
	if got := (secrets{"SECRET"}).scrub(padding + "SECRET and more"); got != padding+hidden+"..." {
		t.Error(got)
	}
}

func TestBadURLsAreNotQuoted(t *testing.T) {
	for _, url := range []string{
		"", "SECRET:SECRET@host/write", "host:9090/write?SECRET", "ftp://me:SECRET@host", "http:///SECRET", "http://me:SECRET%@host",
		"http://me:SECRET/x@host", "http://me:12/SECRET@host", "http://me:12?SECRET@host", "http://me:12#SECRET@host",
	} {
		_, err := newClients([]Target{{URL: url}}, time.Second)
		expect.Contains(t, fmt.Sprint(err), "push target 1: the URL")
		expect.NotContains(t, err.Error(), "SECRET")
	}
}

func TestBadURLsNameTheirCause(t *testing.T) {
	const scheme = "must start with http:// or https://"
	for url, cause := range map[string]string{
		"127.0.0.1:9090/write": scheme, "[::1]:9090/write": scheme, "localhost:9090/write": scheme, "host/write": scheme,
		"me:pw@127.0.0.1/write": scheme, "me@host/write": scheme, "//host/write": scheme, "http:/host": scheme,
		"http://a/write,http://b/write": "more than one", "http:///write": "has no host", "http://host:port/write": "host or port", "http://ho st/write": "host or port",
		"http://me:p/w@host": "percent-encode", "http://host/write?key=a#b": "percent-encode", "http://host/100%": "percent-encode",
	} {
		_, err := newClient(Target{URL: url}, time.Second)
		expect.Contains(t, fmt.Sprint(err), cause)
	}
}

func TestURLAsPeopleTypeIt(t *testing.T) {
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/write" {
			http.NotFound(w, r)
		}
	})
	expect.Equal(t, post(t, " HTTP://"+host+"/write \n", ""), nil)
}

func TestNames(t *testing.T) {
	clients, err := newClients([]Target{{URL: "https://me:pw@host/write?tenant=a"}, {URL: "https://host/write?tenant=b"}}, time.Second)
	testseg.NoError(t, err)
	expect.Equal(t, clients[0].name, "https://host/write")
	expect.Equal(t, clients[1].name, "https://host/write#2")
}

func TestTLSCredentialsAndHeaders(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		for name, want := range map[string]string{
			"Authorization": "Bearer token", "X-Scope-OrgID": "edge", "Content-Encoding": "snappy",
			"Content-Type": "application/x-protobuf", "X-Prometheus-Remote-Write-Version": "0.1.0",
		} {
			if got := r.Header.Get(name); got != want {
				t.Errorf("%s: %q, want %q", name, got, want)
			}
		}
		if !regexp.MustCompile(`^shmetrics/\d+\.\d+\.\d+\S*$`).MatchString(r.UserAgent()) {
			t.Errorf("the User-Agent %q has no version", r.UserAgent())
		}
	}))
	defer server.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if f := post(t, server.URL, fmt.Sprintf("tls_config: {ca: %q}\nauthorization: {credentials: token}\nhttp_headers: {X-Scope-OrgID: {values: [edge]}}", ca)); f != nil {
		t.Error(f)
	}
}

func TestOnlyRedirectsThatKeepTheBodyAreFollowed(t *testing.T) {
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); r.URL.Path {
		case "/302":
			http.Redirect(w, r, "/write", http.StatusFound)
		case "/307":
			http.Redirect(w, r, "/write", http.StatusTemporaryRedirect)
		default:
			if string(body) != "body" {
				t.Errorf("got the body %q", body)
			}
			if r.Referer() != "" {
				t.Errorf("got the Referer %q", r.Referer())
			}
		}
	})
	if f := post(t, "http://"+host+"/307?key=x", ""); f != nil {
		t.Error(f)
	}
	f := post(t, "http://"+host+"/302", "")
	if f == nil {
		t.Fatal("a 302 passed for a delivery")
	}
	expect.Equal(t, f.kind, refused)
}

func TestHungTokenServerIsGivenUpOn(t *testing.T) {
	var hung atomic.Bool
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if !hung.Swap(true) {
			<-r.Context().Done()
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token": "token"}`)
	})
	cfg := &config.HTTPClientConfig{OAuth2: &config.OAuth2{ClientID: "me", ClientSecret: "x", TokenURL: "http://" + host}}
	c, err := newClient(Target{"http://" + host, cfg}, 200*time.Millisecond)
	testseg.NoError(t, err)
	proctest.Eventually(t, func() error {
		if f := c.post(context.Background(), nil); f != nil {
			return f
		}
		return nil
	})
}
