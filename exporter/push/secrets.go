package push

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"html"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/prometheus/common/config"
)

const (
	// maxReason is how many characters of a receiver's answer are kept.
	maxReason = 400
	// A secret of at most shortSecret bytes is hidden only where it stands alone,
	// or the 1 of ?tenant=1 would garble every address and timestamp.
	shortSecret = 3
	hidden      = "<secret>"
)

// secrets are texts that a receiver or a proxy may quote back in an error.
type secrets []string

func secretsOfURL(u *url.URL) secrets {
	if u == nil {
		return nil
	}
	password, _ := u.User.Password()
	s := secrets{u.User.Username(), password, u.User.String()}
	if u.User != nil {
		s = append(s, base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
	}
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		value := pair[strings.IndexByte(pair, '=')+1:] // or all of a bare token
		plain, _ := url.QueryUnescape(value)
		s = append(s, value, plain)
	}
	return s
}

// withWords adds a value and each of its words, since a receiver may quote only the key of "Token key".
func (s secrets) withWords(value string) secrets {
	return append(append(s, value), strings.Fields(value)...)
}

// secretsOfConfig returns those that the configuration itself holds, once takeSecretFiles has had it.
func secretsOfConfig(cfg *config.HTTPClientConfig) secrets {
	s := secretsOfProxy(&cfg.ProxyConfig)
	if cfg.HTTPHeaders != nil {
		for _, header := range cfg.HTTPHeaders.Headers {
			for _, value := range header.Secrets {
				s = s.withWords(string(value))
			}
		}
	}
	if o := cfg.OAuth2; o != nil {
		tokenURL, _ := url.Parse(o.TokenURL)
		s = slices.Concat(s, secretsOfURL(tokenURL), secretsOfProxy(&o.ProxyConfig), secrets{string(o.ClientSecret)})
		s = slices.AppendSeq(s, maps.Values(o.EndpointParams))
	}
	return s
}

func secretsOfProxy(cfg *config.ProxyConfig) secrets {
	s := secretsOfURL(cfg.ProxyURL.URL)
	for _, values := range cfg.ProxyConnectHeader {
		for _, value := range values {
			s = s.withWords(string(value))
		}
	}
	return s
}

// watchAuthorization returns a request, and a function for the secrets in the Authorization header that it
// was sent with. A malformed answer may echo those, and leaves no Response that would have the request.
func watchAuthorization(req *http.Request) (*http.Request, func() secrets) {
	var sent atomic.Pointer[http.Header]
	sent.Store(&http.Header{})
	trace := &httptrace.ClientTrace{WroteHeaderField: func(name string, values []string) {
		if strings.EqualFold(name, "Authorization") {
			sent.Store(&http.Header{"Authorization": slices.Clone(values)})
		}
	}}
	traced := req.WithContext(httptrace.WithClientTrace(req.Context(), trace))
	return traced, func() secrets { return secretsOfRequest(&http.Request{Header: *sent.Load()}) }
}

// secretsOfRequest reads a request as it was sent, and so finds credentials
// that came from files or from a token server.
func secretsOfRequest(r *http.Request) secrets {
	user, password, _ := r.BasicAuth()
	_, credentials, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	s := append(secretsOfURL(r.URL), user, password, credentials)
	for name, values := range r.Header {
		if protocolHeaders[name] == nil {
			s = append(s, values...)
		}
	}
	return s
}

// spellings returns the secrets as text, a URL, HTML, JSON and Go would have them, longest first.
func (s secrets) spellings() (all []string) {
	for _, secret := range s {
		if secret != "" {
			quoted, _ := json.Marshal(secret) // a string always encodes
			goQuoted := strconv.Quote(secret)
			all = append(all, secret, url.QueryEscape(secret), url.PathEscape(secret), html.EscapeString(secret),
				string(quoted[1:len(quoted)-1]), goQuoted[1:len(goQuoted)-1])
		}
	}
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(all)
}

// scrub returns the start of text as one printable line, without the secrets.
func (s secrets) scrub(text string) string {
	spellings := s.spellings()
	var out strings.Builder
	at := 0
	for at < len(text) && out.Len() < maxReason {
		if i := slices.IndexFunc(spellings, func(secret string) bool { return isSecretAt(text, at, secret) }); i >= 0 {
			out.WriteString(hidden)
			at += len(spellings[i])
		} else {
			out.WriteByte(text[at])
			at++
		}
	}
	if at < len(text) {
		out.WriteString("...")
	}
	valid := strings.ToValidUTF8(out.String(), "?")
	words := strings.FieldsFunc(valid, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return strings.Join(words, " ")
}

func isSecretAt(text string, at int, secret string) bool {
	inWord := func(i int) bool {
		return i >= 0 && i < len(text) && (unicode.IsLetter(rune(text[i])) || unicode.IsDigit(rune(text[i])))
	}
	return strings.HasPrefix(text[at:], secret) && (len(secret) > shortSecret || !inWord(at-1) && !inWord(at+len(secret)))
}
