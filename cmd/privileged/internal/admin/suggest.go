package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// requireFamily fails unless one of the names is the one that was typed.
func requireFamily(typed string, names []string) error {
	switch {
	case slices.Contains(names, typed):
		return nil
	case len(names) == 0:
		return fmt.Errorf("there is no family %q, nor any other", typed)
	}
	return fmt.Errorf("there is no family %q; did you mean %q?", typed, nearest(typed, names))
}

func familyNames(targets []target) (names []string) {
	for _, t := range targets {
		for _, f := range t.catalog.Families {
			names = append(names, f.Name)
		}
	}
	return names
}

// nearest returns the name that is most like the typed one. There must be some.
func nearest(typed string, names []string) string {
	for _, suffix := range []string{"_bucket", "_count", "_sum"} {
		if family := strings.TrimSuffix(typed, suffix); slices.Contains(names, family) {
			return family
		}
	}
	distances := map[string]int{}
	for _, name := range names {
		distances[name] = editDistance(strings.ToLower(typed), strings.ToLower(name))
	}
	return slices.MinFunc(names, func(a, b string) int {
		return cmp.Or(cmp.Compare(distances[a], distances[b]), strings.Compare(a, b))
	})
}

// editDistance is Levenshtein's, in bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		above := slices.Clone(row)
		row[0] = i + 1
		for j := range len(b) {
			replace := above[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, above[j+1]+1, row[j]+1)
		}
	}
	return row[len(b)]
}
