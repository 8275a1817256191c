package engine

import (
	"time"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/team"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Config is what an engine works with.
type Config struct {
	// Members has the ranks that take part, ascending. Plans number them densely from 0, and Rank is this one's place.
	// Links, Memory, errors and Awaited use the ranks themselves.
	Members []int
	Rank    int
	Links   transport.Set
	// Capacity returns the most bytes in one message. It must be the same on all ranks.
	Capacity func(transport.Mode) int
	// Memory is nil unless all ranks can reach each other's buffers.
	Memory  transport.PeerMemory
	Barrier *plan.Plan
	// Recovers says that recovery is on: StartBarrier follows every call, and no rank may write to another's buffers.
	Recovers bool
	Tier     tuning.Tier
	Leader   *team.Leader
	// Relax is that of the progress loop.
	Relax    func() (away time.Duration)
	Counters *observe.LinkCounters
}

// Engine executes one rank's programs, one call at a time. It is for one goroutine at a time.
type Engine struct {
	// Plain has every step compiled in the one general way, without stages. It is the reference for tests.
	Plain bool

	config Config
	links  []transport.Link // By dense rank. It is nil at this rank.
	// hasConnections says that some link may hold a message back.
	hasConnections bool
	barrier        *Program // It is nil until StartBarrier first needs it.

	// The call in progress.
	signature   plan.Signature
	program     *Program
	flushes     bool // The call ends only when no link holds a message back.
	holdsBlocks bool // The registers have the addresses of separate blocks.
	awaited     int  // The rank that it last had to wait for.
	position
	polling   polling
	registers []unsafe.Pointer
	// temporarySizes has the bytes behind each register whose memory the engine owns.
	temporarySizes [fixedRegisters]int
	compute        compute
	combiner       combiner
	negotiation    negotiation
}

// position is where the executor goes on.
type position struct {
	code            *code
	run, pass, next int // next indexes the run's operations.
	shift           int // Of the pass.
}

// New returns an engine with no call in progress.
func New(config Config) *Engine {
	ranks := len(config.Members)
	e := &Engine{config: config, links: make([]transport.Link, 0, ranks), registers: make([]unsafe.Pointer, rankRegister(0, int32(ranks)))}
	for _, rank := range config.Members {
		link := config.Links.To(rank)
		e.links = append(e.links, link)
		if _, is := link.(transport.Connection); is {
			e.hasConnections = true
		}
	}
	if e.isRemotePair() {
		e.config.Capacity = e.links[1-config.Rank].Capacity // There is no other link that the messages must fit.
	}
	e.compute.init(config.Tier, ranks, config.Leader)
	return e
}

// isRemotePair is as for plan.Plan.Capacity. It is the same on both ranks.
func (e *Engine) isRemotePair() bool { return len(e.links) == 2 && e.hasConnections }

// Connect starts to set up all the links that a plan sends on, so that they are not set up one after the other.
func (e *Engine) Connect(p *plan.Plan) {
	for i := 0; e.hasConnections && i < len(p.Steps); i++ {
		for _, o := range p.Steps[i].Dsts {
			if link, is := e.links[o.Rank].(transport.Connection); is {
				link.Connect()
			}
		}
	}
}

// grow gives a register room for at least so many bytes. It keeps what the memory holds.
func (e *Engine) grow(r register, bytes int) {
	if e.registers[r] != nil && e.temporarySizes[r] >= bytes {
		return
	}
	larger := unsafe.Pointer(&make([]uint64, bytes/8+1)[0])
	memops.Move(larger, e.registers[r], e.temporarySizes[r])
	e.registers[r], e.temporarySizes[r] = larger, bytes
}

// Start begins a call. factor is used if the program's shape is scaled. Finish must follow.
// For a buffer whose layout is Separate, dst or src points to a call.BlockList, which must last until then.
func (e *Engine) Start(p *Program, sig *plan.Signature, dst, src unsafe.Pointer, factor plan.Factor) {
	// A copy of the whole signature would wait for the caller's stores to its fields.
	e.signature.Data, e.signature.History, e.signature.Call = sig.Data, sig.History, sig.Call
	e.registers[regDst], e.registers[regSrc] = dst, src
	e.flushes = e.hasConnections && !e.config.Recovers
	e.program = p
	e.compute.shape, e.compute.factor, e.compute.stream = &p.shape, factor, true
	e.compute.leader.BeginCall(p.shape.Bytes)
	switch {
	case p.directPlan != nil && e.config.Memory != nil:
		e.negotiation.start(e)
	case p.messages.isFirstWindow:
		e.rewind(&p.messages)
	default:
		e.enter(&p.messages)
	}
}

// StartBarrier follows a call whose Advance has returned Idle. The next
// Idle says that every rank has got that far. The messages carry sig.
func (e *Engine) StartBarrier(sig *plan.Signature) {
	e.signature = *sig
	e.flushes = e.hasConnections
	if e.barrier == nil {
		e.barrier = new(Program)
		e.Compile(e.barrier, &Shape{Collective: tuning.Barrier}, e.config.Barrier, nil)
	}
	e.enter(&e.barrier.messages)
}

// enter moves the executor to the start of some code.
func (e *Engine) enter(c *code) {
	if !c.isFirstWindow {
		c.compile(e, c.compiler.call, c.compiler.plan, c.compiler.direct)
	}
	e.rewind(c)
}

// rewind moves the executor to the first pass that c has compiled at present.
func (e *Engine) rewind(c *code) {
	e.code, e.compute.arithmetic = c, &c.arithmetic
	e.run, e.pass, e.next, e.shift = 0, 0, 0, c.firstShift
}

// Awaited returns the rank that a Blocked call is waiting for.
func (e *Engine) Awaited() int { return e.awaited }

// Stop follows an error, before anything that may block. It tells the peers that this rank no longer writes to their buffers.
func (e *Engine) Stop() {
	if e.negotiation.active {
		e.config.Memory.SetWriting(false)
	}
}

// Finish ends the call, and lets go of its buffers. After a failure, the peers must be able
// to see that this rank has failed, and Finish then blocks until none of them can write to dst.
func (e *Engine) Finish(failed bool) {
	if e.negotiation.active {
		e.negotiation.finish(failed)
	}
	e.registers[regDst], e.registers[regSrc] = nil, nil
	if e.holdsBlocks {
		e.releaseBlocks()
	}
	if e.combiner.function != nil {
		e.finishCombining()
	}
}

// Advance executes the call up to the end of a pass, or up to a link that is not ready after spins more polls.
// It returns Idle when the call is complete. The caller may then exit without the loss of a message.
func (e *Engine) Advance(spins int) (progress.Status, error) {
	if e.run == len(e.code.runs) {
		return e.advancePastEnd()
	}
	r := &e.code.runs[e.run]
	from := e.next
	e.polling.spinsLeft, e.polling.linksMoved = spins, false
	if !e.execute(r) {
		if e.polling.err == nil && e.next == from && !e.polling.linksMoved {
			return progress.Blocked, nil
		}
		return movedUnless(e.polling.err)
	}
	if r.endsCode && e.pass == r.passes-1 && !e.flushes && !e.negotiation.inProgress {
		return progress.Idle, nil
	}
	e.next = 0
	e.pass++
	if e.pass == r.passes {
		e.pass = 0
		e.run++
	}
	if e.run < len(e.code.runs) {
		r = &e.code.runs[e.run]
		e.shift = r.shift + e.pass*r.stride
		_, err := e.progressLinks()
		return movedUnless(err)
	}
	status, err := e.advancePastEnd()
	if status == progress.Blocked {
		status = progress.Moved
	}
	return status, err
}

// advancePastEnd does what follows the last pass of a window.
func (e *Engine) advancePastEnd() (progress.Status, error) {
	switch {
	case e.negotiation.inProgress:
		return e.negotiation.advance()
	case !e.code.compiler.done:
		e.code.isFirstWindow = false
		e.code.compileWindow()
		e.rewind(e.code)
		return progress.Moved, nil
	case !e.flushes:
		return progress.Idle, nil
	}
	moved, err := e.progressLinks()
	e.awaited = e.config.Links.Unsent()
	switch {
	case err != nil:
		return progress.NeedsCheck, err
	case e.awaited < 0:
		return progress.Idle, nil
	case moved:
		return progress.Moved, nil
	}
	return progress.Blocked, nil
}

func (e *Engine) progressLinks() (moved bool, err error) {
	if !e.hasConnections {
		return false, nil
	}
	return e.config.Links.Progress()
}

func movedUnless(err error) (progress.Status, error) {
	if err != nil {
		return progress.NeedsCheck, err
	}
	return progress.Moved, nil
}
