package verify

import (
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// maxMessagesPerPass is how many messages of the greatest size a staged plan may send to
// one remote rank in a pass. A link between hosts buffers what two passes send.
const maxMessagesPerPass = 2

// checkForm makes the checks that need no run. It comes first, since the other checks rely on valid indices.
func checkForm(c Call, plans []*plan.Plan) error {
	n := len(plans)
	hasPlans := c.Collective == tuning.Barrier || len(c.Collective.Algorithms()) > 0
	if !hasPlans || c.Root < 0 || c.Root >= n {
		return anyStep(None).violation(Form, None, "there is no plan for %v on %d ranks with root %d", c.Collective, n, c.Root)
	}
	if err := checkHeaders(c, plans); err != nil {
		return err
	}
	f := formChecker{Call: c, staged: lastStage(plans) > 0, peers: make([]peerState, n)}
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
			return at.violation(Form, None, "has no plan")
		case p.Chunks != first.Chunks || p.MessageChunks != first.MessageChunks || p.AllPingPong != first.AllPingPong:
			return at.violation(Header, None, "Chunks, MessageChunks and AllPingPong are %d, %d and %t, but on rank 0 they are %d, %d and %t",
				p.Chunks, p.MessageChunks, p.AllPingPong, first.Chunks, first.MessageChunks, first.AllPingPong)
		case p.HasChannels != first.HasChannels:
			return at.violation(Header, None, "HasChannels is %t, but on rank 0 it is %t", p.HasChannels, first.HasChannels)
		case p.Chunks < 1 || p.MessageChunks < 1:
			return at.violation(Header, None, "Chunks is %d and MessageChunks is %d, but neither may be under 1", p.Chunks, p.MessageChunks)
		case p.HasChannels && (!plan.IsPartitioned(c.Collective) || p.Chunks%p.MessageChunks != 0):
			return at.violation(Header, None, "has HasChannels, but is not partitioned into whole channels of %d chunks", p.MessageChunks)
		case blocks && p.Chunks != len(plans):
			return at.violation(Header, None, "Chunks is %d for %d blocks", p.Chunks, len(plans))
		}
	}
	return nil
}

// direction says whether an operand is read or written.
type direction uint8

const (
	source direction = iota
	destination
)

// peerState is what a plan has exchanged with one other rank so far. The arrays are indexed by direction.
type peerState struct {
	pingPongs [2]int32
	nextStep  [2]int32 // one more than the last step that had a message
	chunks    [2]int   // in all messages
}

// formChecker checks one plan at a time, step by step.
type formChecker struct {
	Call
	position
	plan   *plan.Plan
	peers  []peerState
	staged bool // whether any rank's plan has stages
}

func (f *formChecker) checkPlan(rank int, p *plan.Plan) error {
	f.plan = p
	clear(f.peers)
	for i := range p.Steps {
		f.position = position{int32(rank), int32(i)}
		if err := f.checkStep(&p.Steps[i]); err != nil {
			return err
		}
	}
	for other, peer := range f.peers {
		if received, sent := peer.pingPongs[source], peer.pingPongs[destination]; received != sent {
			return anyStep(rank).violation(Alternation, None, "sends %d PingPong messages to rank %d, and receives %d", sent, other, received)
		}
	}
	return nil
}

// chunkExtent returns the number of chunks from a step's first to its last, including any that it skips.
func chunkExtent(s *plan.Step) int {
	if s.RunLength == 0 || s.Count == 0 {
		return int(s.Count)
	}
	return int(s.Count) + int((s.Count-1)/s.RunLength*s.RunLength)
}

