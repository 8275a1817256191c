// Package lint finds hand-written code that has drifted from the spec.
package lint

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/checker"
	"golang.org/x/tools/go/packages"

	"github.com/goccl/goccl/gen/internal/spec"
)

const (
	generatedPath = "github.com/goccl/goccl/generated/"
	configPath    = "github.com/goccl/goccl/runtime/config"
	// ignoreMark, followed by a reason, silences a finding on its line or the next.
	ignoreMark = "//speclint:ignore "
)

// Run checks the module at root, without its tests. It returns the findings in
// order, each starting with its file and line.
func Run(root string, params []spec.Param) ([]string, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	loaded, err := packages.Load(&packages.Config{Mode: packages.LoadSyntax, Dir: root}, "./...")
	if err != nil {
		return nil, err
	}
	var problems []error
	for _, p := range loaded {
		for _, problem := range p.Errors {
			problems = append(problems, problem)
		}
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	graph, err := checker.Analyze([]*analysis.Analyzer{exhaustive, getenv, reads}, loaded, nil)
	if err != nil {
		return nil, err
	}
	var findings []string
	read := map[string]string{} // a place where each key is read
	for _, action := range graph.Roots {
		if action.Err != nil {
			return nil, action.Err
		}
		place := func(pos token.Pos) string {
			at := action.Package.Fset.Position(pos)
			return fmt.Sprintf("%s:%d", strings.TrimPrefix(at.Filename, root+string(filepath.Separator)), at.Line)
		}
		for _, d := range action.Diagnostics {
			findings = append(findings, place(d.Pos)+": "+d.Message)
		}
		keys, _ := action.Result.(keysRead)
		for key, pos := range keys {
			read[key] = place(pos)
		}
	}
	findings = append(findings, checkReads(params, read)...)
	slices.Sort(findings)
	return findings, nil
}

// report adds a finding at node, unless a comment excuses it.
func report(pass *analysis.Pass, file *ast.File, node ast.Node, format string, args ...any) {
	line := pass.Fset.Position(node.Pos()).Line
	for _, group := range file.Comments {
		for _, c := range group.List {
			reason, marked := strings.CutPrefix(c.Text, ignoreMark)
			if at := pass.Fset.Position(c.Pos()).Line; marked && strings.TrimSpace(reason) != "" && (at == line || at == line-1) {
				return
			}
		}
	}
	pass.Reportf(node.Pos(), format, args...)
}
