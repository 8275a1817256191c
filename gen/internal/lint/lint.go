// Package lint finds rows of the spec that no code reads.
package lint

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/tools/go/packages"

	"github.com/goccl/goccl/gen/internal/spec"
)

// Run checks the spec's parameters, thresholds and links against the module at root.
// It returns the findings in order, each starting with its file and line.
func Run(root string, s *spec.Spec) ([]string, error) {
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
	findings := check(s, findReads(root, loaded))
	slices.Sort(findings)
	return findings, nil
}

func check(s *spec.Spec, r reads) (findings []string) {
	report := func(row spec.Entry, format string, args ...any) {
		findings = append(findings, row.Pos+": "+fmt.Sprintf(format, args...))
	}
	for _, p := range s.Params {
		place, isRead := r.params[p.GoName]
		switch {
		case p.Unused && isRead:
			report(p.Entry, "%s is marked unused, but %s reads it", p.Name, place)
		case !p.Unused && !isRead && p.Replacement == "":
			report(p.Entry, "nothing reads %s: use param.%s, or mark it unused", p.Name, p.GoName)
		}
	}
	checkTuning := func(row spec.Entry, goName string) {
		if _, isRead := r.tuning[goName]; !isRead {
			report(row, "nothing reads %s: use tuning.%s, or delete the row", row.Name, goName)
		}
	}
	for _, t := range s.Thresholds {
		checkTuning(t.Entry, t.GoName)
	}
	for _, l := range s.Links {
		checkTuning(l.Entry, l.GoName)
	}
	return findings
}
