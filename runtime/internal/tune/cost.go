package tune

import (
	"cmp"
	"math"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// hopLatency returns the nanoseconds that one message takes on a link, including
// the time for which its receiver waits for a core.
func (s *Settings) hopLatency(link tuning.Link) int64 {
	return int64(link.Latency()) + int64(s.RanksPerCore-1)*tuning.ContextSwitchTime.Value()
}

// sharedMemoryTime estimates a call whose ranks all share memory. Segments are short there, so it ignores them.
func sharedMemoryTime(cost algo.Cost, s *Settings) linearTime {
	cpu := fixedTime(cost.Messages+cost.PipelineFill, tuning.MessageCost.Value())
	cpu = cpu.plus(transferTime(cost.Memory, tuning.SHM.Bandwidth()))
	cpu = cpu.plus(transferTime(cost.CrossDomain, tuning.DomainBandwidth.Value()))
	latency := fixedTime(cost.Local.Hops, s.hopLatency(tuning.SHM))
	return latency.plus(cpu.times(int64(s.RanksPerCore)))
}

// networkTime estimates a call in which some ranks share no memory. Each linearTime is for one segment.
type networkTime struct {
	path linearTime // the longest chain of messages, if nothing is in its way
	cpu  linearTime // how long the busiest core works
	nic  linearTime // how long the busiest NIC works
	// inFlight is the part of path in which both that core and that NIC are idle.
	inFlight linearTime
	// systemCalls is the part of path that is spent in system calls, in which the NIC is idle too.
	systemCalls linearTime
	// skew is the time of the hops after the first, if several ranks of a host make them.
	skew linearTime
	// cpuCoalescing and nicCoalescing are what small messages save by sharing system calls.
	cpuCoalescing, nicCoalescing linearTime

	growth  int64 // the bytes in messages for each byte of the call
	overlap int64 // how many segments can be under way at once
	isRing  bool

	// These decide how a call is divided into segments. The plan has no steps.
	collective tuning.Collective
	plan       plan.Plan
	capacity   int
	isPair     bool
}

func newNetworkTime(c tuning.Collective, cost algo.Cost, s *Settings) *networkTime {
	t := &networkTime{
		growth:     1,
		overlap:    int64(cost.Overlap),
		isRing:     cost.IsRing,
		collective: c,
		plan:       plan.Plan{Chunks: cost.Chunks, MessageChunks: cost.MessageChunks},
		capacity:   s.capacity(),
		isPair:     s.Placement.Ranks == 2,
	}
	t.cpu = fixedTime(cost.Messages, tuning.MessageCost.Value()).plus(transferTime(cost.Memory, tuning.SHM.Bandwidth()))

	nics := int64(max(s.NICs, 1))
	nicRate := cmp.Or(s.Bandwidth, s.network().Bandwidth()) / nics
	t.addNetworkTraffic(cost.Remote, s.hopLatency(s.network()), nicRate)
	if s.LocalTCP {
		t.addNetworkTraffic(cost.Local, s.hopLatency(tuning.TCP), math.MaxInt64)
	} else {
		t.addHops(cost.Local.Hops, s.hopLatency(tuning.SHM), 0)
		// Each byte on the path is read once and written twice.
		t.path = t.path.plus(transferTime(3*cost.Local.PathBytes, tuning.SHM.Bandwidth()))
	}
	t.cpu = t.cpu.times(int64(s.RanksPerCore))
	t.cpuCoalescing = t.cpuCoalescing.times(int64(s.RanksPerCore))

	if cost.Remote.Bytes > 0 {
		// Each rank uses one NIC, so a host uses no more NICs than it has ranks that send.
		hostRate := product(nicRate, min(nics*1000, thousandths(cost.Senders))) / 1000
		t.setNIC(cost, hostRate, s.network())
	}
	return t
}

// addHops adds messages that wait for each other. Each spends latency nanoseconds in flight, and systemCall in the kernel.
func (t *networkTime) addHops(hops float64, latency, systemCall int64) {
	t.path = t.path.plus(fixedTime(hops, latency+systemCall))
	if t.isRing {
		hops = min(hops, 1) // While one chunk waits, the link carries the next.
	}
	t.inFlight = t.inFlight.plus(fixedTime(hops, latency))
	t.systemCalls = t.systemCalls.plus(fixedTime(hops, systemCall))
}

// addNetworkTraffic adds messages that go through the kernel. A message is on the wire while it is being copied.
func (t *networkTime) addNetworkTraffic(traffic algo.Traffic, latency, wireRate int64) {
	messageCost, copyRate := tuning.NetworkMessageCost.Value(), tuning.SocketBandwidth.Value()
	t.addHops(traffic.Hops, latency, messageCost)
	t.path = t.path.plus(transferTime(traffic.PathBytes, min(copyRate, wireRate)))
	// The message cost covers a send and a receive, which are two calls.
	t.cpu = t.cpu.plus(fixedTime(traffic.Calls/2, messageCost))
	t.cpu = t.cpu.plus(transferTime(traffic.Bytes, copyRate))
	t.cpuCoalescing = t.cpuCoalescing.plus(fixedTime(traffic.Coalesced/2, messageCost))
}

// setNIC works out the load on a host's NICs, which together carry hostRate bytes per second.
func (t *networkTime) setNIC(cost algo.Cost, hostRate int64, link tuning.Link) {
	remote := cost.Remote
	headers := func(calls float64) linearTime {
		hostCalls := calls * cost.Network / remote.Bytes
		return linearTime{fixed: transferTime(hostCalls, hostRate).at(tuning.WriteOverhead.Value())}
	}
	t.nic = transferTime(cost.Network, hostRate).plus(headers(remote.Calls))
	// A coalesced message saves its packet's headers. It keeps its own, which is a quarter of the overhead.
	t.nicCoalescing = headers(remote.Coalesced * 3 / 4)
	if thousandths(cost.Senders) >= 2000 && !cost.IsRing {
		t.skew = fixedTime(max(remote.Hops-1, 0), int64(link.Latency())+tuning.NetworkMessageCost.Value())
	}
}

// segment returns a segment's time if no other is under way, and how long it occupies the busiest core or NIC.
func (t *networkTime) segment(s plan.Segment) (alone, busy int64) {
	bytes := int64(s.Length)
	cpu, nic := t.cpu.at(bytes), t.nic.at(bytes)
	if int64(s.Chunk) < tuning.CoalesceBelow.Value() {
		cpu -= t.cpuCoalescing.fixed
		nic -= t.nicCoalescing.fixed
	}
	alone = t.inFlight.fixed + max(cpu, nic+t.systemCalls.fixed)
	// The next two fractions were fitted to the simulator. A core and a NIC never work entirely in parallel.
	alone += min(cpu, nic) / 4
	// Ranks that share a NIC fall out of step, so it serves one while another waits.
	alone -= min(t.skew.fixed, nic) / 2
	return max(t.path.at(bytes), alone), max(cpu, nic)
}

// at returns the time of a whole call.
func (t *networkTime) at(bytes int64) int64 {
	size := int(bytes * t.growth)
	segmenter := t.plan.Segmenter(plan.IsPartitioned(t.collective), size, t.plan.Capacity(t.collective, size, t.capacity, t.isPair))
	segments := segmenter.NumSegments()

	var s plan.Segment
	segmenter.Segment(&s, 0)
	alone, busy := t.segment(s)
	if segments < 2 {
		return min(alone, maxTime)
	}
	segmenter.Segment(&s, segments-1)
	lastAlone, lastBusy := t.segment(s)

	// The segments after the first are limited either by how many can overlap, or by the busiest core or NIC.
	middle := int64(segments - 2)
	byOverlap := product(alone/t.overlap, middle) + lastAlone/t.overlap
	byLoad := product(busy, middle) + lastBusy
	if t.isRing {
		byLoad -= alone - busy - t.inFlight.fixed // They fill the gaps that the first segment leaves.
	}
	return min(alone+max(byOverlap, byLoad), maxTime)
}
