package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/shmetrics/shmetrics/cmd/privileged/internal/human"
	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/shm"
)

// changeLimit calls apply for each segment in which the name has a family or a limit.
func (s Session) changeLimit(ctx context.Context, name string, apply func(target) error) error {
	check := func(targets []target) error {
		names := familyNames(targets)
		for _, t := range targets {
			names = slices.AppendSeq(names, maps.Keys(t.catalog.Limits))
		}
		return requireFamily(name, names)
	}
	return s.change(ctx, check, func(t target) error {
		if len(t.named(name)) == 0 && !t.catalog.Limits[name].IsSet() {
			return nil
		}
		return apply(t)
	})
}

// SetLimit sets what limit has, and says what is then in force. With nothing set it only says that.
func (s Session) SetLimit(ctx context.Context, name string, limit schema.Limit) error {
	return s.changeLimit(ctx, name, func(t target) error {
		if limit.IsSet() {
			err := schema.SetLimit(t.Segment, name, limit)
			if errors.Is(err, shm.ErrFull) {
				return fmt.Errorf("%w, and has no room for the limit; delete some series or resize it first", err)
			} else if err != nil {
				return err
			}
		}
		s.describeLimit(t, name, new(schema.LimitRef).Read(t.Segment, name))
		return nil
	})
}

func (s Session) describeLimit(t target, name string, limit schema.Limit) {
	if !limit.IsSet() {
		s.say(t.Path(), name+" has no operator's limit")
		return
	}
	s.say(t.Path(), name+" has the limit: "+human.Limit(limit))
	if families := t.named(name); len(families) > 0 && limit.MaxSeries > 0 {
		if series := families[0].SeriesCount.Series(); series > limit.MaxSeries {
			s.say(t.Path(), fmt.Sprintf("its %s series stay until they expire or are deleted", human.WithCommas(series)))
		}
	}
}

// ClearLimit gives a name back to the code's settings. Its family may be gone.
func (s Session) ClearLimit(ctx context.Context, name string) error {
	return s.changeLimit(ctx, name, func(t target) error {
		if schema.ClearLimit(t.Segment, name) {
			s.say(t.Path(), "cleared the limit of "+name+"; the code's settings apply")
		} else {
			s.describeLimit(t, name, schema.Limit{})
		}
		return nil
	})
}
