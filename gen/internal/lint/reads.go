package lint

import (
	"fmt"
	"go/ast"
	"go/types"
	"path/filepath"
	"strings"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"
)

const (
	module     = "github.com/goccl/goccl/"
	configPath = module + "runtime/config"
	paramPath  = module + "generated/param"
	tuningPath = module + "generated/tuning"
)

// reads maps the Go names of generated constants to one place that reads each.
type reads struct{ params, tuning map[string]string }

// findReads looks at the product's code. Tests and generated code are no readers.
//
// Any use of a tuning constant reads it. A parameter is read only where its constant is
// passed to one of config's functions, or is used inside config: naming it in a message,
// or setting it for a child process, reads nothing.
func findReads(root string, loaded []*packages.Package) reads {
	r := reads{params: map[string]string{}, tuning: map[string]string{}}
	for _, p := range loaded {
		if strings.HasPrefix(p.PkgPath, module+"generated/") || strings.HasPrefix(p.PkgPath, module+"testsuite/") {
			continue
		}
		// collect adds to places the constants of one package that a node uses.
		collect := func(places map[string]string, from string, within ast.Node) {
			for node := range ast.Preorder(within) {
				id, _ := node.(*ast.Ident)
				c, isConst := p.TypesInfo.Uses[id].(*types.Const)
				if isConst && c.Pkg() != nil && c.Pkg().Path() == from {
					at := p.Fset.Position(id.Pos())
					places[c.Name()] = fmt.Sprintf("%s:%d", strings.TrimPrefix(at.Filename, root+string(filepath.Separator)), at.Line)
				}
			}
		}
		for _, file := range p.Syntax {
			collect(r.tuning, tuningPath, file)
			if p.PkgPath == configPath {
				collect(r.params, paramPath, file)
				continue
			}
			for node := range ast.Preorder(file) {
				call, isCall := node.(*ast.CallExpr)
				if isCall && readsValue(typeutil.StaticCallee(p.TypesInfo, call)) {
					collect(r.params, paramPath, call)
				}
			}
		}
	}
	return r
}

// readsValue reports whether f is a function of package config that reads a parameter.
// Load is not one, since keys are passed to it in order to set them.
func readsValue(f *types.Func) bool {
	return f != nil && f.Pkg() != nil && f.Pkg().Path() == configPath && f.Name() != "Load"
}
