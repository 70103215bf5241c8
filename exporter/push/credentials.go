package push

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/prometheus/common/config"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// secretFiles reads the files that a target's configuration names. The library
// would send whatever bytes they hold, or none. It is a config.SecretManager,
// whose references are paths.
type secretFiles struct {
	isPEM   map[string]bool     // has every path that the library may ask for
	headers map[string][]string // paths, by the header's name

	mu     sync.Mutex
	latest map[string]string // each file's secret, to keep out of errors
}

// takeSecretFiles changes a configuration so that its files are read through
// the result. It copies what it changes, which the caller may share.
func takeSecretFiles(cfg *config.HTTPClientConfig) (*secretFiles, error) {
	s := &secretFiles{isPEM: map[string]bool{}, headers: map[string][]string{}, latest: map[string]string{}}
	errs := []error{s.takeTLS(&cfg.TLSConfig)}
	if a := detach(&cfg.Authorization); a != nil {
		a.Credentials = withoutLineEnd(a.Credentials)
		errs = append(errs, s.take(&a.CredentialsFile, &a.CredentialsRef, false))
		if a.Credentials == "" && a.CredentialsRef == "" {
			errs = append(errs, errors.New("authorization has no credentials"))
		}
	}
	if b := detach(&cfg.BasicAuth); b != nil {
		b.Password = withoutLineEnd(b.Password)
		errs = append(errs, s.take(&b.UsernameFile, &b.UsernameRef, false), s.take(&b.PasswordFile, &b.PasswordRef, false))
		if *b == (config.BasicAuth{}) {
			errs = append(errs, errors.New("basic_auth has no username and no password"))
		}
	}
	if o := detach(&cfg.OAuth2); o != nil {
		o.ClientSecret = withoutLineEnd(o.ClientSecret)
		errs = append(errs, s.take(&o.ClientSecretFile, &o.ClientSecretRef, false),
			s.take(&o.ClientCertificateKeyFile, &o.ClientCertificateKeyRef, true), s.takeTLS(&o.TLSConfig))
	}
	if h := detach(&cfg.HTTPHeaders); h != nil {
		errs = append(errs, s.takeHeaders(h))
	}
	return s, errors.Join(errs...)
}

// detach points *p at a copy of its value, and returns that. Nil stays nil.
func detach[T any](p **T) *T {
	if *p != nil {
		*p = new(**p)
	}
	return *p
}

// withoutLineEnd drops what a YAML block leaves at the end of a value.
func withoutLineEnd(s config.Secret) config.Secret {
	return config.Secret(strings.TrimRight(string(s), "\r\n"))
}

// take turns a setting's file into a reference.
func (s *secretFiles) take(file, ref *string, isPEM bool) error {
	if *ref != "" {
		return errors.New("the settings that end in _ref are not supported; use those that end in _file")
	}
	if *file != "" {
		s.isPEM[*file] = isPEM
		*ref = *file
		*file = ""
	}
	return nil
}

func (s *secretFiles) takeTLS(t *config.TLSConfig) error {
	return errors.Join(s.take(&t.CAFile, &t.CARef, true), s.take(&t.CertFile, &t.CertRef, true), s.take(&t.KeyFile, &t.KeyRef, true))
}

func (s *secretFiles) takeHeaders(h *config.Headers) error {
	h.Headers = maps.Clone(h.Headers)
	for name, header := range h.Headers {
		values := slices.Clone(header.Secrets)
		for _, value := range header.Values {
			values = append(values, config.Secret(value))
		}
		for i := range values {
			values[i] = withoutLineEnd(values[i])
		}
		if len(values)+len(header.Files) == 0 || slices.Contains(values, "") {
			return fmt.Errorf("the header %s has no value", name)
		}
		s.headers[name] = header.Files
		h.Headers[name] = config.Header{Secrets: values}
	}
	return nil
}

// addHeaders adds the headers whose values are in files.
func (s *secretFiles) addHeaders(req *http.Request) error {
	for name, paths := range s.headers {
		for _, path := range paths {
			value, err := s.Fetch(req.Context(), path)
			if err != nil {
				return fmt.Errorf("unable to read the header %s: %w", name, err)
			}
			req.Header.Add(name, value)
		}
	}
	return nil
}

// Fetch returns a file's text, without a byte order mark and the spaces around it.
func (s *secretFiles) Fetch(_ context.Context, path string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	text, _, err := transform.String(textunicode.BOMOverride(transform.Nop), string(content))
	text = strings.TrimSpace(text)
	switch {
	case err != nil:
		return "", fmt.Errorf("%s: %w", path, err)
	case text == "":
		return "", fmt.Errorf("%s is empty", path)
	case s.isPEM[path]:
		return text, nil
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return "", fmt.Errorf("%s must hold only the secret, as one line of UTF-8", path)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest[path] = text
	return text, nil
}

// secrets returns what the files held when they were last read.
func (s *secretFiles) secrets() (all secrets) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, text := range s.latest {
		all = all.withWords(text)
	}
	return all
}
