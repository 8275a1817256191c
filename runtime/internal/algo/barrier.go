package algo

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// Barrier returns a rank's plan for the dissemination barrier with a radix r of at least 2. In round k each rank
// signals the ranks that are 1 to r-1 times r^k places after it, and waits for those that are as far before it.
func Barrier(rank, size, radix int) *plan.Plan {
	b := newBuilder(rank, size)
	b.disseminate(radix)
	return b.Plan
}

// HostBarrier returns a rank's plan for a barrier in which only the first rank of
// each host, its leader, talks to other hosts. The loss of any other rank
// therefore makes no new connection necessary.
func HostBarrier(rank int, hosts []int, radix int) *plan.Plan {
	byHost := ByHost(hosts)
	if len(byHost) == 1 {
		return Barrier(rank, len(hosts), radix)
	}
	b := newBuilder(rank, len(hosts))
	local := byHost[hosts[rank]]
	leader, others := local[0], local[1:]
	if rank != leader {
		b.signal(leader)
		b.await(leader)
		return b.Plan
	}
	leaders := make([]int, len(byHost))
	for host, ranks := range byHost {
		leaders[host] = ranks[0]
	}
	b.await(others...)
	b.subgroup(leaders).disseminate(radix)
	b.signal(others...)
	// A leader that is alone on its host has nobody to wait for or to signal there.
	b.Steps = slices.DeleteFunc(b.Steps, func(s plan.Step) bool { return len(s.Srcs)+len(s.Dsts) == 0 })
	return b.Plan
}

func (b *builder) disseminate(radix int) {
	for step := 1; step < b.size(); step *= radix {
		var after, before []int
		for d := step; d < min(step*radix, b.size()); d += step {
			after, before = append(after, b.index(d)), append(before, b.index(-d))
		}
		b.signal(after...)
		b.await(before...)
	}
}

// BarrierCost is the cost of Barrier within a host.
func BarrierCost(size, radix int) (c Cost) {
	for step := 1; step < size; step *= radix {
		c.Local.Hops++
		c.Messages += float64(min(radix-1, (size-1)/step))
	}
	return c
}

// signal adds a step that sends an empty message to each of the members.
func (b *builder) signal(members ...int) { b.step(0, nil, b.emptyMessages(members)) }

// await adds a step that receives an empty message from each of the members.
func (b *builder) await(members ...int) { b.step(0, b.emptyMessages(members), nil) }

func (b *builder) emptyMessages(members []int) []plan.Operand {
	var operands []plan.Operand
	for _, member := range members {
		operands = append(operands, b.peer(member, 0))
	}
	return operands
}
