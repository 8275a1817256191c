package engine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/team"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/transporttest"
)

const capacity = 256

// ranks are engines that one goroutine advances in a random order, so each is paused wherever it can be.
type ranks struct {
	hosts   []int
	engines []*Engine
	random  *rand.Rand
	calls   uint64
}

func newRanks(hosts []int, connections bool, adjust func(*Config)) *ranks {
	rs := &ranks{hosts: hosts, random: rand.New(rand.NewPCG(1, 2))}
	// The queues are as short as a transport may make them.
	options := transporttest.Options{Capacity: capacity, Depth: plan.MinDepth, Connections: connections}
	if slices.Max(hosts) > 0 {
		options.Depth = transport.RemoteDepth
	}
	fabric := transporttest.NewFabric(options)
	// The members are not numbered densely, as in a view that has lost ranks.
	var members []int
	for rank := range hosts {
		members = append(members, 2*rank+1)
	}
	for rank := range hosts {
		config := Config{
			Leader: new(team.Leader), Relax: func() time.Duration { return 0 }, Members: members, Rank: rank, Links: transport.Set{fabric.Links(members[rank])},
			Capacity: func(transport.Mode) int { return capacity },
			Barrier:  algo.Barrier(rank, len(hosts), 3), Tier: kernels.Best(), Counters: new(observe.LinkCounters),
		}
		if adjust != nil {
			adjust(&config)
		}
		rs.engines = append(rs.engines, New(config))
	}
	return rs
}

// advance advances the started engines until all have ended or are blocked, and returns each one's last status and error.
func (rs *ranks) advance(engines []*Engine) ([]progress.Status, error) {
	statuses, errs := make([]progress.Status, len(engines)), make([]error, len(engines))
	for i := range statuses {
		statuses[i] = progress.Moved
	}
	for moved := true; moved; {
		moved = false
		for _, i := range rs.random.Perm(len(engines)) {
			if statuses[i] == progress.Moved || statuses[i] == progress.Blocked {
				statuses[i], errs[i] = engines[i].Advance(0)
				moved = moved || statuses[i] != progress.Blocked
			}
		}
	}
	return statuses, errors.Join(errs...)
}

// trial is one call on all ranks, on int32 elements.
type trial struct {
	collective tuning.Collective
	algorithm  tuning.Algorithm
	op         dtype.Op
	root       int
	count      int
	// counts, if not nil, gives a v-variant's count for the block that one rank sends another.
	counts func(from, to int) int
	factor int32 // It is 0 unless the call is scaled.
	stream bool
	direct bool
}

func value(rank, block, i int) int32 { return int32(rank*1_000_003 + block*10_007 + i) }

func (t *trial) blockCount(from, to int) int {
	if t.counts == nil {
		return t.count
	}
	return t.counts(from, to)
}

// input returns a rank's src, and where its blocks lie.
func (t *trial) input(rank, size int) (src []int32, edges []int) {
	blocks := []int{rank}
	if t.collective.SrcBlocks(true) == tuning.BlockPerRank {
		blocks = ranksUpTo(size)
	} else if plan.IsPartitioned(t.collective) {
		blocks = []int{0}
	}
	for _, block := range blocks {
		for i := range t.blockCount(rank, block) {
			src = append(src, value(rank, block, i))
		}
	}
	return src, t.edges(size, func(block int) int { return t.blockCount(t.owner(rank, block), block) })
}

// owner returns the rank whose count for a block goes into this rank's edges.
func (t *trial) owner(rank, block int) int {
	if t.collective == tuning.AllToAll {
		return rank
	}
	return block
}

func (t *trial) edges(size int, count func(block int) int) []int {
	if t.counts == nil {
		return nil
	}
	edges := []int{0}
	for block := range size {
		edges = append(edges, edges[block]+4*count(block))
	}
	return edges
}

func ranksUpTo(size int) (all []int) {
	for rank := range size {
		all = append(all, rank)
	}
	return all
}

// terms returns how many ranks, from the first on, contribute to a rank's reduction.
func (t *trial) terms(rank, size int) int {
	switch t.collective { //nolint:exhaustive // Only scans leave ranks out.
	case tuning.Scan:
		return rank + 1
	case tuning.ExclusiveScan:
		return rank
	}
	return size
}

