package logs

import (
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/param"
)

func TestSubsystemsMatchTheSpec(t *testing.T) {
	var names []string
	for _, s := range []Subsystem{Init, Coll, P2P, SHM, Net, Graph, Tuning, Env, Alloc, Bootstrap} {
		names = append(names, string(s))
	}
	all := param.Definitions()
	def := all[slices.IndexFunc(all, func(d param.Definition) bool { return d.Key == string(param.DebugSubsys) })]
	if !slices.Equal(names, def.Choices) {
		t.Errorf("the code has %v, and the spec %v", names, def.Choices)
	}
}
