package main

import (
	"errors"
	"go/ast"
	"go/build"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
)

const module = "github.com/shmetrics/shmetrics/"

// checkedPackages type-checks this module's packages from source, which gives their private constants too.
type checkedPackages map[string]*types.Package

// Import leaves out the packages that no constant depends on.
func (checked checkedPackages) Import(path string) (pkg *types.Package, err error) {
	switch folder, isOurs := strings.CutPrefix(path, module); {
	case checked[path] != nil:
		return checked[path], nil
	case isOurs:
		pkg, err = checked.check(path, filepath.Join("../..", folder))
	case path == "time" || path == "math" || path == "unicode/utf8":
		pkg, err = importer.Default().Import(path)
	default:
		return nil, errors.ErrUnsupported
	}
	checked[path] = pkg
	return pkg, err
}

func (checked checkedPackages) check(path, folder string) (*types.Package, error) {
	listing, err := build.ImportDir(folder, 0)
	if err != nil {
		return nil, err
	}
	positions := token.NewFileSet()
	var files []*ast.File
	for _, name := range listing.GoFiles {
		file, err := parser.ParseFile(positions, filepath.Join(folder, name), nil, 0)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	// The imports that were left out cause errors. A constant that they spoil is missing, and C does not compile.
	config := types.Config{Importer: checked, IgnoreFuncBodies: true, Error: func(error) {}}
	pkg, _ := config.Check(path, positions, files, nil)
	return pkg, nil
}