// want computes a rank's dst from the definition of the collective.
func (t *trial) want(rank, size int) (dst []int32) {
	if t.collective.DstBlocks(rank == t.root) == tuning.NoBlock {
		return nil
	}
	block := rank
	if plan.IsPartitioned(t.collective) {
		block = 0
	}
	if t.collective.Reduces() {
		for i := range t.blockCount(block, block) {
			var sum int64
			for from := range t.terms(rank, size) {
				sum += int64(value(from, block, i) * max(t.factor, 1))
			}
			if t.op == dtype.Avg {
				sum /= int64(size)
			}
			dst = append(dst, int32(sum))
		}
		return dst
	}
	senders := []int{t.root}
	if t.collective.DstBlocks(true) == tuning.BlockPerRank {
		senders = ranksUpTo(size)
	}
	for _, from := range senders {
		if dstIsSingle, srcIsSingle := call.SingleBlock(t.collective); srcIsSingle && !dstIsSingle {
			block = from
		}
		for i := range t.blockCount(from, block) {
			dst = append(dst, value(from, block, i))
		}
	}
	return dst
}

// start compiles the trial for a rank and starts it, and returns the rank's dst.
func (rs *ranks) start(t *trial, rank int, p *Program) []int32 {
	size := len(rs.hosts)
	src, srcEdges := t.input(rank, size)
	dst := make([]int32, len(t.want(rank, size)))
	if t.collective == tuning.Broadcast {
		if rank == t.root {
			copy(dst, src)
		}
		src = dst
	}
	if p.shape.Bytes == 0 {
		shape := Shape{
			Collective: t.collective, Type: dtype.I32, Op: t.op, Protocol: tuning.Simple, Bytes: 4 * t.count,
			Partitioned: plan.IsPartitioned(t.collective), PerPair: t.counts != nil && t.collective == tuning.AllToAll,
			DiscardsResult: dst == nil || t.collective.DstBlocks(rank == t.root) == tuning.NoBlock,
			Scaled:         t.factor != 0, Stream: t.stream, Widens: t.op == dtype.Avg,
		}
		shape.Dst.Single, shape.Src.Single = call.SingleBlock(t.collective)
		shape.Src.Edges, shape.Dst.Edges = srcEdges, srcEdges
		if shape.PerPair {
			shape.Dst.Edges = t.edges(size, func(from int) int { return t.counts(from, rank) })
		}
		e := rs.engines[rank]
		var direct *plan.Plan
		if t.direct && e.config.Recovers && t.collective == tuning.AllReduce {
			direct = algo.DirectPull(rank, size)
		} else if t.direct {
			direct = algo.Direct(t.collective, rank, size, t.root)
		}
		e.Compile(p, &shape, algo.Build(algo.Request{Collective: t.collective, Algorithm: t.algorithm, Rank: rank, Root: t.root, Hosts: rs.hosts}), direct)
	}
	sig := plan.Signature{History: rs.calls}
	rs.engines[rank].Start(p, &sig, unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src)), plan.Factor{First: uint64(t.factor)})
	return dst
}

// check makes a call twice with the same programs, on new buffers, and checks every rank's result. It returns the programs.
func (rs *ranks) check(test *testing.T, t trial) []Program {
	test.Helper()
	programs := make([]Program, len(rs.engines))
	for range 2 {
		rs.calls++
		var dsts [][]int32
		for rank := range rs.engines {
			dsts = append(dsts, rs.start(&t, rank, &programs[rank]))
		}
		statuses, err := rs.advance(rs.engines)
		if err != nil || slices.Max(statuses) != progress.Idle {
			test.Fatalf("%+v: the statuses are %v (%v)", t, statuses, err)
		}
		for rank, e := range rs.engines {
			e.Finish(false)
			if !slices.Equal(dsts[rank], t.want(rank, len(rs.hosts))) {
				test.Fatalf("%+v: rank %d has a wrong result", t, rank)
			}
		}
	}
	return programs
}

func eachSetup(t *testing.T, test func(t *testing.T, rs *ranks)) {
	for _, hosts := range [][]int{{0}, {0, 0}, {0, 0, 0}, {0, 0, 1, 1, 2}} {
		for _, connections := range []bool{false, true} {
			for _, plain := range []string{"no rank", "rank 0", "all ranks"} {
				t.Run(fmt.Sprintf("hosts %v, connections %t, plain on %s", hosts, connections, plain), func(t *testing.T) {
					rs := newRanks(hosts, connections, nil)
					for rank, e := range rs.engines {
						// Plain leaves out stages, which only ranks on different hosts must agree on.
						e.Plain = plain == "all ranks" || plain == "rank 0" && rank == 0 && slices.Max(hosts) == 0
					}
					test(t, rs)
				})
			}
		}
	}
}

