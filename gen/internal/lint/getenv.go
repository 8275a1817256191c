package lint

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/analysis"
)

var variableReaders = []string{"os.Getenv", "os.LookupEnv", "os.ExpandEnv", "syscall.Getenv", "golang.org/x/sys/unix.Getenv"}

var getenv = &analysis.Analyzer{
	Name: "getenv",
	Doc:  "report code outside package config that reads an environment variable",
	Run: func(pass *analysis.Pass) (any, error) {
		if pass.Pkg.Path() == configPath {
			return nil, nil
		}
		for _, file := range pass.Files {
			for node := range ast.Preorder(file) {
				id, _ := node.(*ast.Ident)
				if f, ok := pass.TypesInfo.Uses[id].(*types.Func); ok && slices.Contains(variableReaders, f.FullName()) {
					report(pass, file, id, "%s outside package config: declare a parameter in the spec", f.FullName())
				}
			}
		}
		return nil, nil
	},
}
