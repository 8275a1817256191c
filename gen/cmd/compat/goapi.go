package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

// allowed matches what apidiff calls breaking and goccl does not promise: the
// release's number, and the methods of the interface that each backend adds to.
var allowed = regexp.MustCompile(`^\./generated/(version\.Release: value changed |backend\.Handler\[R any\]\.\w+: added$)`)

// constraints are those of element types. Each admits all that the ones before it do.
var constraints = []string{"Element", "Reducible", "any"}

var changedGeneric = regexp.MustCompile(`: changed from func\[T (\w+)\](.*) to func\[T (\w+)\](.*)$`)

// onlyWidens reports whether a change lets a function take more element types, which apidiff calls breaking.
func onlyWidens(message string) bool {
	m := changedGeneric.FindStringSubmatch(message)
	if m == nil || m[2] != m[4] {
		return false
	}
	before := slices.Index(constraints, m[1])
	return before >= 0 && before < slices.Index(constraints, m[3])
}

func compareGo(t trees) (changes []change, err error) {
	before, after, err := both(t, readGo)
	if err != nil {
		return nil, err
	}
	for _, c := range apidiff.ModuleChanges(before, after).Changes {
		changes = append(changes, change{strings.TrimPrefix(c.Message, "./"), !c.Compatible && !allowed.MatchString(c.Message) && !onlyWidens(c.Message)})
	}
	return changes, nil
}

// readGo loads the packages that are promised to users, as they are on linux/amd64.
func readGo(root string) (*apidiff.Module, error) {
	config := &packages.Config{
		Mode:       packages.NeedName | packages.NeedFiles | packages.NeedModule,
		Dir:        root,
		Env:        append(os.Environ(), "GOOS=linux", "GOARCH=amd64", "CGO_ENABLED=0", "GOWORK=off"),
		BuildFlags: []string{"-trimpath"}, // so that both trees share the build cache
	}
	all, err := packages.Load(config, "./...")
	if err != nil {
		return nil, err
	}
	module := new(apidiff.Module)
	var public []string
	for _, p := range all {
		if p.Name != "main" && len(p.GoFiles) > 0 && !isPrivate(strings.TrimPrefix(p.PkgPath, p.Module.Path)) {
			module.Path = p.Module.Path
			public = append(public, p.PkgPath)
		}
	}
	if public == nil {
		return nil, errors.New("there is no package to import")
	}
	config.Mode = packages.NeedName | packages.NeedTypes
	loaded, err := packages.Load(config, public...)
	if err != nil {
		return nil, err
	}
	for _, p := range loaded {
		if len(p.Errors) > 0 {
			return nil, fmt.Errorf("%s does not compile: %w", p.PkgPath, p.Errors[0])
		}
		module.Packages = append(module.Packages, p.Types)
	}
	return module, nil
}

// unpromised are the folders that outsiders can import, but that the manual does not offer them.
var unpromised = []string{"/testsuite/", "/kernels/", "/runtime/foreign/", "/generated/tuning/"}

// isPrivate takes a package's path within the module.
func isPrivate(path string) bool {
	path += "/"
	return strings.Contains(path, "/internal/") ||
		slices.ContainsFunc(unpromised, func(folder string) bool { return strings.HasPrefix(path, folder) })
}
