package algo

import (
	"fmt"
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/verify"
)

// placement puts n ranks on hosts.
type placement struct {
	name string
	host func(rank, n int) int
}

var (
	singleHost = placement{"single host", func(int, int) int { return 0 }}
	onePerHost = placement{"one per host", func(rank, _ int) int { return rank }}
	// adjacent placements have each host's ranks together.
	adjacent = []placement{
		singleHost,
		onePerHost,
		{"two halves", func(rank, n int) int { return 2 * rank / n }},
		{"hosts of 2", func(rank, _ int) int { return rank / 2 }},
		{"hosts of 8", func(rank, _ int) int { return rank / 8 }},
	}
	placements = slices.Concat(adjacent, []placement{
		{"interleaved on 3", func(rank, _ int) int { return rank % 3 }},
		{"interleaved on 4", func(rank, _ int) int { return rank % 4 }},
		{"hosts of 2, 3, 4...", func(rank, _ int) (host int) {
			for ; rank >= host+2; host++ {
				rank -= host + 2
			}
			return host
		}},
		{"rank 0 alone on the last host", func(rank, n int) int {
			if rank == 0 {
				return (n + 3) / 5
			}
			return (rank - 1) / 5
		}},
	})
)

func (l placement) hosts(n int) []int {
	hosts := make([]int, n)
	for rank := range hosts {
		hosts[rank] = l.host(rank, n)
	}
	return hosts
}

// binding gives a rank's NUMA node.
type binding func(rank int) int

var bindings = []binding{
	nil,
	func(rank int) int { return rank % 2 },
	func(rank int) int { return rank / 4 % 2 },
	func(rank int) int { return rank*rank%7%4 - 1 }, // uneven, and some unbound
	func(rank int) int { return rank / 2 % 4 },
}

func (b binding) nodes(n int) (nodes []int) {
	for rank := 0; b != nil && rank < n; rank++ {
		nodes = append(nodes, b(rank))
	}
	return nodes
}

func methods() (all []method) {
	for _, c := range tuning.Collectives() {
		for _, a := range c.Algorithms() {
			all = append(all, method{c, a})
		}
	}
	return all
}

func (m method) String() string { return fmt.Sprintf("%v/%v", m.collective, m.algorithm) }

func smallSizes() []int {
	sizes := []int{127}
	for n := 64; n >= 1; n-- {
		sizes = append(sizes, n)
	}
	slices.Reverse(sizes)
	return sizes
}

func roots(c tuning.Collective, n int) []int {
	switch {
	case !c.HasRoot():
		return []int{0}
	case n > 12:
		return []int{0, n / 3, n - 1}
	}
	return onePerHost.hosts(n)
}

func eachRank(n int, build func(rank int) *plan.Plan) []*plan.Plan {
	plans := make([]*plan.Plan, n)
	for rank := range plans {
		plans[rank] = build(rank)
	}
	return plans
}

func buildAll(r Request) []*plan.Plan {
	return eachRank(len(r.Hosts), func(rank int) *plan.Plan {
		r.Rank = rank
		return Build(r)
	})
}

// checkMethod verifies the plans under the strictest demands that a call can
// make of them. It also checks that the estimate's MessageChunks leaves room for their messages.
func checkMethod(t *testing.T, m method, l placement, n, root int, compress bool) {
	t.Helper()
	c, a, hosts := m.collective, m.algorithm, l.hosts(n)
	// To save time, each size is tested with only one way to bind ranks.
	plans := buildAll(Request{Collective: c, Algorithm: a, Root: root, Hosts: hosts,
		Nodes: bindings[(n+root)%len(bindings)].nodes(n), Caches: bindings[n/3%len(bindings)].nodes(n), Compress: compress})
	call := verify.Call{
		Collective: c, Root: root, Hosts: hosts, Compress: compress, ReducesOnce: ReducesOnce(a), FoldsInRankOrder: FoldsInRankOrder(c, a),
		VVariant: c == tuning.AllGather || c == tuning.ReduceScatter || c.HasVVariant() && !Relays(a),
	}
	if err := verify.Check(call, plans); err != nil {
		t.Fatalf("%d ranks, %s, %+v: %v", n, l.name, call, err)
	}
	if chunks := Estimate(c, a, PlacementOf(hosts)).MessageChunks; chunks < plans[0].MessageChunks && !compress {
		t.Fatalf("%d ranks, %s: the estimate's MessageChunks is %d, the plan's %d", n, l.name, chunks, plans[0].MessageChunks)
	}
}

func checkBarrier(t *testing.T, n int) {
	t.Helper()
	for _, radix := range []int{2, 3, 8, 33} {
		checkBarrierOfRadix(t, n, radix)
	}
}

