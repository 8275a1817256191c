package tune

import (
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
)

func TestTablesHoldOnlyWhereTheyAreAllowed(t *testing.T) {
	four := param.Case{Collective: tuning.AllReduce, Ranks: 4, Hosts: 1}
	choose := func(s Settings, typ dtype.Type) [3]string {
		s.AlgorithmTable = param.Table{four: {{Name: "Ring"}, {From: 1000, Name: "Tree"}}}
		s.ProtocolTable = param.Table{four: {{Name: "Simple"}, {From: 1000, Name: "LL"}}}
		tuner, err := New(filled(s))
		if err != nil {
			t.Fatal(err)
		}
		c := tuning.AllReduce
		return [3]string{tuner.Algorithm(c, 8, typ, dtype.Sum).String(), tuner.Algorithm(c, large, typ, dtype.Sum).String(), tuner.Protocol(c, 1000).String()}
	}
	for name, c := range map[string]struct{ got, want [3]string }{
		"its case":      {choose(Settings{Placement: even(1, 4)}, dtype.F32), [3]string{"Ring", "Tree", "LL"}},
		"other ranks":   {choose(Settings{Placement: even(1, 3)}, dtype.F32), [3]string{"OneShot", "TwoShot", "Simple"}},
		"narrow floats": {choose(Settings{Placement: even(1, 4)}, dtype.BF16), [3]string{"OneShot", "TwoShot", "LL"}},
		"deterministic": {choose(Settings{Placement: even(1, 4), Deterministic: true}, dtype.F32), [3]string{"OneShot", "TwoShot", "LL"}},
		"selections":    {choose(Settings{Placement: even(1, 4), Algorithms: only("Ring"), Protocols: only("Simple")}, dtype.F32), [3]string{"Ring", "Ring", "Simple"}},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}

func TestSizesBeyondAnEntryKeepTheEstimates(t *testing.T) {
	c := tuning.AllReduce
	four := param.Case{Collective: c, Ranks: 4, Hosts: 1}
	s := filled(Settings{Placement: even(1, 4)})
	estimated, err := New(s)
	if err != nil {
		t.Fatal(err)
	}
	s.AlgorithmTable, s.ProtocolTable = param.Table{four: {{Name: "Tree"}, {From: 96}}}, param.Table{four: {{Name: "LL"}, {From: 96}}}
	tuner, err := New(s)
	if err != nil {
		t.Fatal(err)
	}
	for _, bytes := range []int64{0, 95, 96, 4 << 10, 64 << 10, large} {
		a, p := estimated.Algorithm(c, bytes, dtype.F32, dtype.Sum), estimated.Protocol(c, bytes)
		if bytes < 96 {
			a, p = tuning.Tree, tuning.LL
		}
		why := tuner.WhyAlgorithm(c, bytes, dtype.F32, dtype.Sum) + tuner.WhyProtocol(c, bytes)
		if tuner.Algorithm(c, bytes, dtype.F32, dtype.Sum) != a || tuner.Protocol(c, bytes) != p || strings.Contains(why, "_TABLE") != (bytes < 96) {
			t.Errorf("%d B: want %v by %v; %s", bytes, a, p, why)
		}
	}
}

func TestLargeAllReducesFollowTheCaches(t *testing.T) {
	for _, c := range []struct {
		ranks, domains int
		want           tuning.Algorithm
	}{{64, 1, tuning.TwoShot}, {64, 8, tuning.Hierarchy}, {192, 24, tuning.Hierarchy}, {8, 8, tuning.TwoShot}, {2, 2, tuning.TwoShot}} {
		placement := even(1, c.ranks)
		placement.Domains = c.domains
		tuner, err := New(filled(Settings{Placement: placement}))
		if err != nil {
			t.Fatal(err)
		}
		if got := tuner.Algorithm(tuning.AllReduce, large, dtype.F32, dtype.Sum); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestOnlyTheUsersHierarchyRulesOutDirect(t *testing.T) {
	placement := even(1, 8)
	placement.Domains = 2
	table := param.Table{{Collective: tuning.AllReduce, Ranks: 8, Hosts: 1}: {{Name: "Hierarchy"}}}
	for name, c := range map[string]struct {
		settings Settings
		want     bool
	}{
		"estimated":    {Settings{Placement: placement}, true},
		"one of two":   {Settings{Placement: placement, Algorithms: only("TwoShot", "Hierarchy")}, true},
		"the only one": {Settings{Placement: placement, Algorithms: only("Hierarchy")}, false},
		"in a table":   {Settings{Placement: placement, AlgorithmTable: table}, false},
	} {
		tuner := newTuner(t, c.settings)
		a, direct := tuner.Algorithm(tuning.AllReduce, large, dtype.I32, dtype.Sum), tuner.Direct(tuning.AllReduce, large, dtype.I32, dtype.Sum)
		if tuner.Direct(tuning.AllReduce, large, dtype.F32, dtype.Sum) {
			t.Errorf("%s: floats would be added in another order than the hierarchy's", name)
		}
		if a != tuning.Hierarchy || direct != c.want {
			t.Errorf("%s: got %v, and direct is %t", name, a, direct)
		}
	}
}
