package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shmetrics/shmetrics/internal/base/shellword"
	"github.com/shmetrics/shmetrics/internal/schema"
)

// requireForce refuses a deletion that is probably a mistake. A dry run says so, and goes on.
func (s Session) requireForce(opts DeleteOptions, doubt string) error {
	switch {
	case opts.Force:
		return nil
	case opts.DryRun:
		_, _ = fmt.Fprintf(s.Out, "this needs --force: %s\n", doubt)
		return nil
	}
	return fmt.Errorf("nothing was deleted: %s; if that is meant, add --force", doubt)
}

// checkWorkers doubts --unused while a segment has no worker, as between two runs of a server.
func (s Session) checkWorkers(targets []target, opts DeleteOptions) error {
	for _, t := range targets {
		if len(t.catalog.Families) > 0 && len(t.WithoutOperators(t.Workers())) == 0 {
			return s.requireForce(opts, fmt.Sprintf("no worker is attached to %s, so every family is unused", shellword.Quote(t.Path())))
		}
	}
	return nil
}

// checkValues compares the matchers that may have been mistyped with the values that the series have.
func (s Session) checkValues(ctx context.Context, targets []target, chosen selector, opts DeleteOptions) error {
	sparingNothing := slices.DeleteFunc(slices.Clone(chosen.matchers), func(m matcher) bool {
		return !m.excludes() || m.Label == schema.OverflowLabel
	})
	tidied := slices.DeleteFunc(slices.Clone(chosen.matchers), func(m matcher) bool { return m.Verbatim == m.Value })
	if len(sparingNothing)+len(tidied) == 0 {
		return nil
	}
	var ambiguous *matcher
	selected := false
	err := eachSeries(ctx, targets, chosen.family, func(f *schema.Family, values []byte) {
		selected = selected || chosen.match(f, values)
		if schema.IsOverflow(values) {
			return // its labels are all empty, and would vouch for a script's unset variable
		}
		sparingNothing = slices.DeleteFunc(sparingNothing, func(m matcher) bool { return !m.matches(labelValue(f, values, m.Label)) })
		for i, m := range tidied {
			if string(labelValue(f, values, m.Label)) == m.Verbatim {
				ambiguous = &tidied[i]
			}
		}
	})
	switch {
	case err != nil:
		return err
	case ambiguous != nil:
		return fmt.Errorf("nothing was deleted: %s may be %q, or %q, which a series has; write the value in double quotes",
			ambiguous.Label, ambiguous.Value, ambiguous.Verbatim)
	case selected && len(sparingNothing) > 0:
		m := sparingNothing[0]
		return s.requireForce(opts, fmt.Sprintf("no series has %s%s%q, so %s spares none", m.Label, positive.Replace(m.Operator), m.Value, m.Operator))
	}
	return nil
}

var positive = strings.NewReplacer("!=", "=", "!~", "=~")

// eachSeries visits the series of the families with this name.
func eachSeries(ctx context.Context, targets []target, name string, visit func(f *schema.Family, values []byte)) error {
	for _, t := range targets {
		if err := t.guarded(func() error { return t.EachValues(ctx, t.named(name), visit) }); err != nil {
			return err
		}
	}
	return nil
}
