package plan

import (
	"slices"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
)

// Place is where a step reads or writes.
type Place uint8

const (
	// Input is the caller's source buffer. It is never a destination.
	Input Place = iota
	// Output is the caller's destination buffer.
	Output
	// Identity holds the identity of the call's op in every element. A scan may copy it to Output.
	Identity
	// Scratch is temporary memory that holds one segment. A plan on blocks may use
	// it only if all ranks know every block's length.
	Scratch
	// PeerInput is another rank's source buffer, which is read directly.
	PeerInput
	// PeerOutput is another rank's destination buffer, which is read or written directly.
	PeerOutput
	// Peer is the next message from or to a rank. Each pair of ranks has one
	// queue in each direction, with room for at least MinDepth messages.
	Peer
	// PingPong is like Peer, for two ranks that take turns. They send each other
	// equally many PingPong messages, and a rank sends its next one only in or
	// after the step that receives the peer's last. A transport may therefore
	// send a message in the buffer of the one that it has just received.
	PingPong
	// Compressed is like Peer, with the data compressed lossily. So that all ranks
	// get the same bits, a step with a Compressed destination gives its other
	// destinations the values that the receiver will decode, and a step that only
	// copies a Compressed source forwards it without compressing it again.
	Compressed
)

// MinDepth is the fewest messages that a queue holds.
const MinDepth = 2

// IsMessage reports whether the place is a message, and not a buffer.
func (p Place) IsMessage() bool { return p >= Peer }

// Operand is a source or a destination of a step.
type Operand struct {
	Place Place
	// Rank owns the buffer, or is at the other end of the message.
	Rank int32
	// Chunk is the first of the step's chunks in this operand.
	Chunk int32
	// Weight is how many ranks' contributions a source holds. It matters only in a step that reduces.
	Weight int32
}

// Step reduces its sources in order, and writes the result to each destination.
// With one source it copies. It waits for each source and then for room at each
// destination, and it releases no source until it has sent to every destination.
type Step struct {
	Srcs, Dsts []Operand
	// Count is the number of chunks, which travel in one message. If it is 0, the step only signals.
	Count int32
	// RunLength is 0 if the chunks are adjacent. Otherwise the step takes
	// RunLength chunks, skips as many, and so on.
	RunLength int32
	// Stage is how many segments the step lags behind the plan's first step. In
	// pass t the engine runs it on segment t-Stage, so that a message between hosts
	// travels while the next pass starts.
	//
	// Stages never decrease along a plan. A message within a host is received at
	// the stage that sent it. A message between hosts is received at that stage or
	// the next, and all messages from one rank to another have the same lag.
	Stage int32
	// FusedCopy is set on a step that copies the segment's last PingPong message from
	// a peer to Output. It is the chunk of Input that the next segment sends to that
	// peer first. The engine may send that chunk early, in one pass over memory with this copy.
	FusedCopy *Operand
}

// Plan is one rank's steps. Chunks, MessageChunks, AllPingPong and HasChannels
// determine the size of a chunk, so they are the same on all ranks.
type Plan struct {
	// Chunks is the number of chunks in a segment.
	Chunks int
	Steps  []Step
	// MessageChunks is the most chunks that one message may carry.
	MessageChunks int
	// AllPingPong says that every message is a PingPong.
	AllPingPong bool
	// HasChannels says that the chunks form independent channels of MessageChunks
	// chunks each. A short segment uses only the first few channels, and the steps of
	// the others are skipped. Such a plan has no PingPong message within a host.
	HasChannels bool
}

// FindFusedCopies sets FusedCopy on the steps that allow it. The plan must be otherwise complete.
func (p *Plan) FindFusedCopies() {
	if !p.AllPingPong || p.HasChannels || p.Stages() > 0 {
		return
	}
	first, last := p.FirstAndLastMessages()
	for peer, i := range last {
		send, s := &p.Steps[first[peer]], &p.Steps[i]
		onlyToOutput := len(s.Dsts) == 1 && s.Dsts[0].Place == Output
		if s.CopiesOneChunkFrom(PingPong) && onlyToOutput && send.CopiesOneChunkFrom(Input) {
			s.FusedCopy = &send.Srcs[0]
		}
	}
}

// FirstAndLastMessages returns, by peer, the index of the first and of the last step that has a message from or to it.
func (p *Plan) FirstAndLastMessages() (first, last map[int32]int) {
	first, last = map[int32]int{}, map[int32]int{}
	for i, s := range p.Steps {
		for _, o := range slices.Concat(s.Srcs, s.Dsts) {
			if !o.Place.IsMessage() {
				continue
			}
			if _, seen := first[o.Rank]; !seen {
				first[o.Rank] = i
			}
			last[o.Rank] = i
		}
	}
	return first, last
}

// CopiesOneChunkFrom reports whether the step's only source is one chunk at a place.
func (s *Step) CopiesOneChunkFrom(place Place) bool {
	return s.Count == 1 && len(s.Srcs) == 1 && s.Srcs[0].Place == place
}

// Stages returns the last step's Stage. A call takes that many more passes than it has segments.
func (p *Plan) Stages() int {
	if len(p.Steps) == 0 {
		return 0
	}
	return int(p.Steps[len(p.Steps)-1].Stage)
}

// Chunk returns the number of the j-th chunk that step s takes from operand o.
// Numbers wrap round at p.Chunks. In a partitioned plan they never do, and a
// step's chunks are adjacent and the same in all its operands.
func (p *Plan) Chunk(s *Step, o Operand, j int) int {
	chunk := int(o.Chunk) + j
	if s.RunLength != 0 {
		chunk += j / int(s.RunLength) * int(s.RunLength)
	}
	if chunk >= p.Chunks {
		chunk -= p.Chunks
	}
	return chunk
}

// IsPartitioned reports whether a collective's chunks are parts of one vector, and not of one block for each rank.
func IsPartitioned(c tuning.Collective) bool {
	return c.SrcBlocks(true) == tuning.OneBlock && c.DstBlocks(true) == tuning.OneBlock
}

// HasPairCounts reports whether in a collective's v-variant only a block's sender and its receiver know its length.
func HasPairCounts(c tuning.Collective) bool { return c == tuning.AllToAll || c.HasRoot() }

// Widening returns the type in which a reduction's partial results must travel,
// and the factor by which that multiplies their bytes. A growth of 1 means that
// they are safe in the call's own type. Partial results in float16 or float8 would
// overflow or lose their small terms, and the sum in an integer mean would overflow.
func Widening(t dtype.Type, op dtype.Op) (wide dtype.Type, growth int) {
	switch {
	case op == FuncOp:
	case op == dtype.Avg && t.IsInteger():
		// See kernels.ToLimbs: an 8-byte integer takes two int64 limbs, and a shorter one takes one.
		return dtype.I64, max(MaxRealSize/t.Size(), 2)
	case t.IsNarrowFloat() && t != dtype.BF16 && op != dtype.Min && op != dtype.Max:
		return dtype.F32, dtype.F32.Size() / t.Size()
	}
	return t, 1
}

// Factor holds, in its first bytes, the element that a scaled call multiplies its input by.
type Factor struct{ First, Second uint64 }
