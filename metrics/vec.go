package metrics

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// labelsOnStack is the most labels that a lookup can put in order without allocating.
const labelsOnStack = 32

// A vec is what the vectors of every kind share.
type vec struct {
	cache  cache
	family *writer.Family
	names  []string // of the labels that a caller gives: neither constant nor curried
	prefix []byte   // of every key: the family and the constant labels' values
	// cachedLen is how many values a lookup in the cache takes. A curried vector
	// has noCache, so that one comparison finds both currying and a wrong count.
	cachedLen int
	curry     *curry // nil unless the vector is curried
}

func (v *vec) lookup(values []string) *writer.Series {
	if len(values) != v.cachedLen {
		return v.lookupCurried(values)
	}
	hash := v.cache.hash(values)
	if s := v.cache.get(hash, values); s != nil {
		s.Revive()
		return s
	}
	return v.bind(hash, values)
}

func (v *vec) bind(hash uint64, values []string) *writer.Series {
	key := append(make([]byte, 0, 256), v.prefix...)
	for _, value := range values {
		if !utf8.ValidString(value) {
			return v.lookup(repaired(values))
		}
		key = append(append(key, value...), schema.Terminator)
	}
	// The handle keeps its own copy of the key: the caller may overwrite the values' bytes.
	s := v.family.Series(key)
	if !s.Bound() {
		return s // a flood that the family has no room for must not push out the rest
	}
	if s.Created() && v.cache.hasGrown() {
		return s // many label sets are used only once; this one gets in at its next lookup
	}
	return v.cache.put(hash, s)
}

func repaired(values []string) []string {
	valid := make([]string, len(values))
	for i, value := range values {
		valid[i] = schema.RepairUTF8(strings.Clone(value)) // a copy, so that callers' strings can stay on their stacks
	}
	return valid
}

// ordered appends the labels' values in order, and reports whether they are exactly the vector's.
func (v *vec) ordered(values []string, labels Labels) ([]string, bool) {
	for _, name := range v.names {
		value, ok := labels[name]
		if !ok {
			return nil, false
		}
		values = append(values, value)
	}
	return values, len(labels) == len(v.names)
}

func (v *vec) with(labels Labels) *writer.Series {
	values, ok := v.ordered(make([]string, 0, labelsOnStack), labels)
	if !ok {
		return v.family.Refused(schema.WrongLabels)
	}
	return v.lookup(values)
}

// checkedLookup is lookup, with an error in place of a handle that would drop every update.
func (v *vec) checkedLookup(values []string) (*writer.Series, error) {
	if len(values) != len(v.names) {
		return nil, fmt.Errorf("%s: got %d label values for the labels %q", v.family.Name, len(values), v.names)
	}
	s := v.lookup(values)
	if s.Key() == nil {
		return nil, fmt.Errorf("%s: the label values take more than %d bytes", v.family.Name, schema.MaxValuesLen)
	}
	return s, nil
}

// checkedWith is checkedLookup with labels by name.
func (v *vec) checkedWith(labels Labels) (*writer.Series, error) {
	values, ok := v.ordered(make([]string, 0, labelsOnStack), labels)
	if ok {
		return v.checkedLookup(values)
	}
	if err := v.checkNames(labels); err != nil {
		return nil, err
	}
	missing := slices.IndexFunc(v.names, func(name string) bool {
		_, given := labels[name]
		return !given
	})
	return nil, fmt.Errorf("%s: the label %q is missing", v.family.Name, v.names[missing])
}

// checkNames returns an error if a label is not one that callers of this vector give.
func (v *vec) checkNames(labels Labels) error {
	for name := range labels {
		if slices.Contains(v.names, name) {
			continue
		}
		problem := "unknown"
		if v.curry != nil && slices.Contains(v.curry.root.names, name) {
			problem = "already curried"
		}
		// A copy, so that callers' strings can stay on their stacks.
		return fmt.Errorf("%s: the label %q is %s", v.family.Name, strings.Clone(name), problem)
	}
	return nil
}

// DeleteLabelValues removes one series for every process, and reports whether
// it existed. Writing to it again, through any handle, starts it from zero.
func (v *vec) DeleteLabelValues(values ...string) bool {
	if len(values) != len(v.names) {
		v.family.Refuse(schema.WrongLabels)
		return false
	}
	if v.curry != nil {
		return v.curry.root.DeleteLabelValues(v.curry.allValues(values)...)
	}
	return v.family.Delete(schema.AppendValues(append(make([]byte, 0, 256), v.prefix...), values...))
}

// Delete is DeleteLabelValues with labels by name.
func (v *vec) Delete(labels Labels) bool {
	values, ok := v.ordered(nil, labels)
	if !ok {
		v.family.Refuse(schema.WrongLabels)
		return false
	}
	return v.DeleteLabelValues(values...)
}

// DeletePartialMatch removes every series that has all the given labels, and
// returns how many. A worker's first call for a family reads the whole segment.
// Later calls take time in proportion to the family.
//
// As in client_golang, a curried vector's own values do not narrow the match,
// and a curried label among the given ones matches nothing.
func (v *vec) DeletePartialMatch(labels Labels) int {
	want := map[int]string{}
	for name, value := range labels {
		if !slices.Contains(v.names, name) {
			return 0
		}
		want[slices.Index(v.uncurried().names, name)] = schema.RepairUTF8(value)
	}
	constant := v.prefix[len(schema.ID{}):]
	return v.family.DeleteMatching(context.Background(), func(values []byte) bool {
		values, ours := bytes.CutPrefix(values, constant)
		i := 0
		for value := range schema.Values(values) {
			if w, asked := want[i]; asked && w != string(value) {
				return false
			}
			i++
		}
		return ours
	})
}

// Reset removes every series of the vector, and the family's overflow series.
// As in client_golang, a curried vector removes all those of the uncurried one.
func (v *vec) Reset() {
	v.DeletePartialMatch(nil)
	v.family.ResetOverflow()
}
