package webconfig

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/exporter-toolkit/web"
	"golang.org/x/crypto/bcrypt"
	"golang.org/x/time/rate"
)

// A Guard stands behind the toolkit, and checks each request that it has let
// through. The file may have changed since the toolkit read it, so the Guard
// goes by its own reading alone.
type Guard struct {
	path     string
	log      *slog.Logger
	logLimit rate.Sometimes

	mu sync.Mutex // also keeps bcrypt to one processor
	// What the file has once required stays required: a half-written file may parse, and lack it.
	hadUsers, hadCertificates bool
	accepted                  map[[sha256.Size]byte]bool // of a hash and its password
}

// NewGuard remembers what the file requires now.
func NewGuard(path string, log *slog.Logger) *Guard {
	g := &Guard{path: path, log: log, logLimit: rate.Sometimes{Interval: time.Minute}, accepted: map[[sha256.Size]byte]bool{}}
	_, _ = g.config() // each request meets an error again, and logs it
	return g
}

// Admit reports whether a request may be served. If not, it has answered it.
func (g *Guard) Admit(w http.ResponseWriter, r *http.Request) bool {
	config, err := g.config()
	if err == nil && config.TLSConfig.IsEnabled() && r.TLS == nil {
		err = errors.New("the file has turned TLS on; restart the exporter")
	}
	switch {
	case err != nil:
		g.logLimit.Do(func() { g.log.Error("Refusing every request", "web_config_file", g.path, "err", err) })
		http.Error(w, "The web configuration file is unusable; the exporter's log says why.", http.StatusInternalServerError)
	case requiresCertificates(config) && len(r.TLS.PeerCertificates) == 0:
		w.Header().Set("Connection", "close") // the next handshake asks for one
		http.Error(w, "A client certificate is required.", http.StatusForbidden)
	case len(config.Users) > 0 && !g.hasPassword(r, config):
		w.Header().Set("WWW-Authenticate", "Basic")
		http.Error(w, http.StatusText(http.StatusUnauthorized), http.StatusUnauthorized)
	default:
		return true
	}
	return false
}

func requiresCertificates(config *web.Config) bool {
	return strings.HasPrefix(config.TLSConfig.ClientAuth, "Require")
}

func (g *Guard) config() (*web.Config, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	config, err := read(g.path)
	switch {
	case err != nil:
		return nil, err
	case g.hadUsers && len(config.Users) == 0:
		return nil, errors.New("the file has lost basic_auth_users; to let everybody in, restart the exporter")
	case g.hadCertificates && !requiresCertificates(config):
		return nil, errors.New("the file no longer requires client certificates; to do without them, restart the exporter")
	}
	g.hadUsers = len(config.Users) > 0
	g.hadCertificates = requiresCertificates(config)
	return config, nil
}

func (g *Guard) hasPassword(r *http.Request, config *web.Config) bool {
	user, password, _ := r.BasicAuth()
	hash := []byte(config.Users[user])
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q", hash, password))
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.accepted[key] && bcrypt.CompareHashAndPassword(hash, []byte(password)) == nil {
		g.accepted[key] = true
	}
	return g.accepted[key]
}
