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
	t.Parallel()
	wantNothingLost(t, "C", headerFacts(t, lastRelease.library(t)), headerFacts(t, current.library(t)))
}

var variableName = regexp.MustCompile(`(SHMETRICS_[A-Z_]+)\x00`)

func TestNoVariableIsGone(t *testing.T) {
	t.Parallel()
	wantNothingLost(t, "variable", variableFacts(t, lastRelease), variableFacts(t, current))
}

// variableFacts returns the documented variables that the C library names. It reads them for Lua and Python too.
func variableFacts(t *testing.T, v *version) (names []string) {
	library, err := os.ReadFile(filepath.Join(v.library(t), "libshmetrics.so"))
	testseg.NoError(t, err)
	documented := releasedManual(t)
	for _, match := range variableName.FindAllSubmatch(library, -1) {
		if name := string(match[1]); documented.shows(name) {
			names = append(names, name)
		}
	}
	return names
}

// compile builds testdata/NAME.c with a version's header. With no rpath, LD_LIBRARY_PATH chooses the library of each run.
func compile(t *testing.T, header *version, name string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), name)
	folder := header.library(t)
	mustRun(t, "gcc", "-Wall", "-Werror", "-o", program, "testdata/"+name+".c", "-I", folder, "-L", folder, "-lshmetrics")
	return program
}

func TestACProgramOfEitherHeaderRunsWithTheCurrentLibrary(t *testing.T) {
	forEach(t, bothVersions, func(t *testing.T, header *version) {
		host := compile(t, header, "host")

		text := mustRun(t, "env", "LD_LIBRARY_PATH="+current.library(t), host, newSegment(t))

		wantHostPage(t, page{pagetest.Must(t, []byte(text)), t})
	})
}

// wantHostPage checks the page after a run of testdata/host.c, or a request to testdata/nginx.conf.
func wantHostPage(t *testing.T, got page) {
	t.Helper()
	got.want(2.5, "requests_total", "zone", "eu", "app", "shop")
	got.wantCount(1, "requests_total")
	got.want(7, "level", "zone", "eu", "app", "shop")
	got.wantCount(1, "level")
	got.want(1, "seconds_bucket", "zone", "eu", "app", "shop", "le", "1")
	got.want(2, "seconds_count", "zone", "eu", "app", "shop")
	got.want(3.5, "seconds_sum", "zone", "eu", "app", "shop")
	got.wantSum(1, "host_errors_total")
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

// typeFacts reads constants' names and types' layouts from an object's debugging information.
// A constant's number may change: the programs in testdata show that the released numbers still work.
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
			facts = append(facts, name+" is a constant")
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
	if name == "shmetrics_series" { // its fields are the library's
		return facts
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
