package algo

import (
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/tuning"
)

// crossing sums up the messages between hosts, or between the nodes of a host.
type crossing struct {
	edges  map[[2]int]bool // sender and receiver
	chunks int
}

func crossings(r Request) (hosts, nodes crossing) { return crossingsOf(r, r.Nodes) }

func crossingsOf(r Request, places []int) (hosts, nodes crossing) {
	hosts.edges, nodes.edges = map[[2]int]bool{}, map[[2]int]bool{}
	for rank, p := range buildAll(r) {
		for _, s := range p.Steps {
			for _, o := range s.Dsts {
				c := &hosts
				if r.Hosts[o.Rank] == r.Hosts[rank] {
					c = &nodes
					if places[o.Rank] == places[rank] {
						continue
					}
				}
				c.edges[[2]int{rank, int(o.Rank)}] = true
				c.chunks += int(s.Count)
			}
		}
	}
	return hosts, nodes
}

// eachLayout runs a test on requests that have Hosts and Nodes, and tells it how many hosts and nodes there are.
func eachLayout(test func(r Request, hosts, nodes int)) {
	for _, n := range []int{2, 7, 16, 24, 33} {
		for _, l := range placements {
			for _, b := range bindings[1:] {
				r, seen := Request{Hosts: l.hosts(n), Nodes: b.nodes(n)}, map[[2]int]bool{}
				for rank := range n {
					seen[[2]int{r.Hosts[rank], r.Nodes[rank]}] = true
				}
				test(r, slices.Max(r.Hosts)+1, len(seen))
			}
		}
	}
}

func TestRingsEnterEachHostAndNodeOnce(t *testing.T) {
	eachLayout(func(r Request, hosts, nodes int) {
		wantHosts, wantNodes := hosts, nodes-hosts
		if hosts == 1 {
			wantHosts = 0
			if nodes > 1 {
				wantNodes = nodes
			}
		}
		for _, r.Collective = range []tuning.Collective{tuning.AllReduce, tuning.AllGather, tuning.ReduceScatter} {
			r.Algorithm = tuning.Ring
			if h, n := crossings(r); len(h.edges) != wantHosts || len(n.edges) != wantNodes {
				t.Fatalf("%+v: %d edges between hosts and %d between nodes, not %d and %d", r, len(h.edges), len(n.edges), wantHosts, wantNodes)
			}
		}
	})
}

func TestChainsAndTreesEnterEachHostAndNodeOnce(t *testing.T) {
	eachLayout(func(r Request, hosts, nodes int) {
		for _, m := range methods() {
			if !m.collective.HasRoot() || ReducesOnce(m.algorithm) {
				continue
			}
			r.Collective, r.Algorithm = m.collective, m.algorithm
			for _, r.Root = range roots(m.collective, len(r.Hosts)) {
				if h, n := crossings(r); len(h.edges) != hosts-1 || len(n.edges) != nodes-hosts {
					t.Fatalf("%+v: %d edges between %d hosts, and %d between %d nodes", r, len(h.edges), hosts, len(n.edges), nodes)
				}
			}
		}
	})
}

// The least that an all-reduce can do is to send the buffer into and out of all hosts, or nodes, but one.
func TestAllReducesCrossTheLeastData(t *testing.T) {
	eachLayout(func(r Request, hosts, nodes int) {
		r.Collective = tuning.AllReduce
		for _, r.Algorithm = range []tuning.Algorithm{tuning.Tree, tuning.Hierarchy} {
			if r.Algorithm == tuning.Tree && hosts == 1 {
				continue
			}
			buffer := Build(r).Chunks
			if h, n := crossings(r); h.chunks != 2*(hosts-1)*buffer || n.chunks != 2*(nodes-hosts)*buffer {
				t.Fatalf("%+v: of %d chunks, %d cross between hosts and %d between nodes", r, buffer, h.chunks, n.chunks)
			}
		}
	})
}

// This test counts the data that crosses between caches as the others count that between nodes.
func TestPlansEnterEachCacheOnce(t *testing.T) {
	eachLayout(func(r Request, hosts, nodes int) {
		r.Caches = bindings[3].nodes(len(r.Hosts))
		domains, count := slices.Clone(r.Nodes), map[[2]int]bool{}
		for rank, cache := range r.Caches {
			domains[rank] = 10*domains[rank] + cache
			count[[2]int{r.Hosts[rank], domains[rank]}] = true
		}
		for m, each := range map[method]int{{tuning.AllReduce, tuning.Hierarchy}: 2, {tuning.Broadcast, tuning.Hierarchy}: 1, {tuning.Reduce, tuning.Binomial}: 1} {
			r.Collective, r.Algorithm, r.Root = m.collective, m.algorithm, len(r.Hosts)/2
			each *= Build(r).Chunks
			_, betweenNodes := crossings(r)
			if _, all := crossingsOf(r, domains); all.chunks != each*(len(count)-hosts) || betweenNodes.chunks != each*(nodes-hosts) {
				t.Fatalf("%+v: %d chunks cross between %d caches, and %d between %d nodes", r, all.chunks, len(count), betweenNodes.chunks, nodes)
			}
		}
	})
}

func TestHalvingPairsTheClosestRanksFirst(t *testing.T) {
	r := Request{Collective: tuning.AllReduce, Algorithm: tuning.HalvingDoubling}
	for rank := range 32 {
		r.Hosts, r.Nodes = append(r.Hosts, rank%4), append(r.Nodes, rank/4%2)
	}
	if h, n := crossings(r); h.chunks != 2*3*32 || n.chunks != 2*4*32 {
		t.Errorf("of 32 chunks, %d cross between hosts and %d between nodes", h.chunks, n.chunks)
	}
}

func TestRanksThatTalkAcrossHostsAreSpreadOverNodes(t *testing.T) {
	r := Request{
		Collective: tuning.AllReduce,
		Hosts:      []int{0, 0, 0, 0, 0, 0, 1, 1},
		Nodes:      []int{0, 0, 0, 1, 1, 1, 0, 0},
	}
	for _, r.Algorithm = range []tuning.Algorithm{tuning.Tree, tuning.Hierarchy} {
		var senders [2]int
		hosts, _ := crossings(r)
		for edge := range hosts.edges {
			if r.Hosts[edge[0]] == 0 {
				senders[r.Nodes[edge[0]]]++
			}
		}
		if senders != [2]int{1, 1} {
			t.Errorf("%v: the nodes have %v senders", r.Algorithm, senders)
		}
	}
}

func TestEachHopBetweenHostsIsAStage(t *testing.T) {
	eachLayout(func(r Request, _, _ int) {
		r.Collective = tuning.AllReduce
		for _, r.Algorithm = range []tuning.Algorithm{tuning.Tree, tuning.Hierarchy} {
			last := 0
			for _, p := range buildAll(r) {
				last = max(last, p.Stages())
			}
			if cost := Estimate(r.Collective, r.Algorithm, PlacementOf(r.Hosts)); float64(last) != cost.Remote.Hops || cost.Overlap != last+1 {
				t.Fatalf("%+v: the last stage is %d, and the estimate %+v", r, last, cost)
			}
		}
	})
}
