package engine

import (
	"slices"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Compile fills a program that is not running. The program keeps the shape's Edges, which must not change.
//
// direct is the plan to use if all ranks turn out to have buffers that their peers can reach, or nil. All ranks
// must pass one or none. It is compiled only when it is first needed.
func (e *Engine) Compile(p *Program, shape *Shape, messages, direct *plan.Plan) {
	p.shape = *shape
	p.directPlan, p.directCompiled = direct, false
	p.messages.compile(e, &p.shape, messages, false)
	p.firstSends = p.firstSends[:0]
	if direct == nil && !e.Plain {
		p.addPrefetches()
	}
}

func (c *code) compile(e *Engine, shape *Shape, p *plan.Plan, direct bool) {
	c.arithmetic = arithmeticOf(e.config.Tier, shape, shape.Widens && !direct)
	c.operations = slices.Grow(c.operations[:0], 2*len(p.Steps)) // That is enough for most calls of one pass.
	c.compiler.start(e, shape, p, direct)
	c.compileWindow()
	c.isFirstWindow = true
}

// linesInFlight is about how many cache lines a core fetches at once.
const linesInFlight = 8

// addPrefetches is for a call of one pass, whose time is mostly that of moving cache lines between cores.
func (p *Program) addPrefetches() {
	c := &p.messages
	if !c.compiler.done || len(c.runs) > 1 || c.runs[0].passes > 1 {
		return
	}
	receives, multicasts := false, false
	for i := range c.operations {
		op := &c.operations[i]
		receives = receives || op.receives()
		link, can := op.link.(transport.Prefetcher)
		sends := op.opcode == opSend || op.opcode == opCommit && op.mode.Multicast
		multicasts = multicasts || op.mode.Multicast
		if can && sends && !receives && len(p.firstSends) < linesInFlight {
			p.firstSends = append(p.firstSends, link)
		}
	}
	if receives || multicasts || c.compiler.mode.Protocol != tuning.Simple || int64(p.shape.Bytes) > tuning.LowLatencyChunk.Value() {
		return
	}
	// A rank that only sends has time to spare while its peers read, and the next call is likely to be the same.
	for _, link := range p.firstSends {
		c.operations = append(c.operations, operation{opcode: opPrefetchData, link: link.(transport.Link), bytes: p.shape.Bytes})
	}
	c.runs[0].operations = c.operations
}

// widenedBytes bounds the widened copy of a call's input. A larger call runs in several parts.
const widenedBytes = 8 << 20

// compiler turns a plan into passes, one at a time.
//
// The plan runs once for each part of the call. A call has one part unless it widens. In pass t of a part,
// each step works on segment t less the step's stage.
type compiler struct {
	engine *Engine
	plan   *plan.Plan
	call   *Shape
	direct bool // The plan uses the peers' buffers.
	out    emitter
	done   bool

	// part is the shape that the plan runs on: the call's own, or that of a widened part of it.
	part          Shape
	partRange     plan.Segment // The bytes of the call's buffer, or of each of its blocks, that the part stands for.
	partEdges     []int
	input, output register

	// mode is that of the messages, apart from PingPong.
	mode             transport.Mode
	segmenter        plan.Segmenter
	segments, stages int
	pass             int
	// fusesCopies says that a step may send the next segment's first message to a rank. sentEarly records that it has, by rank.
	fusesCopies bool
	sentEarly   []bool

	// These are reused by each step. group has the destinations of a multicast.
	srcs, dsts []operand
	group      []plan.Operand
}

func (c *compiler) start(e *Engine, shape *Shape, p *plan.Plan, direct bool) {
	c.engine, c.plan, c.call, c.direct = e, p, shape, direct
	c.done, c.pass, c.partRange = false, 0, plan.Segment{}
	c.mode = transport.Mode{Protocol: shape.Protocol}
}

// compilePass appends the next pass to c.out.
func (c *compiler) compilePass() {
	if c.pass == 0 {
		c.beginPart()
	}
	if c.part.BlockProtocols != nil {
		c.compileBlocksPass()
	} else {
		c.compileSegmentPass()
	}
	c.pass++
	if c.pass == c.segments+c.stages {
		c.endPart()
	}
}

// compileSegmentPass emits a pass of a call that has one segmenter.
func (c *compiler) compileSegmentPass() {
	var segment plan.Segment
	c.segmenter.Segment(&segment, min(c.pass, c.segments-1))
	c.out.shift = segment.Start
	if c.direct {
		c.compileDirectPass(&segment)
	} else {
		c.compileSteps()
	}
}

func (c *compiler) compileSteps() {
	var segment, next plan.Segment
	for i := range c.plan.Steps {
		s := &c.plan.Steps[i]
		index := c.pass
		if c.stages > 0 {
			index -= int(s.Stage)
		}
		if index < 0 || index >= c.segments {
			continue
		}
		if i == 0 || c.stages > 0 {
			c.segmenter.Segment(&segment, index)
		}
		st := step{Step: s, segment: &segment, stream: c.part.Stream}
		if c.fusesCopies && s.FusedCopy != nil && index+1 < c.segments {
			c.segmenter.Segment(&next, index+1)
			st.next = &next
		}
		c.compileStep(&st)
	}
}

// beginPart sets up the next part, and emits what comes before its first pass.
func (c *compiler) beginPart() {
	c.part = *c.call
	c.input, c.output = regSrc, regDst
	if c.call.Src.Separate || c.call.Dst.Separate {
		c.out.emit(operation{opcode: opLoadBlocks})
	}
	if c.part.BlockProtocols != nil {
		c.segments, c.stages, c.fusesCopies = 1, 0, false
		return
	}
	if c.call.Widens && !c.direct {
		c.widenPart()
	}
	if c.call.SharesFactors {
		c.shareFactors()
	}
	capacity := int(tuning.DirectChunk.Value())
	if !c.direct {
		mode := transport.Mode{Protocol: c.part.Protocol, PingPong: c.plan.AllPingPong}
		capacity = c.plan.Capacity(c.part.Collective, c.part.Bytes, c.engine.config.Capacity(mode), c.engine.isRemotePair())
	}
	if size := c.part.OperandSize; size > 0 && !c.part.SplitsOperands {
		c.segmenter = c.plan.Segmenter(true, c.part.Bytes, max(capacity, size))
		c.segmenter.KeepWhole(size)
	} else {
		c.segmenter = c.plan.Segmenter(c.part.Partitioned, c.part.Bytes, capacity)
	}
	c.segments, c.stages, c.fusesCopies = c.segmenter.NumSegments(), 0, false
	if c.segments > 1 && !c.engine.Plain {
		c.stages = c.plan.Stages()
		c.fusesCopies = c.part.Protocol == tuning.Simple && !c.part.Scaled && !c.part.PerPair
	}
	if c.fusesCopies {
		c.sentEarly = append(c.sentEarly[:0], make([]bool, len(c.engine.links))...)
	}
}

// endPart emits what follows the part's last pass.
func (c *compiler) endPart() {
	c.pass, c.done = 0, true
	if c.input == regWideSrc {
		c.narrowPart()
		c.done = c.partRange.Start+c.partRange.Length == c.call.Bytes
	}
	// The caller's function may fail on one rank alone, so no rank may return before all have applied it.
	if c.call.Op == plan.FuncOp && !c.engine.config.Recovers {
		c.compileBarrier()
	}
}

// widenPart makes c.part the next part of a reduction whose partial results do not fit its own type.
// It emits the widening of that part of each block. The widened blocks lie back to back.
func (c *compiler) widenPart() {
	call, part := c.call, &c.part
	wide, growth := plan.Widening(call.Type, call.Op)
	blocks, size := len(c.engine.links), call.Type.Size()
	if call.Partitioned {
		blocks = 1
	}
	start := c.partRange.Start + c.partRange.Length
	length := min(max(widenedBytes/growth/blocks/size, 1)*size, call.Bytes-start)
	c.partRange = plan.Segment{Start: start, Length: length, Chunk: length}

	part.Type, part.Op = wide, widenedOp(call)
	part.Bytes, part.Stream = length*growth, false
	part.Src.Separate = false
	c.input, c.output = regWideSrc, regWideSrc
	c.engine.grow(regWideSrc, blocks*part.Bytes)
	if !call.Partitioned {
		c.output = regWideDst
		c.engine.grow(regWideDst, part.Bytes)
	}
	c.partEdges = append(c.partEdges[:0], 0)
	for block := range blocks {
		offset, bytes := call.piece(&c.partRange, &call.Src, block, 1)
		src := operand{register: call.Src.base(regSrc, block), offset: offset}
		c.out.convert(opWiden, operand{register: regWideSrc, offset: c.partEdges[block]}, src, bytes)
		c.partEdges = append(c.partEdges, c.partEdges[block]+bytes*growth)
	}
	if call.Src.Edges != nil {
		part.Src.Edges, part.Dst.Edges = c.partEdges, c.partEdges
	}
}

// widenedOp returns the op of a widened reduction. An integer average is summed, and divided when it is narrowed.
func widenedOp(call *Shape) dtype.Op {
	if call.Type.IsFloat() {
		return call.Op
	}
	return dtype.Sum
}

func (c *compiler) narrowPart() {
	own := c.engine.config.Rank
	if c.call.Partitioned {
		own = 0
	}
	offset, bytes := c.call.piece(&c.partRange, &c.call.Dst, own, 1)
	if !c.call.DiscardsResult {
		c.out.convert(opNarrow, operand{register: regDst, offset: offset}, operand{register: c.output}, bytes)
	}
}

// compileDirectPass emits one segment of a plan that uses the peers' buffers.
func (c *compiler) compileDirectPass(segment *plan.Segment) {
	e := c.engine
	// A rank of an all-reduce with recovery on writes its share to its own dst. The ranks then meet, and read each other's.
	pulls := exportsDst(c.call) && e.config.Recovers
	pushes := exportsDst(c.call) && !pulls
	adapts := pushes && !c.call.Stream && !e.Plain
	if c.pass == 0 && pushes {
		c.out.emit(operation{opcode: opBeginWrites})
	}
	if c.pass == 0 && adapts {
		c.out.emit(operation{opcode: opAdaptStores})
	}
	c.out.emit(operation{opcode: opCheckPeers})
	for i := range c.plan.Steps {
		// What the peers are about to read must stay in the cache.
		isShare := pulls && i == 0
		c.compileStep(&step{Step: &c.plan.Steps[i], segment: segment, stream: (c.call.Stream || adapts) && !isShare})
		if isShare {
			c.compileBarrier()
		}
	}
	if adapts && int64(segment.Chunk) >= tuning.PipelineChunk.Value() {
		c.out.emit(operation{opcode: opAdaptStores, bytes: segment.Chunk})
	}
	if c.pass < c.segments-1 {
		return
	}
	if pushes {
		c.out.emit(operation{opcode: opEndWrites})
	}
	// What was read counts only if its owners were still in the call afterwards.
	c.out.emit(operation{opcode: opCheckPeers})
	if !e.config.Recovers {
		c.compileBarrier()
	}
	if exportsDst(c.call) {
		c.out.emit(operation{opcode: opCheckShared})
	}
}

func (c *compiler) compileBarrier() {
	steps := c.engine.config.Barrier.Steps
	for i := range steps {
		c.compileSignal(&steps[i])
	}
}