func (f *formChecker) checkStep(s *plan.Step) error {
	switch most := len(f.peers) + 1; {
	case len(s.Srcs) > most || len(s.Dsts) > most:
		return f.violation(Form, None, "has %d sources and %d destinations, but the limit of each is %d", len(s.Srcs), len(s.Dsts), most)
	case s.Count < 0 || s.RunLength < 0 || chunkExtent(s) > f.plan.Chunks:
		return f.violation(Form, None, "Count %d with RunLength %d does not fit in %d chunks", s.Count, s.RunLength, f.plan.Chunks)
	case s.Stage < 0 || f.step > 0 && s.Stage < f.plan.Steps[f.step-1].Stage:
		return f.violation(Stage, None, "falls to stage %d", s.Stage)
	case s.Count > 0 && f.Collective == tuning.Barrier:
		return f.violation(Bounds, None, "moves data, but a barrier has none")
	case s.Count > 0 && (len(s.Srcs) == 0 || len(s.Dsts) == 0):
		return f.violation(Form, None, "moves data, so it needs a source and a destination")
	case s.Count > 0 && len(s.Srcs) > 1 && !f.Collective.Reduces():
		return f.violation(Form, None, "reduces, but %v has no op", f.Collective)
	}
	// Sources come first, since a PingPong may be sent in the step that receives the peer's.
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

func (f *formChecker) checkOperands(s *plan.Step, operands []plan.Operand, d direction) (err error) {
	inputs, compressed := 0, 0
	for _, o := range operands {
		switch chunk, local := int(o.Chunk), o.Place <= plan.Scratch; {
		case int(o.Place) >= len(placeNames):
			err = f.violation(Form, chunk, "place %d does not exist", o.Place)
		case o.Rank < 0 || int(o.Rank) >= len(f.peers) || local != (o.Rank == f.rank):
			err = f.violation(Form, chunk, "cannot use %s of rank %d", placeNames[o.Place], o.Rank)
		case chunk < 0 || chunk >= f.plan.Chunks:
			err = f.violation(Bounds, chunk, "the plan has %d chunks", f.plan.Chunks)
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
			compressed++
		}
	}
	if inputs > 1 || compressed > 1 {
		return f.violation(Form, None, "has %d Input and %d Compressed operands on one side, but the limit of each is 1", inputs, compressed)
	}
	return nil
}

func (f *formChecker) checkMessage(s *plan.Step, o plan.Operand, d direction) error {
	peer, chunk := &f.peers[o.Rank], int(o.Chunk)
	peer.chunks[d] += int(s.Count)
	switch {
	case f.Direct:
		return f.violation(Form, chunk, "a direct plan has no messages")
	case peer.nextStep[d] == f.step+1:
		return f.violation(Form, chunk, "uses a queue of rank %d twice", o.Rank)
	case o.Place == plan.Compressed && !f.Compress:
		return f.violation(Form, chunk, "has a Compressed message, but the call is not compressed")
	case o.Place == plan.Compressed && s.Count != 1:
		return f.violation(Form, chunk, "has a Compressed message of %d chunks, not 1", s.Count)
	case int(s.Count) > f.plan.MessageChunks:
		return f.violation(Header, chunk, "has a message of %d chunks, but MessageChunks is %d", s.Count, f.plan.MessageChunks)
	case o.Place != plan.PingPong && f.plan.AllPingPong:
		return f.violation(Header, chunk, "has a %s message, but the plan has AllPingPong", placeNames[o.Place])
	case o.Place == plan.PingPong && f.plan.HasChannels && !f.crosses(f.rank, o.Rank):
		return f.violation(Header, chunk, "has a PingPong message within a host, but the plan has HasChannels")
	case o.Place == plan.PingPong && d == destination && peer.pingPongs[destination] > peer.pingPongs[source]:
		return f.violation(Alternation, chunk, "sends rank %d another PingPong message before receiving one", o.Rank)
	case o.Place == plan.PingPong && f.staged:
		return f.violation(Stage, chunk, "uses PingPong, whose alternation stages would break")
	case f.staged && f.crosses(f.rank, o.Rank) && peer.chunks[destination] > maxMessagesPerPass*f.plan.MessageChunks:
		return f.violation(Stage, chunk, "sends rank %d over %d full messages in a pass", o.Rank, maxMessagesPerPass)
	}
	peer.nextStep[d] = f.step + 1
	if o.Place == plan.PingPong {
		peer.pingPongs[d]++
	}
	return nil
}

func (f *formChecker) checkBuffer(s *plan.Step, o plan.Operand, d direction) error {
	chunk, name := int(o.Chunk), placeNames[o.Place]
	has := f.buffer(int(o.Rank), o.Place)
	switch {
	case s.Count == 0:
		return f.violation(Form, chunk, "only signals, so it cannot use %s", name)
	case o.Place == plan.Identity && (d == destination || len(s.Srcs) > 1 || len(s.Dsts) > 1 || s.Dsts[0].Place != plan.Output || !f.Collective.IsScan()):
		return f.violation(Form, chunk, "uses Identity, which only a scan can use, and only for a copy to Output")
	case o.Place == plan.Identity:
		return nil
	case o.Place == plan.Scratch && f.isPerPair():
		return f.violation(Bounds, chunk, "uses Scratch, but does not know the lengths of all blocks")
	case o.Place == plan.Scratch && f.staged:
		return f.violation(Stage, chunk, "uses Scratch, which holds one segment")
	case o.Place == plan.Scratch:
		return nil
	case o.Rank != f.rank && !f.Direct:
		return f.violation(Bounds, chunk, "uses %s, which only direct plans reach", name)
	case d == destination && isInput(o.Place):
		return f.violation(Bounds, chunk, "writes %s", name)
	case d == source && o.Place == plan.PeerOutput:
		return f.violation(Bounds, chunk, "reads %s", name)
	case has == tuning.NoBlock:
		return f.violation(Bounds, chunk, "uses %s, which %v does not give rank %d", name, f.Collective, o.Rank)
	case f.isOwnBlock(has) && (o.Chunk != o.Rank || s.Count > 1):
		return f.violation(Bounds, chunk, "uses %d chunks of %s, but rank %d has only its own block", s.Count, name, o.Rank)
	}
	return nil
}

// checkLengths checks a step on chunks that may differ in length. The engine
// takes the step's length in bytes from the chunks of its first source.
func (f *formChecker) checkLengths(s *plan.Step) error {
	first := s.Srcs[0].Chunk
	if plan.IsPartitioned(f.Collective) && (chunkExtent(s) != int(s.Count) || int(first+s.Count) > f.plan.Chunks) {
		return f.violation(Length, int(first), "its %d chunks of a partitioned buffer have gaps, or wrap round", s.Count)
	}
	if f.plan.HasChannels && int(first)%f.plan.MessageChunks+int(s.Count) > f.plan.MessageChunks {
		return f.violation(Header, int(first), "its %d chunks lie in several channels of %d", s.Count, f.plan.MessageChunks)
	}
	if f.isPerPair() && s.Count > 1 {
		return f.violation(Length, int(first), "moves %d blocks whose lengths only pairs of ranks know, not 1", s.Count)
	}
	for _, operands := range [...][]plan.Operand{s.Srcs, s.Dsts} {
		for _, o := range operands {
			if o.Chunk != first {
				return f.violation(Length, int(o.Chunk), "%s may differ in length from chunk %d, the first source's", placeNames[o.Place], first)
			}
			if f.isPerPair() && o.Place.IsMessage() && o.Chunk != f.sharedBlock(o.Rank) {
				return f.violation(Length, int(o.Chunk), "a message from or to rank %d must have the block whose length both ends know", o.Rank)
			}
		}
	}
	return nil
}

// sharedBlock returns this rank's number for the one block whose length both it and a peer know, or None.
func (f *formChecker) sharedBlock(peer int32) int32 {
	switch {
	case !f.Collective.HasRoot() || int(f.rank) == f.Root:
		return peer
	case int(peer) == f.Root:
		return f.rank
	}
	return None
}
