package comm

import (
	"slices"
	"sync"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/engine"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/observe/logs"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// planner chooses methods and keeps their programs, with the engine that runs them, for one set of members: the communicator's
// own group or, with recovery on, its present view. Plans number those members densely.
type planner struct {
	comm      *Comm
	group     *membership.Group
	topology  topology // By dense rank.
	denseRank int
	links     transport.Set
	engine    *engine.Engine

	barrier  *plan.Plan
	plans    map[planKey]*plan.Plan // It is nil until the first call.
	programs programCache
	logged   []choice // The choices that the log has explained.
}

type planKey struct {
	collective tuning.Collective
	algorithm  tuning.Algorithm
	variant    planVariant
	root       int32
}

type planVariant uint8

const (
	usualPlan planVariant = iota
	compressedPlan
	directPlan
)

// newPlanner takes an attached group.
func newPlanner(c *Comm, group *membership.Group, topology topology) *planner {
	x := &planner{comm: c, group: group, topology: topology}
	x.programs.last = &noProgram
	x.denseRank = slices.Index(group.Members(), c.rank)
	x.barrier = x.sharedPlan(planKey{collective: tuning.Barrier})
	counters := &c.record.Collectives.LinkCounters
	x.links = group.Endpoints.Links(transport.Collectives, counters)
	x.links.UseTeam(c.loop.Leader())
	x.engine = engine.New(engine.Config{
		Members:  group.Members(),
		Rank:     x.denseRank,
		Links:    x.links,
		Capacity: func(m transport.Mode) int { return x.topology.layout.Capacity(transport.Collectives, m) },
		Memory:   group.Endpoints.PeerMemory(),
		Barrier:  x.barrier,
		Recovers: c.recovery != nil,
		Tier:     c.tier,
		Leader:   c.loop.Leader(),
		Relax:    c.loop.Relax,
		Counters: counters,
	})
	group.CallMonitor.IsAwaited = c.collectives.isAwaited
	return x
}

// compile fills e for a checked call: it has the tuner choose a method, and the engine compile that method's plan.
func (x *planner) compile(e *cachedProgram, a *call.Args) {
	tuner := x.topology.tuner
	shape, count := x.shapeOf(e, a)
	bytes := int64(shape.Bytes)
	var algorithm tuning.Algorithm
	switch {
	case a.Collective == tuning.Barrier:
		shape.Protocol = tuning.LL
	case shape.PerPair:
		algorithm, shape.Protocol = tuner.PerPair(a.Collective)
		if a.Collective.HasRoot() {
			shape.BlockProtocols = tuner
		}
	default:
		algorithm = tuner.Algorithm(a.Collective, bytes, a.Type, a.Op)
		shape.Protocol = tuner.Protocol(a.Collective, bytes)
	}
	shape.Wire, shape.Compress = tuner.Wire(a.Collective, bytes, a.Type, a.Op)
	if shape.Compress {
		algorithm = tuning.Hierarchy
	}
	if a.Combiner != nil && !x.engine.Carries(shape.Protocol, shape.OperandSize) {
		algorithm, shape.SplitsOperands = tuning.OneShot, true
	}
	_, growth := plan.Widening(a.Type, a.Op)
	reducesOnce := algo.ReducesOnce(algorithm) && len(x.topology.hosts) > 1
	shape.SharesFactors = a.Scaled && growth > 1 && reducesOnce && bytes >= tuning.ShareFactorsFrom.Value()
	hasPartials := a.Scaled && !shape.SharesFactors || shape.Compress || algo.SendsPartials(algorithm, len(x.topology.hosts))
	shape.Widens = a.Collective.Reduces() && growth > 1 && hasPartials
	if x.comm.observer.Log.InfoEnabled(logs.Tuning) {
		x.logChoice(a, &shape, algorithm)
	}

	var messages, direct *plan.Plan
	switch {
	case a.Collective == tuning.Barrier:
		messages = x.barrier
	case shape.Compress:
		messages = x.plan(planKey{a.Collective, algorithm, compressedPlan, 0})
	default:
		messages = x.plan(planKey{a.Collective, algorithm, usualPlan, int32(a.Root)})
		if tuner.Direct(a.Collective, bytes, a.Type, a.Op) && !a.VVariant && !a.Split {
			direct = x.plan(planKey{a.Collective, 0, directPlan, int32(a.Root)})
		}
	}
	x.engine.Compile(&e.program, &shape, messages, direct)
	e.sign(a, &shape, count, algorithm)
}

// shapeOf describes a call's buffers, and returns the count for its signature. The edges of a v-variant are kept in e.
func (x *planner) shapeOf(e *cachedProgram, a *call.Args) (shape engine.Shape, count int) {
	size := a.Type.Size()
	shape = engine.Shape{
		Collective:     a.Collective,
		Type:           a.Type,
		Op:             a.Op,
		Scaled:         a.Scaled,
		Partitioned:    plan.IsPartitioned(a.Collective),
		PerPair:        a.VVariant && plan.HasPairCounts(a.Collective),
		DiscardsResult: a.Collective.DstBlocks(a.Root == x.denseRank) == tuning.NoBlock,
	}
	shape.Dst.Single, shape.Src.Single = call.SingleBlock(a.Collective)
	shape.Dst.Separate = a.Separate && !shape.Dst.Single
	shape.Src.Separate = a.Separate && !shape.Src.Single
	// In place, the lines to be written have just been read into the cache, so streaming would gain nothing.
	isFresh := a.Dst.Data != a.Src.Data || a.Collective == tuning.Broadcast
	shape.Stream = isFresh && int64(a.Dst.Count*size) >= x.comm.streamFrom
	if a.Combiner != nil {
		shape.ElementSize, shape.OperandSize, shape.Stream = a.ElementSize(), a.Width*a.ElementSize(), false
	}

	count = a.Src.Count
	switch {
	case a.VVariant:
		e.dstEdges, e.srcEdges = edgesOf(e.dstEdges, a.DstCounts, size), edgesOf(e.srcEdges, a.SrcCounts, size)
		if len(a.SrcCounts) == 0 {
			// Away from the root, a rank has one block and no list of counts.
			shape.Bytes = a.Src.Count * size
			if shape.Dst.Single {
				shape.Bytes = a.Dst.Count * size
			}
			return shape, 0
		}
		shape.Dst.Edges, shape.Src.Edges = e.dstEdges, e.srcEdges
		shape.Bytes = max(slices.Max(a.DstCounts), slices.Max(a.SrcCounts)) * size
		if shape.PerPair {
			return shape, 0
		}
		return shape, max(count, a.Dst.Count)
	case shape.Dst.Single:
		count = a.Dst.Count
	case a.Collective == tuning.AllToAll:
		count /= len(x.topology.hosts)
	}
	shape.Bytes = count * size
	return shape, count
}

// edgesOf overwrites edges with where each block starts, in bytes, and where the last one ends.
func edgesOf(edges, counts []int, size int) []int {
	edges = append(edges[:0], 0)
	for i, count := range counts {
		edges = append(edges, edges[i]+count*size)
	}
	return edges
}

func (x *planner) plan(key planKey) *plan.Plan {
	if p := x.plans[key]; p != nil {
		return p
	}
	p := x.sharedPlan(key)
	if x.plans == nil {
		x.plans = map[planKey]*plan.Plan{}
	}
	x.plans[key] = p
	x.engine.Connect(p)
	return p
}

// sharedPlans has the first few plans that the communicators of one topology have built. Nobody changes a plan.
type sharedPlans struct {
	mu    sync.Mutex
	plans map[sharedPlanKey]*plan.Plan
}

type sharedPlanKey struct {
	planKey
	denseRank int32
	recovers  bool
}

// maxSharedPlans bounds the memory that outlives the communicators.
const maxSharedPlans = 64

// sharedPlan builds a plan, unless another communicator of the topology has.
func (x *planner) sharedPlan(key planKey) *plan.Plan {
	shared, sharedKey := x.topology.plans, sharedPlanKey{key, int32(x.denseRank), x.comm.recovery != nil}
	shared.mu.Lock()
	defer shared.mu.Unlock()
	p := shared.plans[sharedKey]
	if p == nil {
		p = x.build(key)
		if len(shared.plans) < maxSharedPlans {
			shared.plans[sharedKey] = p
		}
	}
	return p
}

func (x *planner) build(key planKey) (p *plan.Plan) {
	t := &x.topology
	switch {
	case key.collective == tuning.Barrier && x.comm.recovery != nil:
		p = algo.HostBarrier(x.denseRank, t.hosts, t.tuner.BarrierRadix())
	case key.collective == tuning.Barrier:
		p = algo.Barrier(x.denseRank, len(t.hosts), t.tuner.BarrierRadix())
	case key.variant == directPlan && key.collective == tuning.AllReduce && x.comm.recovery != nil:
		p = algo.DirectPull(x.denseRank, len(t.hosts))
	case key.variant == directPlan:
		p = algo.Direct(key.collective, x.denseRank, len(t.hosts), int(key.root))
	default:
		p = algo.Build(algo.Request{
			Collective: key.collective, Algorithm: key.algorithm, Rank: x.denseRank, Root: int(key.root),
			Hosts: t.hosts, Nodes: t.nodes, Caches: t.caches, Compress: key.variant == compressedPlan,
		})
	}
	return p
}
