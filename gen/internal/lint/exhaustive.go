package lint

import (
	"go/ast"
	"go/types"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// exhaustive does not let a default stand for a member: it would take in each
// new one without anybody deciding so.
var exhaustive = &analysis.Analyzer{
	Name: "exhaustive",
	Doc:  "report a switch on one of the spec's enumerations that misses a member",
	Run: func(pass *analysis.Pass) (any, error) {
		for _, file := range pass.Files {
			if ast.IsGenerated(file) { // it follows the spec by construction
				continue
			}
			for node := range ast.Preorder(file) {
				if s, ok := node.(*ast.SwitchStmt); ok && s.Tag != nil {
					checkSwitch(pass, file, s)
				}
			}
		}
		return nil, nil
	},
}

func checkSwitch(pass *analysis.Pass, file *ast.File, s *ast.SwitchStmt) {
	enum, ok := types.Unalias(pass.TypesInfo.TypeOf(s.Tag)).(*types.Named)
	if !ok || enum.Obj().Pkg() == nil || !strings.HasPrefix(enum.Obj().Pkg().Path(), generatedPath) || enum.TypeArgs() != nil {
		return
	}
	covered := map[string]bool{}
	for _, clause := range s.Body.List {
		for _, label := range clause.(*ast.CaseClause).List {
			if value := pass.TypesInfo.Types[label].Value; value != nil {
				covered[value.ExactString()] = true
			}
		}
	}
	var missing []string
	pkg := enum.Obj().Pkg()
	for _, name := range pkg.Scope().Names() {
		member, ok := pkg.Scope().Lookup(name).(*types.Const)
		if ok && types.Identical(member.Type(), enum) && !covered[member.Val().ExactString()] {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		report(pass, file, s, "switch on %s.%s misses %s", pkg.Name(), enum.Obj().Name(), strings.Join(missing, ", "))
	}
}
