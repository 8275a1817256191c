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
func (s *Settings) turns() int64 { return int64(s.Sharers-1) * tuning.TurnTime.Value() }

// sharedPrice is for ranks that all share memory, where segments are short and hardly show.
func sharedPrice(cost algo.Cost, s *Settings) price {
	work := each(cost.Messages+cost.Fill, tuning.MessageCost.Value()).plus(moving(cost.Memory, tuning.SHM.Bandwidth()))
	return each(cost.Local.Hops, int64(tuning.SHM.Latency())+s.turns()).plus(work.times(int64(s.Sharers)))
}

// networkPrice is for a call that uses TCP. Each part is for one segment.
type networkPrice struct {
	path price // the longest chain of messages, with nothing in its way
	idle price // the part of it in which the busiest core and link rest
	work price // of the busiest core
	wire price // of the busiest link

	overlap    int64
	collective tuning.Collective
	header     plan.Plan // it cuts the segments
	capacity   int
}

func newNetworkPrice(c tuning.Collective, cost algo.Cost, s *Settings) *networkPrice {
	p := &networkPrice{
		work:    each(cost.Messages, tuning.MessageCost.Value()).plus(moving(cost.Memory, tuning.SHM.Bandwidth())),
		overlap: int64(cost.Overlap), collective: c, header: plan.Plan{Chunks: cost.Chunks, Span: cost.Span}, capacity: s.capacity(),
	}
	p.addSockets(cost.Remote, cost.Circulates, s)
	if s.LocalTCP {
		p.addSockets(cost.Local, cost.Circulates, s)
	} else {
		p.addHops(cost.Local.Hops, int64(tuning.SHM.Latency())+s.turns(), cost.Circulates)
		p.path = p.path.plus(moving(3*cost.Local.Path, tuning.SHM.Bandwidth())) // one read, two writes
	}
	p.work = p.work.times(int64(s.Sharers))

	// A rank uses one NIC.
	nics := int64(max(s.NICs, 1))
	one := s.bandwidth() / nics
	used := one * min(nics*1000, thousandths(cost.Senders)) / 1000
	framing := moving(cost.Senders*cost.Remote.Calls/2, used).at(tuning.WriteOverhead.Value())
	p.wire = moving(cost.Network, used).plus(price{fixed: framing})
	p.path = p.path.plus(moving(cost.Remote.Path, one))
	return p
}

func (p *networkPrice) addHops(hops float64, nanoseconds int64, circulates bool) {
	p.path = p.path.plus(each(hops, nanoseconds))
	if circulates {
		hops = min(hops, 1)
	}
	p.idle = p.idle.plus(each(hops, nanoseconds))
}

func (p *networkPrice) addSockets(t algo.Traffic, circulates bool, s *Settings) {
	message, copying := tuning.NetworkMessageCost.Value(), tuning.SocketBandwidth.Value()
	p.addHops(t.Hops, int64(tuning.TCP.Latency())+s.turns(), circulates)
	p.path = p.path.plus(each(t.Hops, message)).plus(moving(2*t.Path, copying))
	p.work = p.work.plus(each(t.Calls/2, message)).plus(moving(t.Bytes, copying))
}

// segment returns its time with no other under way, and what it adds to the time of those before it.
func (p *networkPrice) segment(bytes int64) (alone, period int64) {
	busy := max(p.work.at(bytes), p.wire.at(bytes))
	alone = max(p.path.at(bytes), p.idle.at(bytes)+busy)
	return alone, max(busy, alone/p.overlap)
}

func (p *networkPrice) at(bytes int64) int64 {
	cutter := p.header.Cutter(plan.IsCut(p.collective), int(bytes), p.header.Capacity(p.collective, int(bytes), p.capacity))
	var first, last plan.Segment
	segments := cutter.Segments()
	cutter.Cut(&first, 0)
	cutter.Cut(&last, segments-1)
	total, period := p.segment(int64(first.Length))
	if segments > 1 {
		_, rest := p.segment(int64(last.Length))
		total += times(period, int64(segments-2)) + rest
	}
	return min(total, never)
}
