package output

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// TypeCheck checks every package that f has a Go source file in, as it would
// be after Write. Nothing under root is changed. Generated tests are left to
// go vet, since they import packages that may not fit the new spec yet.
func (f Files) TypeCheck(root string) error {
	root, err := filepath.Abs(root)
	if err != nil {
		return err
	}
	overlay, err := f.overlay(root)
	if err != nil {
		return err
	}
	var patterns []string
	for _, name := range f.Paths() {
		if strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") {
			patterns = append(patterns, "./"+path.Dir(name))
		}
	}
	slices.Sort(patterns)
	loaded, err := packages.Load(&packages.Config{
		Mode:    packages.LoadSyntax,
		Dir:     root,
		Overlay: overlay,
	}, slices.Compact(patterns)...)
	if err != nil {
		return err
	}
	var problems []error
	packages.Visit(loaded, nil, func(p *packages.Package) {
		for _, problem := range p.Errors {
			problems = append(problems, problem)
		}
	})
	if len(problems) > 0 {
		return fmt.Errorf("the output does not type-check, so nothing was replaced:\n%w", errors.Join(problems...))
	}
	return nil
}
