// Package plan describes what one rank does in a collective, without sizes,
// addresses or transports.
//
// A collective's buffers are split into chunks in one of two ways. All-reduce,
// reduce and broadcast are cut: each segment of the buffer is divided into
// Plan.Chunks adjacent chunks. The others work on blocks: chunk i is a segment
// of rank i's block, and a buffer that holds a single block has only the chunk
// of its owner's rank. Either way the engine runs all the steps once for each
// segment, and in place, chunk i of Input is chunk i of Output.
package plan

import (
	"cmp"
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
	// Scratch is the rank's own, for one segment. Only plans on blocks whose lengths all ranks know use it.
	Scratch
	// PeerInput is another rank's source buffer, read where it lies.
	PeerInput
	// PeerOutput is another rank's destination buffer, used where it lies.
	PeerOutput
	// Peer is the next message from or to a rank. Each pair of ranks has one
	// queue in each direction, with room for at least MinDepth messages.
	Peer
	// PingPong is Peer for two ranks that send each other equally many Swap messages,
	// in turns: a rank sends its next only in or after the step that takes the
	// peer's last. A transport may then reuse that one's memory.
	PingPong
	// Compressed is Peer with the data compressed. A step with a Lossy destination
	// writes to its other destinations what the receiver will decode, and one
	// that only copies a Lossy source passes it on unchanged.
	Compressed
)

// MinDepth is the fewest messages that a queue holds.
const MinDepth = 2

// IsMessage reports whether the place is in a queue.
func (p Place) IsMessage() bool { return p >= Peer }

// Operand is a place, the rank that it belongs to, and the step's first chunk in it.
type Operand struct {
	Place       Place
	Rank, Chunk int32
	// Weight is how many ranks' contributions a source holds, where a step has several.
	Weight int32
}

// Step folds its sources in order and writes the result to each destination.
// With one source it copies. It waits for each source, then for room at each
// destination, and frees no source until it has sent to every destination.
type Step struct {
	Srcs, Dsts []Operand
	// Count is the number of chunks, which travel in one message. With 0 the step only signals.
	Count int32
	// RunLength, if not 0, has the step take Run chunks and skip Run, in turn.
	RunLength int32
	// Stage is how many segments the step lags behind the first: in pass t the
	// engine runs it on segment t-Stage, so that a message between hosts travels
	// while the next pass starts. Stages never fall along a plan. A message
	// within a host is taken at the stage that sent it, and all messages from one
	// rank to another host's are taken equally many stages later, at most one.
	Stage int32
	// FusedCopy, if not nil, is the Input that the next segment sends first to the rank
	// whose last Swap message this step copies to Output. It may be sent in the same pass.
	FusedCopy *Operand
}

// Plan is one rank's steps.
type Plan struct {
	Chunks int
	Steps  []Step
	// MessageChunks is at least the Count of any message. Swapped says that every message is
	// a Swap. They set the size of a chunk, so they and Chunks are alike on all ranks.
	MessageChunks int
	AllPingPong   bool
	// HasChannels marks a plan that is cut into runs of Span chunks that do not depend on
	// each other, and has no Swap within a host. A short segment fills only the
	// first few, and the steps of the others are left out.
	HasChannels bool
	// OnlyCopies says that each step copies one chunk among the buffers and messages.
	OnlyCopies bool
}

// FindFusedCopies sets the steps' Refill, in a plan that is otherwise complete.
func (p *Plan) FindFusedCopies() {
	if !p.AllPingPong || p.HasChannels || p.Stages() > 0 {
		return
	}
	first, last := map[int32]*Step{}, map[int32]*Step{}
	for i := range p.Steps {
		s := &p.Steps[i]
		for _, o := range slices.Concat(s.Srcs, s.Dsts) {
			if o.Place.IsMessage() {
				first[o.Rank], last[o.Rank] = cmp.Or(first[o.Rank], s), s
			}
		}
	}
	copies := func(s *Step, from Place) bool { return s.Count == 1 && len(s.Srcs) == 1 && s.Srcs[0].Place == from }
	for rank, s := range last {
		if copies(s, PingPong) && len(s.Dsts) == 1 && s.Dsts[0].Place == Output && copies(first[rank], Input) {
			s.FusedCopy = &first[rank].Srcs[0]
		}
	}
}

// Stages is the last step's Stage.
func (p *Plan) Stages() int {
	if len(p.Steps) == 0 {
		return 0
	}
	return int(p.Steps[len(p.Steps)-1].Stage)
}

// Chunk returns the operand's chunk for the step's j-th. In a plan that is cut,
// a step's chunks are adjacent, do not wrap round, and are the same in all operands.
func (p *Plan) Chunk(s *Step, o Operand, j int) int {
	if s.RunLength != 0 {
		j += j / int(s.RunLength) * int(s.RunLength)
	}
	if j += int(o.Chunk); j >= p.Chunks {
		j -= p.Chunks
	}
	return j
}

// IsPartitioned reports whether a collective's buffers are cut, and not made of blocks.
func IsPartitioned(c tuning.Collective) bool {
	return c.SrcBlocks(true) == tuning.OneBlock && c.DstBlocks(true) == tuning.OneBlock
}

// Widening returns the type in which a reduction's partial results must travel, and how many times
// as many bytes that takes. A growth of 1 means that they are safe in the call's own type.
// float16 and float8 would overflow or lose their small terms, and so would the sum in an integer mean.
func Widening(t dtype.Type, op dtype.Op) (wide dtype.Type, growth int) {
	switch {
	case op == dtype.Avg && !t.IsFloat():
		return dtype.I64, max(MaxElementSize/t.Size(), 2) // the limbs of package kernels
	case t.IsNarrowFloat() && t != dtype.BF16 && op != dtype.Min && op != dtype.Max:
		return dtype.F32, dtype.F32.Size() / t.Size()
	}
	return t, 1
}
