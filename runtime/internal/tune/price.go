package tune

import (
	"math"
	"math/bits"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// price is an estimated time, in picoseconds. Each rank works it out for itself,
// so it is compared in integers, which are the same on every CPU.
type price struct {
	fixed  int64
	perKiB int64
}

// never is a time so long that sums and products stop at it.
const never = math.MaxInt64 / 8

func times(x, y int64) int64 {
	if hi, lo := bits.Mul64(uint64(x), uint64(y)); hi == 0 && lo < never {
		return int64(lo)
	}
	return never
}

func (p price) plus(q price) price {
	return price{min(p.fixed+q.fixed, never), min(p.perKiB+q.perKiB, never)}
}

func (p price) times(n int64) price { return price{times(p.fixed, n), times(p.perKiB, n)} }

func (p price) at(bytes int64) int64 {
	return min(p.fixed+times(p.perKiB, bytes>>10)+times(p.perKiB, bytes&1023)>>10, never)
}

// thousandths hides how a figure of a cost was rounded.
func thousandths(figure float64) int64 { return int64(math.Round(figure * 1000)) }

// each is the price of count things that take so many nanoseconds.
func each(count float64, nanoseconds int64) price {
	return price{fixed: times(thousandths(count), nanoseconds)}
}

// moving is the price of so many bytes for each of the call's, at a rate in bytes per second.
func moving(bytes float64, rate int64) price {
	hi, lo := bits.Mul64(uint64(thousandths(bytes)), uint64(1e9<<30/max(rate, 1)))
	if hi >= never>>44 {
		return price{perKiB: never}
	}
	return price{perKiB: int64(hi<<44 | lo>>20)}
}

// turns is what the other ranks on a core add to a hop.
func (s *Settings) turns() int64 { return int64(s.Sharers-1) * tuning.ContextSwitchTime.Value() }

// sharedPrice is for ranks that all share memory, where segments are short and hardly show.
func sharedPrice(cost algo.Cost, s *Settings) price {
	work := each(cost.Messages+cost.PipelineFill, tuning.MessageCost.Value()).plus(moving(cost.Memory, tuning.SHM.Bandwidth()))
	work = work.plus(moving(cost.CrossDomain, tuning.DomainBandwidth.Value()))
	return each(cost.Local.Hops, int64(tuning.SHM.Latency())+s.turns()).plus(work.times(int64(s.Sharers)))
}

// networkPrice is for a call that uses TCP. Each part is for one segment.
type networkPrice struct {
	path price // the longest chain of messages, with nothing in its way
	idle price // the part of it in which the busiest core and NIC rest
	work price // of the busiest core
	wire price // of the busiest NIC
	// lead is the system calls on the path, in which the NIC rests too.
	lead price
	// drift is the hops after the first, if several ranks of a host make them.
	drift price
	// What work and wire save if small messages share their system calls.
	joinedWork, joinedWire price

	growth     int64 // the bytes in messages for each byte of the call
	overlap    int64
	circulates bool
	collective tuning.Collective
	header     plan.Plan // it cuts the segments
	capacity   int
}

func newNetworkPrice(c tuning.Collective, cost algo.Cost, s *Settings) *networkPrice {
	p := &networkPrice{
		work:   each(cost.Messages, tuning.MessageCost.Value()).plus(moving(cost.Memory, tuning.SHM.Bandwidth())),
		growth: 1, overlap: int64(cost.Overlap), circulates: cost.IsRing,
		collective: c, header: plan.Plan{Chunks: cost.Chunks, MessageChunks: cost.MessageChunks}, capacity: s.capacity(),
	}
	// A rank uses one NIC.
	nics := int64(max(s.NICs, 1))
	one := s.bandwidth() / nics
	p.addSockets(cost.Remote, one, s)
	if s.LocalTCP {
		p.addSockets(cost.Local, math.MaxInt64, s)
	} else {
		p.addHops(cost.Local.Hops, int64(tuning.SHM.Latency())+s.turns(), 0)
		p.path = p.path.plus(moving(3*cost.Local.PathBytes, tuning.SHM.Bandwidth())) // one read, two writes
	}
	p.work, p.joinedWork = p.work.times(int64(s.Sharers)), p.joinedWork.times(int64(s.Sharers))

	if t := cost.Remote; t.Bytes > 0 {
		rate := times(one, min(nics*1000, thousandths(cost.Senders))) / 1000
		framing := func(calls float64) price {
			return price{fixed: moving(calls*cost.Network/t.Bytes, rate).at(tuning.WriteOverhead.Value())}
		}
		if thousandths(cost.Senders) >= 2000 && !cost.IsRing {
			p.drift = each(max(t.Hops-1, 0), int64(tuning.TCP.Latency())+tuning.NetworkMessageCost.Value())
		}
		// A joined message still has its own header.
		p.wire, p.joinedWire = moving(cost.Network, rate).plus(framing(t.Calls)), framing(t.Coalesced*3/4)
	}
	return p
}

// addHops takes the nanoseconds that each spends under way, and in system calls.
func (p *networkPrice) addHops(hops float64, latency, calls int64) {
	p.path = p.path.plus(each(hops, latency+calls))
	if p.circulates {
		hops = min(hops, 1)
	}
	p.idle, p.lead = p.idle.plus(each(hops, latency)), p.lead.plus(each(hops, calls))
}

// addSockets takes a message to be copied and on the wire at once.
func (p *networkPrice) addSockets(t algo.Traffic, wire int64, s *Settings) {
	message, copying := tuning.NetworkMessageCost.Value(), tuning.SocketBandwidth.Value()
	p.addHops(t.Hops, int64(tuning.TCP.Latency())+s.turns(), message)
	p.path = p.path.plus(moving(t.PathBytes, min(copying, wire)))
	p.work = p.work.plus(each(t.Calls/2, message)).plus(moving(t.Bytes, copying))
	p.joinedWork = p.joinedWork.plus(each(t.Coalesced/2, message))
}

// segment returns its time with no other under way, and how long it keeps the busiest core or NIC.
func (p *networkPrice) segment(s plan.Segment) (alone, busy int64) {
	bytes := int64(s.Length)
	work, wire := p.work.at(bytes), p.wire.at(bytes)
	if int64(s.Chunk) < tuning.CoalesceBelow.Value() {
		work, wire = work-p.joinedWork.fixed, wire-p.joinedWire.fixed
	}
	// A core and a NIC never quite work at once, and ranks that share a NIC drift
	// apart, so that it serves one while another waits. The simulator gave the fractions.
	alone = p.idle.fixed + max(work, wire+p.lead.fixed) + min(work, wire)/4 - min(p.drift.fixed, wire)/2
	return max(p.path.at(bytes), alone), max(work, wire)
}

func (p *networkPrice) at(bytes int64) int64 {
	bytes *= p.growth
	cutter := p.header.Segmenter(plan.IsPartitioned(p.collective), int(bytes), p.header.Capacity(p.collective, int(bytes), p.capacity))
	var s plan.Segment
	cutter.Segment(&s, 0)
	alone, busy := p.segment(s)
	between := int64(cutter.NumSegments() - 2)
	if between < 0 {
		return min(alone, never)
	}
	cutter.Segment(&s, cutter.NumSegments()-1)
	lastAlone, lastBusy := p.segment(s)
	// The later segments take what the overlap allows, or what the busiest core or NIC does.
	waiting, working := times(alone/p.overlap, between)+lastAlone/p.overlap, times(busy, between)+lastBusy
	if p.circulates {
		working -= alone - busy - p.idle.fixed // they fill the gaps that the first leaves
	}
	return min(alone+max(waiting, working), never)
}
