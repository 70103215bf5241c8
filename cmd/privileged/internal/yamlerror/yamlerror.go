// Package yamlerror keeps the secrets in a YAML file out of the errors about it.
package yamlerror

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
)

const hidden = "<secret>"

var (
	// A password that starts with * is taken for an anchor's name.
	quoted = regexp.MustCompile("(?s)`.*`|\".*\"|anchor '.*'|invalid map key: .*")
	// With no space after its colon, password:x is taken for a field's name.
	field = regexp.MustCompile(`field (.*) not found`)
)

// WithoutSecrets hides what err quotes of the file's values. It keeps line numbers, and the names of settings.
func WithoutSecrets(err error, file []byte) error {
	text := field.ReplaceAllStringFunc(err.Error(), func(match string) string {
		name := field.FindStringSubmatch(match)[1]
		if bytes.Contains(file, []byte(name+":")) && !strings.ContainsAny(name, ":=") {
			return match
		}
		return "field " + hidden + " not found"
	})
	text = quoted.ReplaceAllStringFunc(text, func(match string) string {
		if strings.HasPrefix(match, "anchor") {
			return "anchor " + hidden
		}
		return hidden
	})
	return errors.New(text)
}
