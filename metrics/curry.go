package metrics

import (
	"slices"
	"strings"

	"github.com/shmetrics/shmetrics/internal/schema"
	"github.com/shmetrics/shmetrics/internal/writer"
)

// noCache is a cachedLen that no number of values has.
const noCache = -1

// A curry is the label values that a curried vector fills in. Such a vector looks
// up through its root, so currying for each request builds no cache.
type curry struct {
	root   *vec     // the vector that was registered
	values []string // one for each of the root's labels; empty where the caller gives it
	open   []int    // the places in values that the caller gives, ascending
}

// initCurried sets v up as parent with the given labels filled in.
func (v *vec) initCurried(parent *vec, labels Labels) error {
	if err := parent.checkNames(labels); err != nil {
		return err
	}
	root := parent.uncurried()
	v.family = root.family
	v.prefix = root.prefix
	v.cachedLen = noCache
	v.curry = &curry{root: root, values: make([]string, len(root.names))}
	if parent.curry != nil {
		copy(v.curry.values, parent.curry.values)
	}
	for _, name := range parent.names {
		place := slices.Index(root.names, name)
		if value, given := labels[name]; given {
			// A copy: the caller may overwrite the value's bytes.
			v.curry.values[place] = schema.RepairUTF8(strings.Clone(value))
		} else {
			v.names = append(v.names, name)
			v.curry.open = append(v.curry.open, place)
		}
	}
	return nil
}

// uncurried returns the vector that was registered.
func (v *vec) uncurried() *vec {
	if v.curry != nil {
		return v.curry.root
	}
	return v
}

// lookupCurried finds a curried vector's series. It refuses a wrong number of values, for any vector.
func (v *vec) lookupCurried(values []string) *writer.Series {
	if len(values) != len(v.names) {
		return v.family.Refused(schema.WrongLabels)
	}
	if len(v.curry.values) > labelsOnStack {
		return v.curry.root.lookup(v.curry.allValues(values))
	}
	// Strings stored in a local array stay on their callers' stacks. Stored through
	// a slice they would move to the heap, for the callers of uncurried vectors too.
	var all [labelsOnStack]string
	n := copy(all[:], v.curry.values)
	for i, place := range v.curry.open {
		all[place] = values[i]
	}
	return v.curry.root.lookup(all[:n])
}

// allValues returns the values of all the root's labels, in a new slice.
func (c *curry) allValues(given []string) []string {
	all := slices.Clone(c.values)
	for i, place := range c.open {
		all[place] = strings.Clone(given[i]) // a copy, so that callers' strings can stay on their stacks
	}
	return all
}
