package comm

import (
	"slices"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/engine"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// crew is who runs a communicator's collectives, and with what. Plans number its members by seat.
type crew struct {
	// team is the communicator's own group or, with recovery on, that of the ranks that are left.
	team   *membership.Group
	roster blueprint // by seat
	seat   int
	engine *engine.Engine

	barrier *plan.Plan
	plans   map[planKey]*plan.Plan
	// The last plan is at hand without a look in the map.
	lastKey  planKey
	lastPlan *plan.Plan

	explained []choice // in the log
}

type planKey struct {
	collective tuning.Collective
	algorithm  tuning.Algorithm
	variant    variant
	root       int32
}

type variant uint16

const (
	plainPlan variant = iota
	compressedPlan
	directPlan
)

// enlist has an attached group run the collectives from now on.
func (c *Comm) enlist(team *membership.Group, roster blueprint) {
	team.SetCallerWaits(c.queue.isAwaited)
	seat := slices.Index(team.Members(), c.rank)
	c.crew = crew{team: team, roster: roster, seat: seat, barrier: algo.Barrier(seat, len(roster.hosts)), plans: map[planKey]*plan.Plan{}}
	c.engine, c.prepared = engine.New(seat, c.tier, &c.roster.layout, team, c.crowding, &c.meter.LinkCounters), prepared{}
	if c.recovery != nil {
		c.engine.Acknowledged, c.barrier = true, algo.HostBarrier(seat, roster.hosts)
	}
}

func (c *crew) plan(collective tuning.Collective, algorithm tuning.Algorithm, root int, variant variant) *plan.Plan {
	key := planKey{collective, algorithm, variant, int32(root)}
	if key == c.lastKey {
		return c.lastPlan
	}
	p := c.plans[key]
	if p == nil {
		switch {
		case variant == directPlan && collective == tuning.AllReduce && c.engine.Acknowledged:
			p = algo.DirectPull(c.seat, len(c.roster.hosts))
		case variant == directPlan:
			p = algo.Direct(collective, c.seat, len(c.roster.hosts), root)
		default:
			p = algo.Build(algo.Request{
				Collective: collective, Algorithm: algorithm, Rank: c.seat, Root: root,
				Hosts: c.roster.hosts, Nodes: c.roster.nodes, Caches: c.roster.caches, Compress: variant == compressedPlan,
			})
		}
		c.plans[key] = p
		c.engine.Connect(p)
	}
	c.lastKey, c.lastPlan = key, p
	return p
}
