package algo

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
)

// Barrier returns a rank's plan for the dissemination barrier. In round k each
// rank signals the rank 2^k places after it, and waits for the one 2^k places before it.
func Barrier(rank, size int) *plan.Plan {
	b := newBuilder(rank, size)
	b.disseminate()
	return b.Plan
}

// HostBarrier returns a rank's plan for a barrier in which only the first rank of
// each host, its leader, talks to other hosts. The loss of any other rank
// therefore makes no new connection necessary.
func HostBarrier(rank int, hosts []int) *plan.Plan {
	byHost := ByHost(hosts)
	if len(byHost) == 1 {
		return Barrier(rank, len(hosts))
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
	b.subgroup(leaders).disseminate()
	b.signal(others...)
	// A leader that is alone on its host has nobody to wait for or to signal there.
	b.Steps = slices.DeleteFunc(b.Steps, func(s plan.Step) bool { return len(s.Srcs)+len(s.Dsts) == 0 })
	return b.Plan
}

func (b *builder) disseminate() {
	for d := 1; d < b.size(); d *= 2 {
		b.signal(b.index(d))
		b.await(b.index(-d))
	}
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
