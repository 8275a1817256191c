package lint

import (
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/gen/internal/fixture"
	"github.com/goccl/goccl/gen/internal/spec"
)

const user = `package user

import (
	"os"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/config"
)

func read(v *config.Values) {
	_ = config.Get(v, param.BuffSize)
	_, _ = config.Bind(param.TopoFile) // line 13
	_ = os.Setenv(string(param.Algo), "")
	_, _ = config.Load(map[string]string{string(param.Algo): ""})
	_ = tuning.Depth.Value() * tuning.TCP.Bandwidth()
}
`

const testHelper = `package helper

import "github.com/goccl/goccl/generated/tuning"

var _ = tuning.SpinTime
`

func TestRun(t *testing.T) {
	tree := fixture.CopyPackages(t, "./runtime/config", "./generated/...")
	tree.Write("user/user.go", user)
	tree.Write("testsuite/helper/helper.go", testHelper)
	entry := func(name string) spec.Entry { return spec.Entry{Name: name, Pos: "spec/x.cue:1"} }
	got, err := Run(tree.Root, &spec.Spec{
		Params: []spec.Param{
			{Entry: entry("GOCCL_BUFFSIZE"), GoName: "BuffSize"},
			{Entry: entry("GOCCL_RANK"), GoName: "Rank"}, // Package config reads this one itself.
			{Entry: entry("GOCCL_ALGO"), GoName: "Algo"},
			{Entry: entry("GOCCL_SHM_DISABLE"), GoName: "SHMDisable", Unused: true},
			{Entry: entry("GOCCL_TOPO_FILE"), GoName: "TopoFile", Unused: true},
			{Entry: entry("GOCCL_OLD"), GoName: "Old", Replacement: "GOCCL_RANK"},
		},
		Thresholds: []spec.Threshold{
			{Entry: entry("depth"), GoName: "Depth"},
			{Entry: entry("spin-time"), GoName: "SpinTime"},
		},
		Links: []spec.Link{
			{Member: spec.Member{Entry: entry("tcp"), GoName: "TCP"}},
			{Member: spec.Member{Entry: entry("roce"), GoName: "RoCE"}},
		},
	})
	want := []string{
		"spec/x.cue:1: GOCCL_TOPO_FILE is marked unused, but user/user.go:13 reads it",
		"spec/x.cue:1: nothing reads GOCCL_ALGO: use param.Algo, or mark it unused",
		"spec/x.cue:1: nothing reads roce: use tuning.RoCE, or delete the row",
		"spec/x.cue:1: nothing reads spin-time: use tuning.SpinTime, or delete the row",
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and\n%s\nwant\n%s", err, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestCodeThatDoesNotCompileIsNoPass(t *testing.T) {
	tree := fixture.Copy(t, "go.mod", "go.sum")
	tree.Write("user/user.go", "package user\n\nvar _ = missing\n")
	_, err := Run(tree.Root, &spec.Spec{})
	fixture.WantError(t, err, "undefined: missing")
}