func TestEveryMethodGivesTheDefinedResult(t *testing.T) {
	eachSetup(t, func(t *testing.T, rs *ranks) {
		for _, collective := range tuning.Collectives() {
			for _, algorithm := range collective.Algorithms() {
				for _, count := range []int{0, 1, 7, capacity / 4, 1001} {
					base := trial{collective: collective, algorithm: algorithm, count: count, stream: count%2 == 1}
					if collective.HasRoot() {
						base.root = len(rs.hosts) / 2
					}
					rs.check(t, base)
					if collective.Reduces() && !collective.IsScan() {
						scaled, widened := base, base
						scaled.factor, widened.op = 3, dtype.Avg
						rs.check(t, scaled)
						rs.check(t, widened)
					}
				}
			}
		}
	})
}

func TestVVariants(t *testing.T) {
	const longest = 500
	eachSetup(t, func(t *testing.T, rs *ranks) {
		byBlock := func(_, block int) int { return []int{longest, 0, 3, 130, 64}[block] }
		byPair := func(from, to int) int { return []int{longest, 0, 3, 130, 64, 65, 1}[(3*from+to)%7] }
		for _, algorithm := range []tuning.Algorithm{tuning.OneShot, tuning.Ring} {
			rs.check(t, trial{collective: tuning.AllGather, algorithm: algorithm, count: longest, counts: byBlock})
			rs.check(t, trial{collective: tuning.ReduceScatter, algorithm: algorithm, count: longest, counts: byBlock})
			rs.check(t, trial{collective: tuning.ReduceScatter, algorithm: algorithm, count: longest, counts: byBlock, op: dtype.Avg})
		}
		for _, algorithm := range []tuning.Algorithm{tuning.OneShot, tuning.Pairwise} {
			rs.check(t, trial{collective: tuning.AllToAll, algorithm: algorithm, count: longest, counts: byPair})
		}
	})
}

func TestEqualPassesAreStoredOnce(t *testing.T) {
	programs := newRanks([]int{0, 0}, false, nil).check(t, trial{collective: tuning.AllReduce, algorithm: tuning.TwoShot, count: 100_001})
	if c := &programs[0].messages; len(c.runs) > 3 || !c.isFirstWindow {
		t.Errorf("the program has %d runs, and isFirstWindow is %t", len(c.runs), c.isFirstWindow)
	}
}

func TestCallLongerThanAWindow(t *testing.T) {
	const size = 40
	rs := newRanks(make([]int, size), false, nil)
	// Each block ends in another segment, so that no two passes are alike.
	counts := func(_, block int) int { return (block + 1) * capacity / 2 }
	programs := rs.check(t, trial{collective: tuning.AllGather, algorithm: tuning.OneShot, count: counts(0, size-1), counts: counts})
	if programs[0].messages.isFirstWindow {
		t.Error("the call fits in one window")
	}
}

func TestWidenedCallOfSeveralParts(t *testing.T) {
	rs := newRanks([]int{0, 0}, false, nil)
	rs.check(t, trial{collective: tuning.AllReduce, algorithm: tuning.Ring, op: dtype.Avg, count: widenedBytes/8 + 77})
}

func TestBlockedCallNamesThePeerAndGoesOnLater(t *testing.T) {
	rs := newRanks([]int{0, 0}, false, nil)
	call := &trial{collective: tuning.AllReduce, algorithm: tuning.OneShot, count: 5}
	var programs [2]Program
	dst := rs.start(call, 0, &programs[0])
	statuses, err := rs.advance(rs.engines[:1])
	if e := rs.engines[0]; statuses[0] != progress.Blocked || err != nil || e.Awaited() != e.config.Members[1] {
		t.Fatalf("alone, the status is %v (%v), waiting for rank %d", statuses[0], err, e.Awaited())
	}
	rs.start(call, 1, &programs[1])
	if statuses, err := rs.advance(rs.engines); slices.Max(statuses) != progress.Idle || !slices.Equal(dst, call.want(0, 2)) {
		t.Errorf("together, the statuses are %v (%v), and dst is %v", statuses, err, dst)
	}
}

func TestMessageOfAnotherCallIsAMismatch(t *testing.T) {
	rs := newRanks([]int{0, 0}, false, nil)
	var programs [2]Program
	for rank := range programs {
		rs.calls++
		rs.start(&trial{collective: tuning.AllReduce, algorithm: tuning.OneShot, count: 5}, rank, &programs[rank])
	}
	statuses, err := rs.advance(rs.engines)
	if !errors.As(err, new(*transport.Mismatch)) || slices.Min(statuses) != progress.NeedsCheck {
		t.Errorf("the statuses are %v (%v)", statuses, err)
	}
}
