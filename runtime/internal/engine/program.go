package engine

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// opcode is the kind of an operation.
type opcode uint8

const (
	// These operations use a link, and may have to be repeated later.
	opSend       opcode = iota // Send bytes from src.
	opReserve                  // Put the address of the next outgoing message in dst's register.
	opPeek                     // Put the address of the next incoming message in dst's register.
	opReceive                  // Have the link receive bytes into dst.
	opTake                     // Peek, copy the message to dst, and release it.
	opTakeReduce               // Peek, do opReduce with the message as one of its sources, and release it.

	// These use a link, and always complete.
	opCommit       // Send the reserved message.
	opRelease      // Release the peeked message.
	opPrefetchData // Prefetch the memory of the next call's message.
	opSignBlock    // Sign the following messages with the length of their own block, which is bytes.

	// These work on memory.
	opLoadBlocks  // Put the addresses of the caller's separate blocks in their registers.
	opCopy        // Copy bytes from src to dst.
	opCopyKernel  // Copy the operands' one source to their destinations.
	opFusedCopy   // Copy the operands' first source, a message, to their destination, and the second source to the message.
	opReduce      // Reduce the operands' sources into their destinations.
	opSum         // Like opReduce, for a partial result of an average, which stays a sum.
	opWeighMeans  // Like opReduce, for partial averages of narrow floats that have different weights.
	opScaledSum   // Like opReduce, but one source is first multiplied by the call's factor.
	opWeighInputs // Like opReduce, but each source is a rank's input, and is multiplied by that rank's factor in float32.
	opLoadFactor  // Put the call's factor in dst, as a float32.
	opCombine     // Like opReduce, by the caller's function. It may fail.
	opMakeRoom    // Give regOperands so many bytes. The call's end may take them away again.
	opIdentity    // Fill bytes of dst with the identity of the call's op.
	opScale       // Multiply src by the call's factor, into dst.
	opEncode      // Compress src into dst.
	opDecode      // Decompress src into dst.
	opWiden       // Convert src to the wider type in which the plan runs, into dst.
	opNarrow      // Convert the result in src back to the caller's type, into dst.

	// These bracket the use of peers' buffers.
	opBeginWrites // Announce that this rank may write to its peers' buffers.
	opEndWrites   // Announce that it no longer does.
	opCheckPeers  // Stop for good if a peer's call has failed, because its buffers are then its caller's again.
	opAdaptStores // Choose the kind of store for the next pass, given that this one has moved bytes.
	opCheckShared // Fail if the peers can no longer see dst.
)

// register holds the base address of some memory while a program runs.
type register int32

const (
	regSrc register = iota // The caller's buffers.
	regDst
	regOffers // See negotiation.
	// The engine owns the memory of the next few, and grows it as programs need.
	regScratch // plan.Scratch.
	regResult  // A result on its way into messages.
	regScaled
	regFactors // A float32 for each rank, if the call shares its factors.
	regDecoded
	regOperands // One operand of the caller's function from each rank, if operands span messages.
	regWideSrc
	regWideDst
	// After these, each rank has one register of each kind in perRank.
	fixedRegisters
)

const (
	regInbox      register = iota // The message from the rank that has been peeked.
	regOutbox                     // The message to the rank that has been reserved.
	regPeerInput                  // The rank's own src.
	regPeerOutput                 // The rank's own dst.
	regSrcBlock                   // The rank's block of this rank's src, if the blocks are separate.
	regDstBlock                   // The same for dst.
	perRank
)

func rankRegister(kind register, rank int32) register {
	return fixedRegisters + register(rank)*perRank + kind
}

// operand is an address: a register plus an offset. In one of the caller's buffers it also moves on with each pass.
type operand struct {
	register register
	weight   int32 // How many ranks' contributions a source holds.
	offset   int
	// shiftMask is all ones if the pass's shift is added, and otherwise 0.
	shiftMask int
}

// operation is one instruction of a program. Which fields it uses depends on its opcode.
type operation struct {
	opcode opcode
	mode   transport.Mode
	peer   int32 // The dense rank at the other end of link.
	link   transport.Link
	bytes  int
	// An operation has either src and dst, or the operands that kernel names.
	src, dst operand
	kernel   kernelOperands
}

func (op *operation) receives() bool {
	return op.opcode == opPeek || op.opcode == opReceive || op.opcode == opTake || op.opcode == opTakeReduce
}

