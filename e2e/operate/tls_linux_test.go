package operate

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
	"github.com/shmetrics/shmetrics/metrics"
)

// secureConfig writes a web configuration with httptest's loopback certificate, and the user prom with the password secret.
func secureConfig(t *testing.T) (path string, roots *x509.CertPool) {
	certificateSource := httptest.NewTLSServer(nil)
	certificateSource.Close()
	key, err := x509.MarshalPKCS8PrivateKey(certificateSource.TLS.Certificates[0].PrivateKey)
	testseg.NoError(t, err)
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	testseg.NoError(t, err)
	dir := t.TempDir()
	roots = x509.NewCertPool()
	roots.AddCert(certificateSource.Certificate())
	writeFile(t, dir, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateSource.Certificate().Raw})))
	writeFile(t, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	return writeFile(t, dir, "web.yml", "tls_server_config: {cert_file: cert.pem, key_file: key.pem}\nbasic_auth_users: {prom: '"+string(hash)+"'}\n"), roots
}

func TestTLSAndBasicAuth(t *testing.T) {
	t.Parallel()
	path := testseg.Path(t)
	attach(t, path, metrics.Options{}, 7)
	config, roots := secureConfig(t)
	for _, http2 := range []bool{false, true} {
		e := serve(t, path, "--web.config.file", config)
		secure := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: http2}}
		for _, url := range []string{"https://" + e.addr + "/metrics", "https://" + e.addr + "/", "https://prom:wrong@" + e.addr + "/metrics"} {
			if status, _ := fetch(t, secure, url); status != http.StatusUnauthorized {
				t.Errorf("%s gave %d", url, status)
			}
		}
		if status, _ := fetch(t, client, "http://prom:secret@"+e.addr+"/metrics"); status != http.StatusBadRequest {
			t.Errorf("plain HTTP gave %d", status)
		}
		_, page := fetch(t, secure, "https://prom:secret@"+e.addr+"/metrics")
		wantText(t, page, "jobs_total 7")

		// The next scrape on the kept connection is what lets a replaced exporter go.
		serve(t, path, "--web.config.file", config, "--web.listen-address", e.addr, "--web.replace")
		e.WaitLog("Replaced")
		_, page = fetch(t, secure, "https://prom:secret@"+e.addr+"/metrics")
		wantText(t, page, "jobs_total 7")
		testseg.NoError(t, e.Wait())
	}
}

func TestAnEmptiedWebConfigurationServesNobody(t *testing.T) {
	t.Parallel()
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	expect.NoError(t, err)
	users := "basic_auth_users: {prom: '" + string(hash) + "'}"
	dir := t.TempDir()
	e := serve(t, testseg.Path(t), "--web.config.file", writeFile(t, dir, "web.yml", users))

	writeFile(t, dir, "web.yml", "")
	status, _ := fetch(t, client, "http://"+e.addr+"/metrics")
	expect.Equal(t, status, http.StatusInternalServerError)
	e.WaitLog("the file has no settings")

	writeFile(t, dir, "web.yml", users)
	status, _ = fetch(t, client, "http://prom:secret@"+e.addr+"/metrics")
	expect.Equal(t, status, http.StatusOK)
}
