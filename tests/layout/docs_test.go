package layout

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/expect"
)

var (
	repository = os.DirFS("../..")

	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	citedTest   = regexp.MustCompile(`\b((?:Test|Fuzz|Benchmark)[A-Z]\w*)`)
	goFunction  = regexp.MustCompile(`(?m)^func (\w+)\(`)
)

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := fs.ReadFile(repository, file)
	expect.NoError(t, err)
	return string(text)
}

// captures returns the first group of each match.
func captures(pattern *regexp.Regexp, text string) []string {
	var groups []string
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}

func manualPages(t *testing.T) []string {
	pages, err := fs.Glob(repository, "docs/*.md")
	expect.NoError(t, err)
	expect.Greater(t, len(pages), 0)
	return append(pages, "README.md", "CONTRIBUTING.md")
}

// anchors returns the anchors that GitHub gives a page's headings.
func anchors(t *testing.T, page string) []string {
	var names []string
	for _, title := range captures(heading, codeBlock.ReplaceAllString(read(t, page), "")) {
		name := punctuation.ReplaceAllString(strings.ToLower(title), "")
		names = append(names, strings.ReplaceAll(name, " ", "-"))
	}
	return names
}

func TestTheManualsLinksResolve(t *testing.T) {
	for _, page := range manualPages(t) {
		prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(read(t, page), ""), "")
		for _, target := range captures(link, prose) {
			if strings.Contains(target, "://") {
				continue
			}
			relative, anchor, _ := strings.Cut(target, "#")
			file := page
			if relative != "" {
				file = path.Join(path.Dir(page), relative)
			}
			if _, err := fs.Stat(repository, file); err != nil {
				t.Errorf("%s links to %s: %v", page, target, err)
			} else if anchor != "" && !slices.Contains(anchors(t, file), anchor) {
				t.Errorf("%s links to %s, which is no heading", page, target)
			}
		}
	}
}

func TestTheManualCitesOnlyTestsThatExist(t *testing.T) {
	var declared []string
	err := fs.WalkDir(repository, ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && (file == ".git" || file == "build") {
			return fs.SkipDir
		}
		if strings.HasSuffix(file, "_test.go") {
			declared = append(declared, captures(goFunction, read(t, file))...)
		}
		return nil
	})
	expect.NoError(t, err)

	for _, page := range manualPages(t) {
		for _, name := range captures(citedTest, read(t, page)) {
			if !slices.Contains(declared, name) {
				t.Errorf("%s cites %s, which does not exist", page, name)
			}
		}
	}
}
