package webconfig

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

const (
	onlyHeaders  = "http_server_config: {headers: {X-Frame-Options: deny}}\n"
	onlyTLS      = "tls_server_config:\n  cert_file: c\n  key_file: k\n"
	certificates = onlyTLS + "  client_auth_type: RequireAndVerifyClientCert\n"
)

func users(t *testing.T, password string) string {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	expect.NoError(t, err)
	return "basic_auth_users:\n  me: " + string(hash) + "\n"
}

func write(t *testing.T, path, text string) string {
	expect.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func newFile(t *testing.T, text string) string {
	return write(t, filepath.Join(t.TempDir(), "web.yml"), text)
}

func newGuard(t *testing.T, text string) *Guard {
	return NewGuard(newFile(t, text), slog.New(slog.DiscardHandler))
}

func status(g *Guard, password string, connection *tls.ConnectionState) int {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.SetBasicAuth("me", password)
	r.TLS = connection
	w := httptest.NewRecorder()
	if g.Admit(w, r) {
		return http.StatusOK
	}
	return w.Code
}

func TestAFileThatProtectsLessThanItSaysIsRefused(t *testing.T) {
	for text, cause := range map[string]string{
		"":                                   "no settings",
		"# basic_auth_users:\n":              "no settings",
		"{}":                                 "no settings",
		"basic_auth_users:\n":                "no user",
		onlyHeaders + "basic_auth_users: {}": "no user",
		"basic_auth_users:\n#  me: x\n":      "no user",
		"tls_server_config:\n":               "no certificate",
		"basic_auth_users:\n  me:\n":         "not a bcrypt hash",
		"basic_auth_users:\n  me: SECRET\n":  "not a bcrypt hash",
		"basic_auth_users:\n  me:SECRET\n":   "line 2: cannot unmarshal",
		"basic_auth_users:\nme:SECRET: x\n":  "line 2: field",
		"basic_auth_users:\nme: SECRET\n":    "field me not found",
	} {
		message := fmt.Sprint(Validate(newFile(t, text)))

		expect.Contains(t, message, cause)
		expect.Equal(t, strings.Count(message, "SEC"), 0)
	}
}

func TestSoundFilesPass(t *testing.T) {
	for _, text := range []string{onlyHeaders, "rate_limit: {interval: 1s, burst: 9}", users(t, "a"), "\uFEFF" + users(t, "a")} {
		expect.NoError(t, Validate(newFile(t, text)))
	}
}

func TestUsersCanChangeButNotVanish(t *testing.T) {
	g := newGuard(t, users(t, "old"))
	for _, text := range []string{"", "basic_auth_users:\n", onlyHeaders} {
		write(t, g.path, text)
		expect.Equal(t, status(g, "", nil), http.StatusInternalServerError)
	}

	write(t, g.path, users(t, "old"))
	expect.Equal(t, status(g, "old", nil), http.StatusOK)

	// The toolkit lets these through if it has read the file a moment earlier.
	write(t, g.path, users(t, "new"))
	expect.Equal(t, status(g, "", nil), http.StatusUnauthorized)
	expect.Equal(t, status(g, "old", nil), http.StatusUnauthorized)
	expect.Equal(t, status(g, "new", nil), http.StatusOK)
}

func TestClientCertificatesStayRequired(t *testing.T) {
	g := newGuard(t, certificates)
	anonymous := &tls.ConnectionState{}
	expect.Equal(t, status(g, "", &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{}}}), http.StatusOK)
	expect.Equal(t, status(g, "", anonymous), http.StatusForbidden)
	expect.Equal(t, status(g, "", nil), http.StatusInternalServerError)

	write(t, g.path, onlyTLS)

	expect.Equal(t, status(g, "", anonymous), http.StatusInternalServerError)
}
