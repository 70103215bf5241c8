package metrics

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// familyRef is embedded under a name that is not exported.
type familyRef = writer.FamilyRef

// A vec is what the vectors of every kind share.
type vec struct {
	cache cache
	familyRef
	family *writer.Family
	names  []string // of the variable labels
	prefix []byte   // of every key: the family and the constant labels' values
}

func (v *vec) lookup(values []string) *writer.Series {
	if len(values) != len(v.names) {
		return v.family.Refused(schema.WrongLabels)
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
	values, ok := v.ordered(make([]string, 0, 32), labels)
	if !ok {
		return v.family.Refused(schema.WrongLabels)
	}
	return v.lookup(values)
}

// DeleteLabelValues removes one series for every process, and reports whether
// it existed. Writing to it again, through any handle, starts it from zero.
func (v *vec) DeleteLabelValues(values ...string) bool {
	if len(values) != len(v.names) {
		v.family.Refuse(schema.WrongLabels)
		return false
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
func (v *vec) DeletePartialMatch(labels Labels) int {
	want := map[int]string{}
	for name, value := range labels {
		i := slices.Index(v.names, name)
		if i < 0 {
			return 0
		}
		want[i] = schema.RepairUTF8(value)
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
func (v *vec) Reset() {
	v.DeletePartialMatch(nil)
	v.family.ResetOverflow()
}
