package verify

import (
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// checkForm makes the checks that need no run. The others rely on it for their indices.
func checkForm(c Call, plans []*plan.Plan) error {
	n := len(plans)
	if _, _, ok := c.extents(0); !ok || c.Root < 0 || c.Root >= n {
		return anyStep(None).broke(Form, None, "there is no plan for %v on %d ranks with root %d", c.Collective, n, c.Root)
	}
	if err := checkHeaders(c, plans); err != nil {
		return err
	}
	f := form{Call: c, peers: make([]peer, n)}
	for rank, p := range plans {
		if err := f.checkPlan(rank, p); err != nil {
			return err
		}
	}
	return nil
}

func checkHeaders(c Call, plans []*plan.Plan) error {
	first := plans[0]
	blocks := !plan.IsPartitioned(c.Collective) && c.Collective != tuning.Barrier
	for rank, p := range plans {
		switch at := anyStep(rank); {
		case p == nil:
			return at.broke(Form, None, "has no plan")
		case p.Chunks != first.Chunks || p.MessageChunks != first.MessageChunks || p.AllPingPong != first.AllPingPong:
			return at.broke(Header, None, "Chunks, Span and Swapped are %d, %d and %t, but on rank 0 they are %d, %d and %t",
				p.Chunks, p.MessageChunks, p.AllPingPong, first.Chunks, first.MessageChunks, first.AllPingPong)
		case p.HasChannels != first.HasChannels:
			return at.broke(Header, None, "Lanes is %t, but on rank 0 it is %t", p.HasChannels, first.HasChannels)
		case p.Chunks < 1 || p.MessageChunks < 1:
			return at.broke(Header, None, "Chunks is %d and Span is %d, but neither may be under 1", p.Chunks, p.MessageChunks)
		case p.HasChannels && (!plan.IsPartitioned(c.Collective) || p.Chunks%p.MessageChunks != 0):
			return at.broke(Header, None, "has Lanes, but is not cut into whole runs of %d chunks", p.MessageChunks)
		case blocks && p.Chunks != len(plans):
			return at.broke(Header, None, "Chunks is %d for %d blocks", p.Chunks, len(plans))
		}
	}
	return nil
}

// direction is that of an operand.
type direction uint8

const (
	source direction = iota
	destination
)

// peer is what a plan has done with one other rank so far, by direction.
type peer struct {
	swaps [2]int32
	after [2]int32 // the step after the last with a message
}

// form walks one plan at a time.
type form struct {
	Call
	position
	plan  *plan.Plan
	peers []peer
}

func (f *form) checkPlan(rank int, p *plan.Plan) error {
	f.plan = p
	clear(f.peers)
	for i := range p.Steps {
		f.position = position{int32(rank), int32(i)}
		if err := f.checkStep(&p.Steps[i]); err != nil {
			return err
		}
	}
	for other, peer := range f.peers {
		if taken, sent := peer.swaps[source], peer.swaps[destination]; taken != sent {
			return anyStep(rank).broke(Alternation, None, "sends %d Swap messages to rank %d, and takes %d", sent, other, taken)
		}
	}
	return nil
}

// reach is the distance from a step's first chunk to just after its last.
func reach(s *plan.Step) int {
	if s.RunLength == 0 || s.Count == 0 {
		return int(s.Count)
	}
	return int(s.Count) + int((s.Count-1)/s.RunLength*s.RunLength)
}

func (f *form) checkStep(s *plan.Step) error {
	switch most := len(f.peers) + 1; {
	case len(s.Srcs) > most || len(s.Dsts) > most:
		return f.broke(Form, None, "has %d sources and %d destinations, but the limit of each is %d", len(s.Srcs), len(s.Dsts), most)
	case s.Count < 0 || s.RunLength < 0 || reach(s) > f.plan.Chunks:
		return f.broke(Form, None, "Count %d with Run %d does not fit in %d chunks", s.Count, s.RunLength, f.plan.Chunks)
	case s.Count > 0 && f.Collective == tuning.Barrier:
		return f.broke(Bounds, None, "moves data, but a barrier has none")
	case s.Count > 0 && (len(s.Srcs) == 0 || len(s.Dsts) == 0):
		return f.broke(Form, None, "moves data, so it needs a source and a destination")
	case s.Count > 0 && len(s.Srcs) > 1 && !f.Collective.Reduces():
		return f.broke(Form, None, "folds, but %v has no op", f.Collective)
	}
	// Sources come first, since a Swap may be sent in the step that takes the peer's.
	if err := f.checkOperands(s, s.Srcs, source); err != nil {
		return err
	}
	if err := f.checkOperands(s, s.Dsts, destination); err != nil {
		return err
	}
	if s.Count > 0 && f.lengthsDiffer() {
		return f.checkLengths(s)
	}
	return nil
}

func (f *form) checkOperands(s *plan.Step, operands []plan.Operand, d direction) (err error) {
	inputs, lossy := 0, 0
	for _, o := range operands {
		switch chunk, local := int(o.Chunk), o.Place <= plan.Scratch; {
		case int(o.Place) >= len(placeNames):
			err = f.broke(Form, chunk, "place %d does not exist", o.Place)
		case o.Rank < 0 || int(o.Rank) >= len(f.peers) || local != (o.Rank == f.rank):
			err = f.broke(Form, chunk, "cannot use %s of rank %d", placeNames[o.Place], o.Rank)
		case chunk < 0 || chunk >= f.plan.Chunks:
			err = f.broke(Bounds, chunk, "the plan has %d chunks", f.plan.Chunks)
		case o.Place.IsMessage():
			err = f.checkMessage(s, o, d)
		default:
			err = f.checkBuffer(s, o, d)
		}
		if err != nil {
			return err
		}
		if o.Place == plan.Input {
			inputs++
		}
		if o.Place == plan.Compressed {
			lossy++
		}
	}
	if inputs > 1 || lossy > 1 {
		return f.broke(Form, None, "has %d Input and %d Lossy operands on one side, but the limit of each is 1", inputs, lossy)
	}
	return nil
}

func (f *form) checkMessage(s *plan.Step, o plan.Operand, d direction) error {
	peer, chunk := &f.peers[o.Rank], int(o.Chunk)
	switch {
	case f.Direct:
		return f.broke(Form, chunk, "a direct plan has no messages")
	case peer.after[d] == f.step+1:
		return f.broke(Form, chunk, "uses a queue of rank %d twice", o.Rank)
	case o.Place == plan.Compressed && !f.Compress:
		return f.broke(Form, chunk, "has a Lossy message, but the call is not compressed")
	case o.Place == plan.Compressed && s.Count != 1:
		return f.broke(Form, chunk, "has a Lossy message of %d chunks, not 1", s.Count)
	case int(s.Count) > f.plan.MessageChunks:
		return f.broke(Header, chunk, "has a message of %d chunks, but Span is %d", s.Count, f.plan.MessageChunks)
	case o.Place != plan.PingPong && f.plan.AllPingPong:
		return f.broke(Header, chunk, "has a %s message, but the plan is Swapped", placeNames[o.Place])
	case o.Place == plan.PingPong && f.plan.HasChannels && !f.crosses(f.rank, o.Rank):
		return f.broke(Header, chunk, "has a Swap message within a host, but the plan has Lanes")
	case o.Place == plan.PingPong && d == destination && peer.swaps[destination] > peer.swaps[source]:
		return f.broke(Alternation, chunk, "sends rank %d another Swap message before taking one", o.Rank)
	}
	peer.after[d] = f.step + 1
	if o.Place == plan.PingPong {
		peer.swaps[d]++
	}
	return nil
}

func (f *form) checkBuffer(s *plan.Step, o plan.Operand, d direction) error {
	chunk, name := int(o.Chunk), placeNames[o.Place]
	has, output, _ := f.extents(int(o.Rank))
	if isOutput(o.Place) {
		has = output
	}
	switch {
	case s.Count == 0:
		return f.broke(Form, chunk, "only signals, so it cannot use %s", name)
	case o.Place == plan.Scratch && (plan.IsPartitioned(f.Collective) || f.perPair()):
		return f.broke(Bounds, chunk, "uses Scratch, which only plans on blocks of known lengths have")
	case o.Place == plan.Scratch:
		return nil
	case o.Rank != f.rank && !f.Direct:
		return f.broke(Bounds, chunk, "uses %s, which only direct plans reach", name)
	case d == destination && isInput(o.Place):
		return f.broke(Bounds, chunk, "writes %s", name)
	case d == source && o.Place == plan.PeerOutput:
		return f.broke(Bounds, chunk, "reads %s", name)
	case has == absent:
		return f.broke(Bounds, chunk, "uses %s, which %v does not give rank %d", name, f.Collective, o.Rank)
	case has == ownBlock && (o.Chunk != o.Rank || s.Count > 1):
		return f.broke(Bounds, chunk, "uses %d chunks of %s, but rank %d has only its own block", s.Count, name, o.Rank)
	}
	return nil
}

// checkLengths is for a step whose length in bytes follows from its first source's chunks.
func (f *form) checkLengths(s *plan.Step) error {
	first := s.Srcs[0].Chunk
	if plan.IsPartitioned(f.Collective) && (reach(s) != int(s.Count) || int(first+s.Count) > f.plan.Chunks) {
		return f.broke(Length, int(first), "its %d chunks of a buffer that is cut have gaps, or wrap round", s.Count)
	}
	if f.plan.HasChannels && int(first)%f.plan.MessageChunks+int(s.Count) > f.plan.MessageChunks {
		return f.broke(Header, int(first), "its %d chunks lie in several lanes of %d", s.Count, f.plan.MessageChunks)
	}
	if f.perPair() && s.Count > 1 {
		return f.broke(Length, int(first), "moves %d blocks of an uneven all-to-all, not 1", s.Count)
	}
	for _, operands := range [...][]plan.Operand{s.Srcs, s.Dsts} {
		for _, o := range operands {
			if o.Chunk != first {
				return f.broke(Length, int(o.Chunk), "%s may differ in length from chunk %d, the first source's", placeNames[o.Place], first)
			}
			if f.perPair() && o.Place.IsMessage() && o.Chunk != o.Rank {
				return f.broke(Length, int(o.Chunk), "a message from or to rank %d must have that number", o.Rank)
			}
		}
	}
	return nil
}
