package tune

import (
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

const small, large = 8, 1 << 30

var (
	placements = []algo.Placement{
		even(1, 1), even(1, 2), even(1, 5), even(1, 64), even(2, 4), even(7, 1), even(128, 8), even(2048, 8),
		algo.PlacementOf(placed(8, 4, 1)),
	}
	toBFloat16 = map[dtype.Type]dtype.Type{dtype.F32: dtype.BF16}
)

// placed gives each rank's host, for hosts of these sizes.
func placed(sizes ...int) (hosts []int) {
	for host, size := range sizes {
		hosts = append(hosts, slices.Repeat([]int{host}, size)...)
	}
	return hosts
}

func even(hosts, each int) algo.Placement {
	return algo.PlacementOf(placed(slices.Repeat([]int{each}, hosts)...))
}

func sizes() []int64 {
	all := []int64{0}
	for bytes := int64(1); bytes < 1<<40; bytes *= 2 {
		all = append(all, bytes, bytes*3/2)
	}
	return all
}

// chosen lists the collectives that have algorithms.
func chosen() []tuning.Collective {
	return filter(tuning.Collectives(), func(c tuning.Collective) bool { return c.Algorithms() != nil })
}

// only is a setting that names no collective.
func only(names ...string) param.Selection {
	s := param.Selection{}
	for _, c := range tuning.Collectives() {
		s[c] = names
	}
	return s
}

// filled gives the settings that a test leaves out values that restrict nothing.
func filled(s Settings) Settings {
	s.RanksPerCore = max(s.RanksPerCore, 1)
	if s.MaxMessageChunks == 0 {
		s.MaxMessageChunks = s.Placement.Ranks
	}
	if s.Usable == nil {
		s.Usable = tuning.Protocols()
	}
	return s
}

func newTuner(t *testing.T, s Settings) *Tuner {
	t.Helper()
	tuner, err := New(filled(s))
	if err != nil {
		t.Fatalf("%+v: %v", s, err)
	}
	return tuner
}

func TestForcedAlgorithmHoldsWhereItExists(t *testing.T) {
	for _, placement := range placements {
		free := newTuner(t, Settings{Placement: placement})
		for _, a := range tuning.Algorithms() {
			forced := newTuner(t, Settings{Placement: placement, Algorithms: only(a.String())})
			for _, c := range chosen() {
				for _, typ := range []dtype.Type{dtype.F32, dtype.BF16} {
					for _, bytes := range sizes() {
						want := a
						if !slices.Contains(c.Algorithms(), a) {
							want = free.Algorithm(c, bytes, typ, dtype.Sum)
						}
						if got := forced.Algorithm(c, bytes, typ, dtype.Sum); got != want {
							t.Fatalf("%+v with %v: %v of %d bytes of %v uses %v, not %v", placement, a, c, bytes, typ, got, want)
						}
					}
				}
			}
		}
	}
}

func TestSelectionForOneCollectiveLeavesTheOthers(t *testing.T) {
	tuner := newTuner(t, Settings{Placement: even(1, 4), Algorithms: param.Selection{tuning.AllReduce: {"Ring"}}, Protocols: param.Selection{tuning.AllReduce: {"Simple"}}})
	if a, p := tuner.Algorithm(tuning.AllReduce, small, dtype.F32, dtype.Sum), tuner.Protocol(tuning.AllReduce, small); a != tuning.Ring || p != tuning.Simple {
		t.Errorf("all-reduce uses %v and %v", a, p)
	}
	if a, p := tuner.Algorithm(tuning.AllGather, small, dtype.F32, dtype.Sum), tuner.Protocol(tuning.AllGather, small); a != tuning.OneShot || p != tuning.LL {
		t.Errorf("all-gather uses %v and %v", a, p)
	}
}

func TestProtocols(t *testing.T) {
	const ll, ll128, simple = tuning.LL, tuning.LL128, tuning.Simple
	type substitutes = [3]tuning.Protocol // by the spec's choice
	for _, test := range []struct {
		settings Settings
		want     substitutes
	}{
		{Settings{}, substitutes{ll, ll128, simple}},
		{Settings{Protocols: only("LL")}, substitutes{ll, ll, ll}},
		{Settings{Protocols: only("LL128")}, substitutes{ll128, ll128, ll128}},
		{Settings{Protocols: only("Simple")}, substitutes{simple, simple, simple}},
		{Settings{Protocols: only("LL", "LL128")}, substitutes{ll, ll128, ll128}},
		{Settings{Usable: []tuning.Protocol{ll, simple}}, substitutes{ll, simple, simple}},
		{Settings{Usable: []tuning.Protocol{ll, simple}, Protocols: only("LL", "LL128")}, substitutes{ll, ll, ll}},
	} {
		test.settings.Placement = even(1, 4)
		tuner := newTuner(t, test.settings)
		for _, c := range tuning.Collectives() {
			for _, bytes := range sizes() {
				p, _ := tuning.SHM.Protocol(bytes)
				if got := tuner.Protocol(c, bytes); got != test.want[p] {
					t.Fatalf("%+v: %v of %d bytes uses %v, not %v", test.settings, c, bytes, got, test.want[p])
				}
			}
		}
	}
}

func TestProtocolFollowsTheRangesOfTheLink(t *testing.T) {
	const ll, ll128, simple = tuning.LL, tuning.LL128, tuning.Simple
	bytes := [4]int64{8, 48, 4 << 10, 64 << 10}
	for name, test := range map[string]struct {
		settings Settings
		want     [4]tuning.Protocol
	}{
		"one rank":               {Settings{Placement: even(1, 1)}, [4]tuning.Protocol{ll, simple, simple, simple}},
		"hosts with local peers": {Settings{Placement: even(2, 4)}, [4]tuning.Protocol{ll, simple, simple, simple}},
		"TCP between hosts":      {Settings{Placement: even(4, 1)}, [4]tuning.Protocol{simple, simple, simple, simple}},
		"TCP on one host":        {Settings{Placement: even(1, 4), LocalTCP: true}, [4]tuning.Protocol{simple, simple, simple, simple}},
		"RoCE between hosts":     {Settings{Placement: even(4, 1), Network: tuning.RoCE}, [4]tuning.Protocol{ll, ll, ll, ll128}},
	} {
		tuner := newTuner(t, test.settings)
		for i, want := range test.want {
			if got := tuner.Protocol(tuning.AllReduce, bytes[i]); got != want {
				t.Errorf("%s: %d bytes use %v, not %v", name, bytes[i], got, want)
			}
		}
	}
}

func TestSendFollowsTheRangesOfItsOwnLink(t *testing.T) {
	tuner := newTuner(t, Settings{Placement: even(2, 4)})
	for _, link := range tuning.Links() {
		for _, bytes := range sizes() {
			want, _ := link.Protocol(bytes)
			if got := tuner.ProtocolOn(link, tuning.Send, bytes); got != want {
				t.Errorf("%d bytes on %v use %v, not %v", bytes, link, got, want)
			}
		}
	}
}

func TestEstimatesUseTheClassOfTheNetwork(t *testing.T) {
	estimate := func(s Settings, bytes int64) int64 {
		s.Placement = even(4, 1)
		s = filled(s)
		return newNetworkTime(tuning.AllReduce, algo.Estimate(tuning.AllReduce, tuning.Ring, s.Placement), &s).at(bytes)
	}
	for _, bytes := range []int64{small, large} {
		tcp, roce := estimate(Settings{}, bytes), estimate(Settings{Network: tuning.RoCE}, bytes)
		if named := estimate(Settings{Network: tuning.TCP}, bytes); named != tcp || roce >= tcp {
			t.Errorf("%d bytes take %d ps by default, %d on TCP and %d on RoCE", bytes, tcp, named, roce)
		}
	}
}

func TestSettingsThatLeaveNothingAreRefused(t *testing.T) {
	for _, test := range []struct {
		settings Settings
		code     errcode.Code
		names    string
	}{
		{Settings{Usable: []tuning.Protocol{tuning.LL, tuning.Simple}, Protocols: only("LL128")}, errcode.Unsupported, "GOCCL_PROTO"},
		{Settings{Deterministic: true, Algorithms: only("Ring")}, errcode.InvalidArgument, "GOCCL_ALGO"},
		{Settings{Deterministic: true, WireTypes: toBFloat16}, errcode.InvalidArgument, "GOCCL_DETERMINISTIC"},
		{Settings{MaxMessageChunks: 3, Algorithms: only("Bruck")}, errcode.InvalidArgument, "GOCCL_BUFFSIZE"},
	} {
		test.settings.Placement = even(2, 4)
		if _, err := New(filled(test.settings)); err == nil || fault.From(err).Code != test.code || !strings.Contains(err.Error(), test.names) {
			t.Errorf("%+v: got %v, want %v naming %s", test.settings, err, test.code, test.names)
		}
	}
}

func TestReductionsRoundOnceWherePromised(t *testing.T) {
	for _, placement := range placements {
		usual := newTuner(t, Settings{Placement: placement})
		deterministic := newTuner(t, Settings{Placement: placement, Deterministic: true})
		restricted := newTuner(t, Settings{Placement: placement, Deterministic: true, Algorithms: only("OneShot", "Ring")})
		for _, c := range chosen() {
			for _, typ := range dtype.Types() {
				for _, bytes := range sizes() {
					expect := func(what string, holds bool) {
						if !holds {
							t.Fatalf("%+v: %v of %d bytes of %v: %s", placement, c, bytes, typ, what)
						}
					}
					got := usual.Algorithm(c, bytes, typ, dtype.Sum)
					if c.IsScan() && !typ.IsNarrowFloat() {
						expect("deterministic, it leaves rank order", algo.FoldsInRankOrder(c, deterministic.Algorithm(c, bytes, typ, dtype.Sum)))
					} else if c.Reduces() {
						expect("deterministic, it reduces more than once", algo.ReducesOnce(deterministic.Algorithm(c, bytes, typ, dtype.Sum)))
						expect("deterministic, it uses the ring", restricted.Algorithm(c, bytes, typ, dtype.Sum) == tuning.OneShot)
					} else {
						expect("deterministic mode changes the choice", deterministic.Algorithm(c, bytes, typ, dtype.Sum) == got)
					}
					if c.Reduces() && typ.IsNarrowFloat() && placement.Hosts == 1 {
						expect("it rounds more than once", algo.ReducesOnce(got))
					} else if c.Reduces() && typ == dtype.C128 {
						chunks := algo.Estimate(c, got, placement).MessageChunks
						expect("a chunk has no room for an element", chunks == 1 || 2*chunks <= filled(Settings{Placement: placement}).MaxMessageChunks)
					} else if _, growth := plan.Widening(typ, dtype.Sum); growth == 1 || !c.Reduces() {
						expect("the type changes the choice", got == usual.Algorithm(c, bytes, dtype.I32, dtype.Sum))
					}
				}
			}
		}
	}
}

func TestChoicesFitInAMessage(t *testing.T) {
	for _, placement := range placements {
		for _, most := range []int{1, 4, 100} {
			tuner := newTuner(t, Settings{Placement: placement, MaxMessageChunks: most})
			for _, c := range chosen() {
				for _, bytes := range sizes() {
					if a := tuner.Algorithm(c, bytes, dtype.F32, dtype.Sum); algo.Estimate(c, a, placement).MessageChunks > most {
						t.Fatalf("%+v: %v of %d bytes uses %v, whose messages exceed %d chunks", placement, c, bytes, a, most)
					}
				}
			}
		}
	}
}

func TestSharedMemoryChoiceHasTheLowestEstimate(t *testing.T) {
	for _, placement := range filter(placements, func(s algo.Placement) bool { return s.Hosts == 1 }) {
		for _, ranksPerCore := range []int{1, 2, 32} {
			s := filled(Settings{Placement: placement, RanksPerCore: ranksPerCore})
			tuner := newTuner(t, s)
			for _, c := range chosen() {
				total := func(a tuning.Algorithm, bytes int64) *big.Int {
					p := sharedMemoryTime(algo.Estimate(c, a, placement), &s)
					if p.fixed < 0 || p.perKiB < 0 {
						t.Fatalf("%+v: %v by %v has time %+v", s, c, a, p)
					}
					sum := new(big.Int).Mul(big.NewInt(p.perKiB), big.NewInt(bytes))
					return sum.Add(sum, new(big.Int).Lsh(big.NewInt(p.fixed), 10))
				}
				probes := sizes()
				for _, r := range tuner.collectives[c].algorithms.usual.table()[1:] {
					probes = append(probes, r.from-1, r.from, r.from+1)
				}
				for _, bytes := range probes {
					got := tuner.Algorithm(c, bytes, dtype.F32, dtype.Sum)
					for _, a := range c.Algorithms() {
						if !algo.SavesConnections(c, a) && total(a, bytes).Cmp(total(got, bytes)) < 0 {
							t.Fatalf("%+v: %v of %d bytes uses %v, but %v is cheaper", s, c, bytes, got, a)
						}
					}
				}
			}
		}
	}
}

func TestPicksAreSensible(t *testing.T) {
	type oneOf = []tuning.Algorithm
	for _, test := range []struct {
		placement algo.Placement
		c         tuning.Collective
		bytes     int64
		want      oneOf
	}{
		{even(1, 2), tuning.AllReduce, small, oneOf{tuning.OneShot}},
		{even(1, 2), tuning.AllReduce, large, oneOf{tuning.TwoShot}},
		{even(1, 8), tuning.AllReduce, small, oneOf{tuning.OneShot}},
		{even(1, 8), tuning.AllReduce, large, oneOf{tuning.TwoShot}},
		{even(2, 4), tuning.AllReduce, large, oneOf{tuning.Hierarchy, tuning.Ring, tuning.HalvingDoubling}},
		{even(2, 4), tuning.AllGather, large, oneOf{tuning.Ring}},
		{even(2, 4), tuning.ReduceScatter, large, oneOf{tuning.Ring}},
		{even(2, 4), tuning.Broadcast, large, oneOf{tuning.Hierarchy, tuning.Binomial, tuning.Ring}},
		{even(1, 1024), tuning.AllReduce, small, oneOf{tuning.Tree, tuning.HalvingDoubling}},
		{even(1, 1024), tuning.Broadcast, small, oneOf{tuning.Binomial}},
		{even(1, 1024), tuning.Reduce, small, oneOf{tuning.Binomial}},
		{even(1, 1024), tuning.AllGather, small, oneOf{tuning.Bruck}},
		{even(128, 8), tuning.AllReduce, 1 << 20, oneOf{tuning.Tree, tuning.HalvingDoubling, tuning.Hierarchy}},
		{even(128, 8), tuning.AllReduce, large, oneOf{tuning.Hierarchy, tuning.Ring, tuning.Tree}},
		{even(128, 8), tuning.AllToAll, large, oneOf{tuning.OneShot, tuning.Pairwise}},
		{even(128, 8), tuning.AllReduce, small, oneOf{tuning.Tree, tuning.HalvingDoubling, tuning.Hierarchy}},
		{even(2048, 8), tuning.AllReduce, small, oneOf{tuning.Tree, tuning.HalvingDoubling, tuning.Hierarchy}},
	} {
		if got := newTuner(t, Settings{Placement: test.placement}).Algorithm(test.c, test.bytes, dtype.F32, dtype.Sum); !slices.Contains(test.want, got) {
			t.Errorf("%+v: %v of %d bytes uses %v, not one of %v", test.placement, test.c, test.bytes, got, test.want)
		}
	}
}

func TestAllToAllVNeverRelays(t *testing.T) {
	for _, placement := range placements {
		for _, a := range tuning.Algorithms() {
			got, p := newTuner(t, Settings{Placement: placement, Algorithms: only(a.String()), Protocols: only("LL")}).PerPair(tuning.AllToAll)
			if !slices.Contains(tuning.AllToAll.Algorithms(), got) || algo.Relays(got) || a == tuning.Pairwise && got != a || p != tuning.LL {
				t.Errorf("%+v with %v: got %v and %v", placement, a, got, p)
			}
		}
	}
}

func TestGatherVAndScatterVNeverRelay(t *testing.T) {
	tuner := newTuner(t, Settings{Placement: even(512, 8), Algorithms: only("Binomial")})
	for _, c := range []tuning.Collective{tuning.Gather, tuning.Scatter} {
		if got, _ := tuner.PerPair(c); got != tuning.OneShot {
			t.Errorf("%v: got %v", c, got)
		}
	}
}

func TestFunctionsAreAppliedInRankOrder(t *testing.T) {
	for _, placement := range placements {
		for _, a := range tuning.Algorithms() {
			tuner := newTuner(t, Settings{Placement: placement, Algorithms: only(a.String())})
			for _, c := range filter(chosen(), tuning.Collective.Reduces) {
				for _, r := range tuner.collectives[c].algorithms.of(c, dtype.F16, plan.FuncOp).table() {
					if !algo.FoldsInRankOrder(c, r.choice) {
						t.Errorf("%+v with %v: %v uses %v", placement, a, c, r.choice)
					}
				}
			}
		}
	}
}

func TestWire(t *testing.T) {
	from, hosts := tuning.CompressFrom.Value(), even(4, 2)
	on := newTuner(t, Settings{Placement: hosts, WireTypes: toBFloat16})
	for _, c := range tuning.Collectives() {
		for _, typ := range dtype.Types() {
			for _, op := range dtype.Ops() {
				for _, bytes := range []int64{from - 1, from} {
					want := c == tuning.AllReduce && typ == dtype.F32 && (op == dtype.Sum || op == dtype.Avg) && bytes == from
					if wire, ok := on.Wire(c, bytes, typ, op); ok != want || ok && wire != dtype.BF16 {
						t.Errorf("%v of %d bytes of %v with %v: got %v, %t", c, bytes, typ, op, wire, ok)
					}
				}
			}
		}
	}
	for name, s := range map[string]Settings{
		"not asked for":       {Placement: hosts},
		"one host":            {Placement: even(1, 8), WireTypes: toBFloat16},
		"hierarchy forbidden": {Placement: hosts, WireTypes: toBFloat16, Algorithms: only("Ring")},
		"hierarchy too wide":  {Placement: hosts, WireTypes: toBFloat16, MaxMessageChunks: 3},
	} {
		if wire, ok := newTuner(t, s).Wire(tuning.AllReduce, large, dtype.F32, dtype.Sum); ok {
			t.Errorf("%s: travels as %v", name, wire)
		}
	}
}

func TestDirect(t *testing.T) {
	others := []tuning.Collective{tuning.Broadcast, tuning.AllGather, tuning.ReduceScatter, tuning.AllToAll}
	all := append([]tuning.Collective{tuning.AllReduce}, others...)
	from, host := tuning.DirectFrom.Value(), even(1, 4)
	for _, test := range []struct {
		settings Settings
		want     []tuning.Collective
	}{
		{Settings{Placement: host}, all},
		{Settings{Placement: host, Deterministic: true}, all},
		{Settings{Placement: host, Algorithms: only("TwoShot"), Protocols: only("Simple")}, all},
		{Settings{Placement: host, Algorithms: only("OneShot")}, others},
		{Settings{Placement: host, Algorithms: only("Ring", "Pairwise")}, nil},
		{Settings{Placement: host, Protocols: only("LL", "LL128")}, nil},
		{Settings{Placement: even(1, 1)}, nil},
		{Settings{Placement: even(2, 2)}, nil},
	} {
		tuner := newTuner(t, test.settings)
		for _, c := range tuning.Collectives() {
			if below, at := tuner.Direct(c, from-1, dtype.F32, dtype.Sum), tuner.Direct(c, from, dtype.F32, dtype.Sum); below || at != slices.Contains(test.want, c) {
				t.Errorf("%+v: %v is direct below the threshold: %t, at it: %t", test.settings, c, below, at)
			}
		}
	}
}

// With one rank on each host TwoShot moves as many elements as the others, and needs no wider type.
func TestEstimatesCountWidening(t *testing.T) {
	tuner := newTuner(t, Settings{Placement: even(4, 1)})
	if got := tuner.Algorithm(tuning.AllReduce, large, dtype.F8E4M3, dtype.Sum); !algo.ReducesOnce(got) {
		t.Errorf("got %v, which would send float32", got)
	}
}
