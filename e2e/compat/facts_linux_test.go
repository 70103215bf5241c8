package compat

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

// wantNothingLost fails the test for each fact of the last release that the
// current version lacks, unless breaks.txt lists it under the subject.
func wantNothingLost(t *testing.T, subject string, releasedFacts, currentFacts []string) {
	t.Helper()
	if len(releasedFacts) == 0 {
		t.Fatal("found nothing to compare in the release")
	}
	t.Logf("%d facts of the release", len(releasedFacts))
	isKept := func(fact string) bool { return slices.Contains(currentFacts, fact) }
	wantOnlyListedBreaks(t, subject, slices.DeleteFunc(slices.Clone(releasedFacts), isKept))
}

// wantOnlyListedBreaks fails the test unless breaks.txt has exactly these lines for the subject.
func wantOnlyListedBreaks(t *testing.T, subject string, broken []string) {
	t.Helper()
	text, err := os.ReadFile("breaks.txt")
	expect.NoError(t, err)
	var listed []string
	for line := range strings.Lines(string(text)) {
		if fact, found := strings.CutPrefix(strings.TrimSpace(line), subject+": "); found {
			listed = append(listed, fact)
		}
	}
	for _, fact := range broken {
		if !slices.Contains(listed, fact) {
			t.Errorf("gone or changed; if that is meant, add this line to breaks.txt:\n%s: %s", subject, fact)
		}
	}
	for _, fact := range listed {
		if !slices.Contains(broken, fact) {
			t.Errorf("not broken; remove this line from breaks.txt:\n%s: %s", subject, fact)
		}
	}
}

// A manual is the text of a release's pages for users.
type manual string

func releasedManual(t *testing.T) manual {
	t.Helper()
	forContributors := []string{"architecture.md", "format.md"}
	pages, err := filepath.Glob(filepath.Join(lastRelease.source(t), "docs/*.md"))
	expect.NoError(t, err)
	var text []byte
	for _, page := range pages {
		if !slices.Contains(forContributors, filepath.Base(page)) {
			content, err := os.ReadFile(page)
			expect.NoError(t, err)
			text = append(text, content...)
		}
	}
	return manual(text)
}

// shows reports whether the manual has the name as a whole word.
func (m manual) shows(name string) bool {
	return regexp.MustCompile(`\W` + regexp.QuoteMeta(name) + `\W`).MatchString(string(m))
}
