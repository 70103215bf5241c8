package compat

import (
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/shmetrics/shmetrics/internal/testutil/pagetest"
	"github.com/shmetrics/shmetrics/internal/testutil/testseg"
)

func TestNoCDeclarationIsGoneOrChanged(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released *version) {
		wantNothingLost(t, headerFacts(t, released.library(t)), headerFacts(t, current.library(t)))
	})
}

func TestAReleasedCProgramRunsWithTheCurrentLibrary(t *testing.T) {
	forEachRelease(t, func(t *testing.T, released *version) {
		host := filepath.Join(t.TempDir(), "host")
		folder := released.library(t)
		// With no rpath, LD_LIBRARY_PATH alone chooses the library of each run.
		mustRun(t, "gcc", "-Wall", "-Werror", "-o", host, "testdata/host.c", "-I", folder, "-L", folder, "-lshmetrics")

		segment := sharedSegment(t, released, current)
		for i, v := range []*version{released, current, released} {
			text := mustRun(t, "env", "LD_LIBRARY_PATH="+v.library(t), host, segment)
			wantHostPage(t, "run with the library of "+v.name, pagetest.Must(t, []byte(text)), i+1)
		}
	})
}

// wantHostPage checks the page after so many runs of testdata/host.c, or requests to testdata/nginx.conf.
func wantHostPage(t *testing.T, after string, page pagetest.Page, runs int) {
	t.Helper()
	want := func(want float64, name string, extraLabels ...string) {
		t.Helper()
		got, found := page.Value(name, append(extraLabels, "zone", "eu", "app", "shop")...)
		if !found {
			t.Errorf("after a %s, the page has no %s%q", after, name, extraLabels)
		} else if got != want {
			t.Errorf("after a %s, %s%q = %v, want %v", after, name, extraLabels, got, want)
		}
	}
	n := float64(runs)
	want(2.5*n, "requests_total")
	want(7, "level")
	want(n, "seconds_bucket", "le", "1")
	want(2*n, "seconds_count")
	want(3.5*n, "seconds_sum")
	if got := page.Count("requests_total"); got != 1 {
		t.Errorf("after a %s, requests_total has %d series, want only the one that was not deleted", after, got)
	}
	if got := page.Count("level"); got != 1 {
		t.Errorf("after a %s, level has %d series, want only the one set after the reset", after, got)
	}
	if got := page.Sum("host_errors_total"); got != n {
		t.Errorf("after a %s, host_errors_total = %v, want %v", after, got, n)
	}
}

var prototype = regexp.MustCompile(`extern (.*\b(shmetrics_\w+) \(.*\));`)

// headerFacts has gcc read shmetrics.h, so that comments and parameters' names do not count.
func headerFacts(t *testing.T, folder string) []string {
	object := filepath.Join(t.TempDir(), "header.o")
	prototypesPath := object + ".prototypes"
	mustRun(t, "gcc", "-x", "c", "-c", "-g", "-fno-eliminate-unused-debug-types", "-aux-info", prototypesPath,
		"-o", object, filepath.Join(folder, "shmetrics.h"))
	prototypes, err := os.ReadFile(prototypesPath)
	testseg.NoError(t, err)

	facts := typeFacts(t, object)
	exported := exportedSymbols(t, filepath.Join(folder, "libshmetrics.so"))
	for _, match := range prototype.FindAllStringSubmatch(string(prototypes), -1) {
		declaration, name := match[1], match[2]
		facts = append(facts, declaration)
		if exported[name] {
			facts = append(facts, "the library exports "+name)
		}
	}
	return facts
}

// typeFacts reads constants and layouts from an object's debugging information.
func typeFacts(t *testing.T, object string) []string {
	file, err := elf.Open(object)
	testseg.NoError(t, err)
	defer file.Close()
	data, err := file.DWARF()
	testseg.NoError(t, err)
	var facts []string
	entries := data.Reader()
	for {
		entry, err := entries.Next()
		testseg.NoError(t, err)
		if entry == nil {
			return facts
		}
		name, _ := entry.Val(dwarf.AttrName).(string)
		if !strings.HasPrefix(strings.ToLower(name), "shmetrics_") {
			continue
		}
		switch entry.Tag {
		case dwarf.TagEnumerator:
			facts = append(facts, fmt.Sprintf("%s = %v", name, entry.Val(dwarf.AttrConstValue)))
		case dwarf.TagTypedef:
			typedef, err := data.Type(entry.Offset)
			testseg.NoError(t, err)
			facts = append(facts, layoutFacts(name, typedef.(*dwarf.TypedefType).Type)...)
		}
	}
}

func layoutFacts(name string, definition dwarf.Type) []string {
	structure, isStruct := definition.(*dwarf.StructType)
	if !isStruct {
		return []string{fmt.Sprintf("%s is %s", name, definition)}
	}
	var facts []string
	if structure.Field[0].Name != "struct_size" { // one with that field may grow at its end
		facts = append(facts, fmt.Sprintf("%s has %d bytes", name, structure.Size()))
	}
	for i, field := range structure.Field {
		facts = append(facts, fmt.Sprintf("%s.%s is %s at byte %d", name, field.Name, field.Type, field.ByteOffset))
		next := structure.Size()
		if i+1 < len(structure.Field) {
			next = structure.Field[i+1].ByteOffset
		}
		// A released program may leave anything in padding, so no later field can lie there.
		if end := field.ByteOffset + field.Type.Size(); end < next {
			facts = append(facts, fmt.Sprintf("%s has padding from byte %d to %d", name, end, next))
		}
	}
	return facts
}

func exportedSymbols(t *testing.T, library string) map[string]bool {
	file, err := elf.Open(library)
	testseg.NoError(t, err)
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	testseg.NoError(t, err)
	exported := map[string]bool{}
	for _, symbol := range symbols {
		exported[symbol.Name] = symbol.Section != elf.SHN_UNDEF
	}
	return exported
}
