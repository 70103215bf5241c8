// Package webconfig keeps exporter-toolkit's configuration file from failing open.
// The toolkit reads the file for each request, and serves everybody if it finds
// no user there, as it does while an editor or a full disk has the file empty.
package webconfig

import (
	"errors"
	"os"

	"github.com/prometheus/exporter-toolkit/web"
	"go.yaml.in/yaml/v2"
	"golang.org/x/crypto/bcrypt"

	"github.com/shmetrics/shmetrics/cmd/privileged/internal/yamlerror"
)

// Validate checks a file, and the certificates that it names.
func Validate(path string) error {
	if _, err := read(path); err != nil {
		return err
	}
	return web.Validate(path)
}

// read refuses a file that was plainly meant to protect more than it does.
func read(path string) (*web.Config, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var config web.Config
	var sections map[string]struct{} // has a section even if nothing stands under it
	if err := yaml.UnmarshalStrict(text, &config); err != nil {
		return nil, yamlerror.WithoutSecrets(err, text)
	}
	if err := yaml.Unmarshal(text, &sections); err != nil {
		return nil, yamlerror.WithoutSecrets(err, text)
	}
	_, namesUsers := sections["basic_auth_users"]
	_, namesTLS := sections["tls_server_config"]
	switch {
	case len(sections) == 0:
		return nil, errors.New("the file has no settings, and would let everybody in")
	case namesUsers && len(config.Users) == 0:
		return nil, errors.New("basic_auth_users has no user under it, and would let everybody in")
	case namesTLS && !config.TLSConfig.IsEnabled():
		return nil, errors.New("tls_server_config has no certificate under it, and would leave TLS off")
	}
	for _, hash := range config.Users {
		// The library's error may quote the start of a password that stands here by mistake.
		if _, err := bcrypt.Cost([]byte(hash)); err != nil {
			return nil, errors.New("a password in basic_auth_users is not a bcrypt hash; make one with: htpasswd -nBC 10 USER")
		}
	}
	return &config, nil
}
