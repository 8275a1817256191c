package lint

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"reflect"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/types/typeutil"

	"github.com/goccl/goccl/gen/internal/spec"
)

// keysRead maps the keys that a package reads to one place each.
type keysRead map[string]token.Pos

// reads counts a key as read where its constant is given to one of config's
// functions, or is used inside config. Naming it in a message or setting it
// for a child process reads nothing.
var reads = &analysis.Analyzer{
	Name:       "reads",
	Doc:        "collect the parameters that a package reads",
	ResultType: reflect.TypeFor[keysRead](),
	Run: func(pass *analysis.Pass) (any, error) {
		keys := keysRead{}
		collect := func(root ast.Node) {
			for node := range ast.Preorder(root) {
				id, _ := node.(*ast.Ident)
				c, ok := pass.TypesInfo.Uses[id].(*types.Const)
				if ok && c.Pkg() != nil && c.Pkg().Path() == generatedPath+"param" && c.Val().Kind() == constant.String {
					keys[constant.StringVal(c.Val())] = id.Pos()
				}
			}
		}
		for _, file := range pass.Files {
			if pass.Pkg.Path() == configPath {
				collect(file)
				continue
			}
			for node := range ast.Preorder(file) {
				if call, ok := node.(*ast.CallExpr); ok && readsValue(typeutil.StaticCallee(pass.TypesInfo, call)) {
					collect(call)
				}
			}
		}
		return keys, nil
	},
}

// readsValue leaves out Load, to which keys are given in order to set them.
func readsValue(f *types.Func) bool {
	return f != nil && f.Pkg() != nil && f.Pkg().Path() == configPath && f.Name() != "Load"
}

// checkReads holds each parameter's unused flag to the truth.
func checkReads(params []spec.Param, read map[string]string) (findings []string) {
	for _, p := range params {
		switch at := read[p.Name]; {
		case p.Unused && at != "":
			findings = append(findings, fmt.Sprintf("%s: %s is marked unused, but %s reads it", p.Pos, p.Name, at))
		case !p.Unused && p.Replacement == "" && at == "":
			findings = append(findings, fmt.Sprintf("%s: nothing reads %s: use param.%s, or mark it unused", p.Pos, p.Name, p.GoName))
		}
	}
	return findings
}
