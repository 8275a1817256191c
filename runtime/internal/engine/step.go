package engine

import (
	"slices"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/compress"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// step is one step of a plan on one segment.
//
// Its chunks in a partitioned buffer are adjacent, and form one piece. Blocks are a piece each, and lie back to back in a message.
type step struct {
	*plan.Step
	segment *plan.Segment
	next    *plan.Segment // The following segment, if the step may begin it with a fused copy.
	stream  bool          // The results may get non-temporal stores.
	bytes   int           // In all its pieces.
}

// compileStep emits a step. compileAnyStep can do every step, and the others are faster ways for the usual ones.
func (c *compiler) compileStep(s *step) {
	if s.Count == 0 {
		c.compileSignal(s.Step)
		return
	}
	first := s.Srcs[0]
	if int(first.Chunk) >= s.segment.Chunks {
		return
	}
	for j := range c.pieces(s) {
		s.bytes += c.pieceBytes(s, j)
	}
	if c.part.PerPair && !c.signBlock(s) {
		return
	}
	if first.Place == plan.Identity {
		c.compileIdentity(s)
		return
	}
	// A scan may pass one rank's bools on as a result, which only the general way makes valid.
	scansBools := c.part.reducesBools() && c.part.Collective.IsScan()
	isUsual := c.pieces(s) == 1 && s.bytes > 0 && !c.part.Compress && !c.engine.Plain && !scansBools
	if isUsual && c.compileReceiveInPlace(s) {
		return
	}
	for _, o := range s.Srcs {
		c.emitOnLink(opPeek, o, s.bytes)
	}
	peeksEnd := len(c.out.operations)
	switch {
	case c.part.SplitsOperands && len(s.Srcs) > 1:
		c.compileSplitOperands(s)
	case !isUsual:
		c.compileAnyStep(s)
	case c.compileFusedCopy(s):
		return
	case c.compileScaledSend(s):
	case len(s.Srcs) == 1:
		c.compileForward(s, c.source(s, first, 0, 0, s.bytes), s.Dsts)
	default:
		c.compileReduction(s)
	}
	isOneOperation := len(c.out.operations) == peeksEnd+1
	for _, o := range s.Srcs {
		c.emitOnLink(opRelease, o, 0)
	}
	if isUsual && isOneOperation && len(c.out.operations) > peeksEnd+1 {
		c.out.joinWithPeek(peeksEnd)
	}
}

// compileSignal emits a step without data. Its messages are bare headers, which are alike in every protocol.
func (c *compiler) compileSignal(s *plan.Step) {
	for _, o := range s.Srcs {
		c.out.emit(operation{opcode: opTake, peer: o.Rank, link: c.engine.links[o.Rank]})
	}
	for _, o := range s.Dsts {
		c.out.emit(operation{opcode: opSend, peer: o.Rank, link: c.engine.links[o.Rank]})
	}
}

// signBlock has the step's messages signed with their block's own length. It reports false once the longer of
// the two ranks' blocks has ended, though they exchange messages at least once.
func (c *compiler) signBlock(s *step) bool {
	first := s.Srcs[0]
	length := func(l *Layout) int { return c.part.blockBytes(l, first.Chunk) }
	if s.segment.Start > 0 && s.segment.Start >= max(length(&c.part.Src), length(&c.part.Dst)) {
		return false
	}
	c.out.emit(operation{opcode: opSignBlock, bytes: length(c.part.layoutOf(first.Place))})
	return true
}

// compileIdentity emits a step that fills one piece of a buffer with the op's identity.
func (c *compiler) compileIdentity(s *step) {
	if s.bytes > 0 {
		c.out.emit(operation{opcode: opIdentity, dst: c.address(s, s.Dsts[0], regOutbox, 0, 0), bytes: s.bytes})
	}
}

// compileAnyStep has the kernel write each piece straight into every destination.
func (c *compiler) compileAnyStep(s *step) {
	for _, o := range s.Dsts {
		c.emitOnLink(opReserve, o, s.bytes)
	}
	done := 0
	for j := range c.pieces(s) {
		bytes := c.pieceBytes(s, j)
		if bytes == 0 {
			continue
		}
		c.srcs, c.dsts = c.srcs[:0], c.dsts[:0]
		for _, o := range s.Srcs {
			c.srcs = append(c.srcs, c.source(s, o, j, done, bytes))
		}
		for _, o := range s.Dsts {
			c.dsts = append(c.dsts, c.address(s, o, regOutbox, j, done))
		}
		if c.part.Compress {
			c.combineCompressed(s, bytes)
		} else {
			c.combine(s, c.dsts, c.srcs, bytes, 0)
		}
		done += bytes
	}
	for _, o := range s.Dsts {
		c.emitOnLink(opCommit, o, s.bytes)
	}
}

// compileReceiveInPlace is for a step that copies a message to Output, if its link can put
// it there. Any further destinations are filled from Output. It reports whether it applies.
func (c *compiler) compileReceiveInPlace(s *step) bool {
	from, to := s.Srcs[0], s.Dsts[0]
	if len(s.Srcs) > 1 || !from.Place.IsMessage() || to.Place != plan.Output {
		return false
	}
	if _, can := c.engine.links[from.Rank].(transport.InPlaceReceiver); !can {
		return false
	}
	op := c.onLink(opReceive, from, s.bytes)
	op.dst = c.address(s, to, regOutbox, 0, 0)
	c.out.emit(op)
	c.compileForward(s, op.dst, s.Dsts[1:])
	return true
}

// compileFusedCopy is for a step that copies a ping-pong message to Output, if the next segment's
// first message can take its place in the same pass over memory. It reports whether it applies.
func (c *compiler) compileFusedCopy(s *step) bool {
	from := s.Srcs[0]
	if s.next == nil || !c.repliesInPlace(from) {
		return false
	}
	chunk := int(s.FusedCopy.Chunk)
	offset, bytes := c.part.piece(s.next, &c.part.Src, chunk, 1)
	if bytes != s.bytes {
		return false
	}
	c.emitOnLink(opReserve, from, bytes)
	c.srcs = append(c.srcs[:0], c.address(s, from, regOutbox, 0, 0), c.out.moving(c.part.Src.base(c.input, chunk), offset))
	c.dsts = append(c.dsts[:0], c.address(s, s.Dsts[0], regOutbox, 0, 0))
	op := operation{opcode: opFusedCopy, bytes: bytes}
	op.kernel = kernelOperands{count: bytes, streamed: c.streamed(s, c.dsts)}
	c.out.emitKernel(op, c.dsts, c.srcs)
	c.emitOnLink(opRelease, from, 0)
	c.emitOnLink(opCommit, from, bytes)
	c.sentEarly[from.Rank] = true
	return true
}

// compileForward copies one piece to destinations. The peers get what they wait for before this rank takes its own copy.
func (c *compiler) compileForward(s *step, src operand, dsts []plan.Operand) {
	c.srcs, c.dsts = append(c.srcs[:0], src), c.dsts[:0]
	c.sendAll(dsts, src, s.bytes, func(o plan.Operand) bool { return o.Place.IsMessage() })
	for _, o := range dsts {
		if !o.Place.IsMessage() {
			c.dsts = append(c.dsts, c.address(s, o, regOutbox, 0, 0))
		}
	}
	if len(c.dsts) > 0 {
		c.combine(s, c.dsts, c.srcs, s.bytes, 0)
	}
}

// compileReduction reduces one piece. The kernel writes to a message only if this core already holds its cache lines.
// Other messages are copied from the result afterwards, since a string move takes lines from another core more cheaply.
func (c *compiler) compileReduction(s *step) {
	c.srcs, c.dsts = c.srcs[:0], c.dsts[:0]
	scaled := c.scaledInSum(s)
	for i, o := range s.Srcs {
		if i == scaled {
			c.srcs = append(c.srcs, c.address(s, o, regInbox, 0, 0))
		} else {
			c.srcs = append(c.srcs, c.source(s, o, 0, 0, s.bytes))
		}
	}
	sends, peerOutputs := false, 0
	for _, o := range s.Dsts {
		switch {
		case c.repliesInPlace(o):
			c.emitOnLink(opReserve, o, s.bytes)
		case o.Place.IsMessage():
			sends = true
			continue
		case o.Place == plan.PeerOutput:
			peerOutputs++
		}
		c.dsts = append(c.dsts, c.address(s, o, regOutbox, 0, 0))
	}
	// The sends need a copy of the result that is in the cache.
	resultAt := 0
	if sends && (len(c.dsts) == 0 || s.stream) {
		resultAt = len(c.dsts)
		c.dsts = append(c.dsts, c.temporary(regResult, s.bytes))
	}
	if !copiesToPeerOutputs(c.engine.config.Tier) {
		peerOutputs = 0
	}
	c.combine(s, c.dsts, c.srcs, s.bytes, peerOutputs)
	if scaled >= 0 {
		sum := &c.out.operations[len(c.out.operations)-1]
		sum.opcode, sum.kernel.source = opScaledSum, int32(scaled)
	}
	for _, o := range s.Dsts {
		if c.repliesInPlace(o) {
			c.emitOnLink(opCommit, o, s.bytes)
		}
	}
	if sends {
		c.sendAll(s.Dsts, c.dsts[resultAt], s.bytes, func(o plan.Operand) bool { return o.Place.IsMessage() && !c.repliesInPlace(o) })
	}
}

// copiesToPeerOutputs reports whether a result gets into the peers' buffers faster by a string move than from
// the reduction's own stores. That was measured to be so on an EPYC with AVX-512, and not on one without.
func copiesToPeerOutputs(tier tuning.Tier) bool { return tier == tuning.AVX512 }

func (c *compiler) repliesInPlace(o plan.Operand) bool {
	if o.Place != plan.PingPong || c.part.Protocol != tuning.Simple {
		return false
	}
	_, can := c.engine.links[o.Rank].(transport.InPlaceReplier)
	return can
}

// combine emits the copy or the reduction of one piece. copied is as in kernelOperands.
func (c *compiler) combine(s *step, dsts, srcs []operand, bytes, copied int) {
	op := operation{opcode: opCopyKernel, bytes: bytes}
	op.kernel = kernelOperands{count: bytes, streamed: c.streamed(s, dsts), copied: int32(copied)}
	// The reduction of one source is a copy, except that it turns any byte into a valid bool.
	reduces := len(srcs) > 1 || c.part.reducesBools()
	if !reduces && len(dsts) == 1 && op.kernel.streamed == 0 {
		c.out.convert(opCopy, dsts[0], srcs[0], bytes)
		return
	}
	if reduces {
		op.opcode = opReduce
		op.kernel.count = bytes / c.part.Type.Size()
	}
	if len(srcs) > 1 && c.part.Op == plan.FuncOp {
		op.opcode = opCombine
	}
	if len(srcs) > 1 && c.part.SharesFactors {
		op.opcode, op.kernel.divisor = opWeighInputs, 1
	}
	if len(srcs) > 1 && c.part.Op == dtype.Avg {
		c.chooseAverage(&op, srcs)
	}
	c.out.emitKernel(op, dsts, srcs)
}

// streamed counts the leading destinations that are the callers' results, if the step may stream those.
func (c *compiler) streamed(s *step, dsts []operand) (count int32) {
	for s.stream && int(count) < len(dsts) && dsts[count].shiftMask != 0 {
		count++
	}
	return count
}

// chooseAverage leaves a partial average as a sum or, where that could overflow a narrow float, as a mean.
func (c *compiler) chooseAverage(op *operation, srcs []operand) {
	k := &op.kernel
	for _, o := range srcs {
		k.divisor += o.weight
	}
	onlyFirstIsPartial := k.divisor == srcs[0].weight+int32(len(srcs))-1
	switch {
	case c.part.Type.IsNarrowFloat() && onlyFirstIsPartial:
		k.weight = srcs[0].weight
	case c.part.Type.IsNarrowFloat():
		op.opcode = opWeighMeans
	case int(k.divisor) < len(c.engine.links):
		op.opcode = opSum
	}
}

// combineCompressed is combine for c.dsts and c.srcs, of which one each may be a compressed message.
func (c *compiler) combineCompressed(s *step, bytes int) {
	isCompressed := func(o plan.Operand) bool { return o.Place == plan.Compressed }
	from, to := slices.IndexFunc(s.Srcs, isCompressed), slices.IndexFunc(s.Dsts, isCompressed)
	var message operand // The other destinations get what this decodes to.
	if from >= 0 && len(s.Srcs) == 1 {
		message = c.srcs[from]
		if to >= 0 {
			c.out.convert(opCopy, c.dsts[to], message, c.messageBytes(plan.Compressed, bytes))
		}
	} else {
		if from >= 0 {
			decoded := c.temporary(regDecoded, bytes)
			decoded.weight = c.srcs[from].weight
			c.out.convert(opDecode, decoded, c.srcs[from], bytes)
			c.srcs[from] = decoded
		}
		if to < 0 {
			c.combine(s, c.dsts, c.srcs, bytes, 0)
			return
		}
		message = c.dsts[to]
		c.dsts[to] = c.temporary(regResult, bytes)
		c.combine(s, c.dsts[to:to+1], c.srcs, bytes, 0)
		c.out.convert(opEncode, message, c.dsts[to], bytes)
	}
	for i, dst := range c.dsts {
		if i != to {
			c.out.convert(opDecode, dst, message, bytes)
		}
	}
}

func (c *compiler) pieces(s *step) int {
	if c.part.Partitioned {
		return 1
	}
	return int(s.Count)
}

func (c *compiler) pieceBytes(s *step, j int) int {
	first, count := s.Srcs[0], 1
	if c.part.Partitioned {
		count = int(s.Count)
	}
	_, bytes := c.part.piece(s.segment, c.part.layoutOf(first.Place), c.plan.Chunk(s.Step, first, j), count)
	return bytes
}

// source is address for a piece that is read. If that is the input of a scaled call, it emits the scaling.
func (c *compiler) source(s *step, o plan.Operand, j, done, bytes int) operand {
	src := c.address(s, o, regInbox, j, done)
	if c.part.Scaled && o.Place == plan.Input {
		scaled := c.temporary(regScaled, bytes)
		c.out.convert(opScale, scaled, src, bytes)
		src = scaled
	}
	src.weight = o.Weight
	return src
}

// address locates piece j of a step, which is not empty. In a message it lies done bytes into the inbox or the outbox.
func (c *compiler) address(s *step, o plan.Operand, box register, j, done int) operand {
	chunk := c.plan.Chunk(s.Step, o, j)
	var base register
	switch o.Place {
	case plan.Peer, plan.PingPong, plan.Compressed:
		return operand{register: rankRegister(box, o.Rank), offset: done}
	case plan.Scratch:
		scratch := c.temporary(regScratch, c.plan.Chunks*s.segment.Chunk)
		scratch.offset = chunk * s.segment.Chunk
		return scratch
	case plan.Identity:
		return operand{} // It is not in memory.
	case plan.Input:
		base = c.part.Src.base(c.input, chunk)
	case plan.Output:
		base = c.part.Dst.base(c.output, chunk)
	case plan.PeerInput:
		base = rankRegister(regPeerInput, o.Rank)
	case plan.PeerOutput:
		base = rankRegister(regPeerOutput, o.Rank)
	}
	offset, _ := c.part.piece(s.segment, c.part.layoutOf(o.Place), chunk, 1)
	return c.out.moving(base, offset)
}

// temporary returns memory of the engine's own, with room for so many bytes.
func (c *compiler) temporary(r register, bytes int) operand {
	c.engine.grow(r, bytes)
	return operand{register: r}
}

// emitOnLink emits an operation for an operand if that is a message.
func (c *compiler) emitOnLink(code opcode, o plan.Operand, bytes int) {
	if !o.Place.IsMessage() {
		return
	}
	op := c.onLink(code, o, bytes)
	op.dst.register = rankRegister(regOutbox, o.Rank)
	if code == opPeek {
		op.dst.register = rankRegister(regInbox, o.Rank)
	}
	c.out.emit(op)
}

func (c *compiler) onLink(code opcode, o plan.Operand, bytes int) operation {
	mode := c.mode
	mode.PingPong = o.Place == plan.PingPong
	return operation{opcode: code, mode: mode, peer: o.Rank, link: c.engine.links[o.Rank], bytes: c.messageBytes(o.Place, bytes)}
}

func (c *compiler) messageBytes(place plan.Place, bytes int) int {
	if place == plan.Compressed {
		return compress.Size(bytes/c.part.Type.Size(), c.part.Wire)
	}
	return bytes
}