// kernelOperands describes the work of an operation with several sources or destinations.
type kernelOperands struct {
	// Its sources and then its destinations lie in its pass's operands, from first on.
	first, srcs, dsts int32
	// streamed counts the leading destinations that may get non-temporal stores.
	streamed int32
	// copied counts the trailing destinations that are filled from the first in a second step, unless the stores are non-temporal.
	copied int32
	// source is the number, among the sources, of opTakeReduce's message or of the one that opScaledSum multiplies.
	source int32
	// count, weight and divisor are as in kernels.Args.
	weight, divisor int32
	count           int
}

// run is consecutive passes with the same operations. In pass i of the run, the shift is shift + i*stride.
type run struct {
	operations    []operation
	operands      []operand
	passes        int
	shift, stride int
	endsCode      bool
}

// code is a plan compiled for one shape.
//
// Passes can all differ, as when every block has another length. So code holds only a window of the passes,
// and its compiler goes on from there when the executor reaches the end. Nearly all calls fit in one window.
type code struct {
	runs []run
	// The runs' slices point into these, or into earlier copies of them.
	operations []operation
	operands   []operand
	// isFirstWindow says that runs starts with the call's first pass.
	isFirstWindow bool
	firstShift    int // That of runs[0].
	compiler      compiler
	arithmetic    arithmetic
}

// windowOperations is the number of operations after which a window ends.
const windowOperations = 4096

// compileWindow replaces the runs with the compiler's next passes.
func (c *code) compileWindow() {
	c.runs, c.operations, c.operands = c.runs[:0], c.operations[:0], c.operands[:0]
	for !c.compiler.done && len(c.operations) < windowOperations {
		out := &c.compiler.out
		out.operations = c.operations
		out.operands, out.firstOperand = c.operands, len(c.operands)
		c.compiler.compilePass()
		c.addPass(out)
	}
	c.firstShift, c.runs[len(c.runs)-1].endsCode = c.runs[0].shift, c.compiler.done
}

// addPass adds what the compiler has appended to the operations and operands, unless the last run can stand for it.
func (c *code) addPass(out *emitter) {
	pass := run{
		operations: out.operations[len(c.operations):],
		operands:   out.operands[len(c.operands):],
		passes:     1,
		shift:      out.shift,
	}
	if len(c.runs) > 0 && c.runs[len(c.runs)-1].extend(&pass) {
		// The slices may have grown, and keep that capacity.
		c.operations, c.operands = out.operations[:len(c.operations)], out.operands[:len(c.operands)]
		return
	}
	c.runs = append(c.runs, pass)
	c.operations, c.operands = out.operations, out.operands
}

// extend adds a pass to the run if it continues it.
func (r *run) extend(pass *run) bool {
	stride := r.stride
	if r.passes == 1 {
		stride = pass.shift - r.shift
	}
	continues := pass.shift == r.shift+r.passes*stride && slices.Equal(r.operations, pass.operations) && slices.Equal(r.operands, pass.operands)
	if continues {
		r.passes++
		r.stride = stride
	}
	return continues
}

// Program carries out calls of one shape on one engine. Compile fills it, and may reuse it for another shape.
type Program struct {
	shape Shape
	// messages passes the data through links. direct works on the peers' own buffers, if all ranks can export theirs.
	messages       code
	direct         *code      // It is nil until a call first runs directly.
	directPlan     *plan.Plan // It is nil if the call never runs directly.
	directCompiled bool
	// firstSends has the links that a short call writes to before it waits for anything.
	firstSends []transport.Prefetcher
}

// Clear ends all references to the program's engine and links, and keeps its memory for Compile on any engine.
func (p *Program) Clear() {
	c := &p.messages
	*p = Program{
		messages: code{
			runs: emptied(c.runs), operations: emptied(c.operations), operands: c.operands,
			compiler: compiler{srcs: c.compiler.srcs, dsts: c.compiler.dsts},
		},
		firstSends: emptied(p.firstSends),
	}
}

// emptied zeroes all of a slice's memory, and returns it with no elements.
func emptied[T any](s []T) []T {
	clear(s[:cap(s)])
	return s[:0]
}

// Prefetch starts to fetch the memory that the program's first messages are written
// to. It is worth calling as early as possible, so that the rest of a call's setup hides the delay.
func (p *Program) Prefetch() {
	for _, link := range p.firstSends {
		link.PrefetchHeader()
	}
}