func checkBarrierOfRadix(t *testing.T, n, radix int) {
	t.Helper()
	plans := eachRank(n, func(rank int) *plan.Plan { return Barrier(rank, n, radix) })
	if err := verify.Check(verify.Call{Collective: tuning.Barrier}, plans); err != nil {
		t.Fatalf("%d ranks: %v", n, err)
	}
	hosts := make([]int, n)
	for rank := range hosts {
		hosts[rank] = rank * rank % 11
	}
	numbers := map[int]int{}
	for rank, host := range hosts {
		if _, ok := numbers[host]; !ok {
			numbers[host] = len(numbers)
		}
		hosts[rank] = numbers[host]
	}
	plans = eachRank(n, func(rank int) *plan.Plan { return HostBarrier(rank, hosts, radix) })
	if err := verify.Check(verify.Call{Collective: tuning.Barrier}, plans); err != nil {
		t.Fatalf("hosts %v: %v", hosts, err)
	}
}

var directCollectives = []tuning.Collective{tuning.AllReduce, tuning.Broadcast, tuning.AllGather, tuning.ReduceScatter, tuning.AllToAll}

func checkDirect(t *testing.T, n int) {
	t.Helper()
	for _, c := range directCollectives {
		for _, root := range roots(c, n) {
			call := verify.Call{
				Collective: c, Root: root, Direct: true, ReducesOnce: true,
				VVariant: c == tuning.AllGather || c == tuning.ReduceScatter, OutOfPlace: c == tuning.AllToAll,
			}
			if err := verify.Check(call, eachRank(n, func(rank int) *plan.Plan { return Direct(c, rank, n, root) })); err != nil {
				t.Fatalf("%d ranks, %+v: %v", n, call, err)
			}
		}
	}
}

func TestPlansExistForWhatTheSpecLists(t *testing.T) {
	for _, c := range tuning.Collectives() {
		for _, a := range tuning.Algorithms() {
			built := Build(Request{Collective: c, Algorithm: a, Hosts: singleHost.hosts(2)}) != nil
			if listed := slices.Contains(c.Algorithms(), a); built != listed {
				t.Errorf("%v by %v: has a plan: %t, in the spec: %t", c, a, built, listed)
			}
		}
		if built := Direct(c, 0, 2, 0) != nil; built != slices.Contains(directCollectives, c) {
			t.Errorf("%v has a direct plan: %t", c, built)
		}
	}
}

func TestPlansVerify(t *testing.T) {
	for _, m := range methods() {
		t.Run(m.String(), func(t *testing.T) {
			t.Parallel()
			for _, n := range smallSizes() {
				// To save time, each larger size is tested with only two placements.
				chosen := []placement{singleHost, placements[1+n%(len(placements)-1)]}
				if m.algorithm == tuning.Hierarchy || n <= 20 {
					chosen = placements
				}
				if m.collective.IsScan() {
					chosen = chosen[1:2] // Its plans go by rank alone.
				}
				for _, l := range chosen {
					for _, root := range roots(m.collective, n) {
						checkMethod(t, m, l, n, root, false)
					}
					if m == (method{tuning.AllReduce, tuning.Hierarchy}) {
						checkMethod(t, m, l, n, 0, true)
					}
				}
			}
		})
	}
}

func TestBarrierVerifies(t *testing.T) {
	for _, n := range smallSizes() {
		checkBarrier(t, n)
	}
}

func TestDirectPlansVerify(t *testing.T) {
	for _, n := range smallSizes() {
		checkDirect(t, n)
	}
}

func TestOnlyMessagesBetweenHostsAreCompressed(t *testing.T) {
	for _, l := range placements {
		hosts := l.hosts(16)
		for rank, p := range buildAll(Request{Collective: tuning.AllReduce, Algorithm: tuning.Hierarchy, Hosts: hosts, Compress: true}) {
			for i, s := range p.Steps {
				for _, o := range s.Dsts {
					if crosses := hosts[o.Rank] != hosts[rank]; crosses != (o.Place == plan.Compressed) {
						t.Fatalf("%s: rank %d, step %d: %+v crosses hosts: %t", l.name, rank, i, o, crosses)
					}
				}
			}
		}
	}
}

func TestInnerMembersOfOneTreeAreLeavesOfTheOther(t *testing.T) {
	for _, n := range append(smallSizes(), 1023, 1024, 1025) {
		r := Request{Hosts: onePerHost.hosts(n)}
		trees := []tree{doubleTree(r, 0), doubleTree(r, 1)}
		for rank := range n {
			if trees[0][rank].child != none && trees[1][rank].child != none {
				t.Fatalf("%d ranks: rank %d has children in both trees", n, rank)
			}
			for _, tree := range trees {
				depth := 0
				for above := tree[rank].parent; above != none; above = tree[above].parent {
					depth++
				}
				if depth > treeDepth(n) {
					t.Fatalf("%d ranks: rank %d is at depth %d", n, rank, depth)
				}
			}
		}
	}
}

func TestBruckSplitsLongMessages(t *testing.T) {
	most := int(tuning.BruckBlocks.Value())
	for _, c := range []tuning.Collective{tuning.AllGather, tuning.ReduceScatter} {
		for _, n := range []int{3*most + 5, 7*most + 3} {
			checkMethod(t, method{c, tuning.Bruck}, placements[3], n, 0, false)
			if chunks := Build(Request{Collective: c, Algorithm: tuning.Bruck, Hosts: onePerHost.hosts(n)}).MessageChunks; chunks != most {
				t.Errorf("%v on %d hosts: MessageChunks is %d", c, n, chunks)
			}
		}
	}
}
