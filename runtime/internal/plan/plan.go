// Package plan describes what one rank does in a collective, without sizes,
// addresses or transports.
package plan

// Place is where a step reads or writes a chunk.
type Place uint8

const (
	// Input is the caller's source buffer. It is never a destination.
	Input Place = iota
	// Output is the caller's destination buffer, which may be the input.
	Output
	// Peer is the next message from or to a rank.
	Peer
	// Swap is Peer for two ranks that send each other equally many messages, in
	// turns: a rank sends its next only in or after the step that takes the
	// peer's last. A transport may then reuse that one's memory.
	Swap
	// PeerInput is another rank's source buffer, read where it lies.
	PeerInput
	// PeerOutput is another rank's destination buffer, written where it lies.
	PeerOutput
)

// Operand is a place, and the rank that it belongs to.
type Operand struct {
	Place Place
	Rank  int
}

// Step folds its sources in order and writes the result to each destination.
// With one source it copies. With Chunk set to NoChunk it carries no data.
type Step struct {
	Chunk int
	Srcs  []Operand
	Dsts  []Operand
	// Weight is the number of ranks already folded into Srcs[0]; every other
	// source holds one. It is set only where there are several sources.
	Weight int
}

// NoChunk marks a step that only signals.
const NoChunk = -1

// Plan is one rank's steps. The engine cuts a buffer into segments and each
// segment into Chunks chunks, and runs all the steps once for each segment.
type Plan struct {
	Chunks int
	Steps  []Step
	// Swapped says that no operand is a Peer.
	Swapped bool
}
