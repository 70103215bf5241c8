package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/shmetrics/shmetrics/cmd/privileged/internal/human"
	"github.com/shmetrics/shmetrics/internal/operator"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// DeleteOptions are the arguments of Delete.
type DeleteOptions struct {
	Family   string
	Matchers []string
	DryRun   bool
	Force    bool
}

var errLockHeld = errors.New("nothing was deleted: another process holds the sweep lock, and may be stopped; resume or end it")

// Delete removes the series of a family that satisfy every matcher.
func (s Session) Delete(ctx context.Context, opts DeleteOptions) error {
	chosen, err := parseSelector(opts.Family, opts.Matchers)
	if err != nil {
		return err
	}
	check := func(targets []target) error {
		if err := requireFamily(chosen.family, familyNames(targets)); err != nil {
			return err
		}
		var families []*schema.Family
		for _, t := range targets {
			families = append(families, t.named(chosen.family)...)
		}
		if err := chosen.checkLabels(families); err != nil {
			return err
		}
		return s.checkValues(ctx, targets, chosen, opts)
	}
	return s.change(ctx, check, func(t target) error {
		selection := operator.Selection{Families: t.named(chosen.family), Match: chosen.match, Force: opts.Force}
		if len(selection.Families) == 0 {
			return nil // it is in another segment
		}
		s.prepareDeletion(t, opts.DryRun)
		result, err := t.Delete(ctx, selection)
		if errors.Is(err, shm.ErrBusy) {
			return fmt.Errorf("%w, or add --force", errLockHeld)
		}
		s.say(t.Path(), fmt.Sprintf("%s %s of %s", t.deleteVerb(), describeResult(result), chosen.family))
		if result.Kept > 0 {
			s.say(t.Path(), fmt.Sprintf("kept %s series in which a live worker's share is not zero; --force deletes those too", human.WithCommas(result.Kept)))
		}
		if err == nil && result == (operator.Result{}) && len(chosen.matchers) > 0 {
			s.say(t.Path(), "a matcher must fit the whole value, as 'user=~bot-.*' does")
		}
		if err != nil || result.Series+result.Overflow == 0 {
			return err
		}
		return s.free(ctx, t)
	})
}

// DeleteUnused removes the families that no live worker has registered. Of opts it takes DryRun and Force.
func (s Session) DeleteUnused(ctx context.Context, opts DeleteOptions) error {
	check := func(targets []target) error { return s.checkWorkers(targets, opts) }
	return s.change(ctx, check, func(t target) error {
		s.prepareDeletion(t, opts.DryRun)
		unused, err := t.DeleteUnused(ctx)
		if errors.Is(err, shm.ErrBusy) {
			return errLockHeld
		}
		for _, u := range unused {
			switch {
			case err != nil:
				s.say(t.Path(), fmt.Sprintf("%s %s of %s so far", t.deleteVerb(), describeResult(u.Result), u.Name))
			case u.Spared:
				s.say(t.Path(), fmt.Sprintf("stopped after %s of %s, which a worker has just registered", describeResult(u.Result), u.Name))
			default:
				s.say(t.Path(), fmt.Sprintf("%s the unused %v %s with %s", t.deleteVerb(), u.Type, u.Name, describeResult(u.Result)))
			}
		}
		if err != nil {
			return err
		}
		if len(unused) == 0 {
			s.say(t.Path(), "no family is unused")
			return nil
		}
		return s.free(ctx, t)
	})
}

func (s Session) prepareDeletion(t target, dryRun bool) {
	t.DryRun = dryRun
	t.Progress = s.progress(t.Path(), "going through the series")
}

func (t target) deleteVerb() string {
	if t.DryRun {
		return "would delete"
	}
	return "deleted"
}

func describeResult(r operator.Result) string {
	text := human.WithCommas(r.Series) + " series"
	if r.Overflow > 0 {
		text += " and the overflow series"
	}
	return text
}

// free gives the deleted series' memory back to the workers.
func (s Session) free(ctx context.Context, t target) error {
	if t.DryRun {
		return nil
	}
	err := t.Free(ctx)
	if errors.Is(err, shm.ErrBusy) {
		s.say(t.Path(), "another process holds the sweep lock; the room comes back once that goes on or ends")
		return nil
	}
	if err == nil {
		s.sayRoom(t.Path(), t.Usage())
	}
	return err
}

func (s Session) sayRoom(path string, usage shm.Usage) {
	s.say(path, fmt.Sprintf("%s used, %s free", human.Bytes(usage.Used), human.Bytes(usage.Free)))
}
