package tune

import (
	"maps"
	"math/bits"
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// usualMessageChunks is MaxMessageChunks with the default GOCCL_BUFFSIZE and a few ranks on a host.
var usualMessageChunks = int(tuning.LowLatencyChunk.Value()) / plan.MaxRealSize

// algorithmsUsed lists the algorithms that a collective uses at any size, for any type.
func algorithmsUsed(t *Tuner, c tuning.Collective) (all []tuning.Algorithm) {
	for _, r := range slices.Concat(t.collectives[c].algorithms.usual.table(), t.collectives[c].algorithms.oneHop.table()) {
		if !slices.Contains(all, r.choice) {
			all = append(all, r.choice)
		}
	}
	return all
}

func TestConnectionsGrowAsTheLogarithm(t *testing.T) {
	for _, size := range [][2]int{{128, 8}, {1024, 1}, {100, 3}} {
		hosts := placed(slices.Repeat([]int{size[1]}, size[0])...)
		n := len(hosts)
		tuner := newTuner(t, Settings{Placement: algo.PlacementOf(hosts), MaxMessageChunks: usualMessageChunks})
		for _, rank := range []int{0, 1, n/2 - 1, n / 2, n / 3, n - 1} {
			all := map[int32]bool{}
			add := func(p *plan.Plan) int {
				peers := map[int32]bool{}
				for _, s := range p.Steps {
					for _, o := range slices.Concat(s.Srcs, s.Dsts) {
						if hosts[o.Rank] != hosts[rank] {
							peers[o.Rank] = true
						}
					}
				}
				maps.Copy(all, peers)
				return len(peers)
			}
			log := bits.Len(uint(n - 1))
			add(algo.Barrier(rank, n, 2))
			for _, c := range filter(chosen(), func(c tuning.Collective) bool { return c != tuning.AllToAll }) {
				for _, a := range algorithmsUsed(tuner, c) {
					// Many roots, the rank itself among them.
					for root := rank % 37; root < n; root += 37 {
						if peers := add(algo.Build(algo.Request{Collective: c, Algorithm: a, Rank: rank, Root: root, Hosts: hosts})); peers > 2*log {
							t.Fatalf("%v: %v by %v gives rank %d %d peers", size, c, a, rank, peers)
						}
						if !c.HasRoot() {
							break
						}
					}
				}
			}
			if len(all) > 5*log {
				t.Errorf("%v: rank %d has %d peers in all", size, rank, len(all))
			}
		}
	}
}

func TestLargeClustersKeepConnectionsFew(t *testing.T) {
	for _, s := range []Settings{
		{Placement: even(512, 8)}, {Placement: even(4096, 1)}, {Placement: even(2049, 8)}, {Placement: even(64, 64), MaxMessageChunks: 128},
		{Placement: even(64, 64), MaxMessageChunks: 1}, {Placement: even(4, 32), LocalTCP: true},
	} {
		if s.MaxMessageChunks == 0 {
			s.MaxMessageChunks = usualMessageChunks
		}
		tuner := newTuner(t, s)
		check := func(c tuning.Collective, a tuning.Algorithm) {
			cost := algo.Estimate(c, a, s.Placement)
			if cost.MessageChunks > s.MaxMessageChunks || c != tuning.AllToAll && (cost.Remote.FanOut > 0 || s.LocalTCP && cost.Local.FanOut > 0) {
				t.Errorf("%d ranks on %d hosts: %v uses %v, which costs %+v", s.Placement.Ranks, s.Placement.Hosts, c, a, cost)
			}
		}
		for _, c := range chosen() {
			for _, a := range algorithmsUsed(tuner, c) {
				check(c, a)
			}
			if a := tuner.Algorithm(c, small, dtype.F32, dtype.Sum); a == tuning.Ring && s.MaxMessageChunks > 1 && s.Placement.Hosts > 4 {
				t.Errorf("%d ranks on %d hosts: a small %v goes round the ring", s.Placement.Ranks, s.Placement.Hosts, c)
			}
		}
	}
}

func TestSharedMemoryNeedsNoAlgorithmThatSavesConnections(t *testing.T) {
	tuner := newTuner(t, Settings{Placement: even(1, 1024)})
	for _, c := range chosen() {
		for _, a := range algorithmsUsed(tuner, c) {
			if algo.SavesConnections(c, a) {
				t.Errorf("%v uses %v", c, a)
			}
		}
	}
}

// Between the sizes that the search tries, segments can tip the balance a little.
func TestNetworkChoiceIsNearTheLowestEstimate(t *testing.T) {
	for _, placement := range placements {
		for _, s := range []Settings{{}, {Bandwidth: 125e6, RanksPerCore: 2}, {Bandwidth: 100e9, NICs: 8}, {LocalTCP: true}, {Bandwidth: 1, NICs: 3}} {
			s.Placement = placement
			s = filled(s)
			if s.allShareMemory() {
				continue
			}
			for _, c := range chosen() {
				l := fastestOnNetwork(c, c.Algorithms(), 1, &s)
				times := map[tuning.Algorithm]*networkTime{}
				for _, a := range c.Algorithms() {
					times[a] = newNetworkTime(c, algo.Estimate(c, a, placement), &s)
				}
				for bytes := int64(0); bytes < 1<<30; bytes += bytes/3 + 1 {
					got := times[l.at(bytes)].at(bytes)
					for a, p := range times {
						if other := p.at(bytes); other < 0 || other < got-got/8 {
							t.Fatalf("%+v: %v of %d bytes takes %d by %v, but %d by %v", s, c, bytes, got, l.at(bytes), other, a)
						}
					}
				}
			}
		}
	}
}

func BenchmarkNew(b *testing.B) {
	hosts := placed(slices.Repeat([]int{8}, 128)...)
	for b.Loop() {
		if _, err := New(filled(Settings{Placement: algo.PlacementOf(hosts)})); err != nil {
			b.Fatal(err)
		}
	}
}
