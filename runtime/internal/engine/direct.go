package engine

import (
	"errors"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// offer names the buffers that a rank has exported for a call. The zero value says that it cannot run directly.
type offer struct{ src, dst transport.Handle }

const offerSize = int(unsafe.Sizeof(offer{}))

type rankBlock struct {
	rank  int
	block uint64
}

// maxImported bounds the blocks that are remembered, since a rank does not learn here which have been freed.
const maxImported = 4096

// negotiation decides whether a call runs directly on the peers' buffers, or sends messages. All ranks decide alike.
//
// The ranks first exchange offers. If none is zero, each imports the others' buffers. Unless all of those have been
// imported in an earlier call, the ranks then exchange the offers again, and one that could not import withdraws its own.
type negotiation struct {
	engine   *Engine
	exchange *code   // It is nil until the first negotiation. It sends this rank's offer to all peers, and stores theirs.
	offers   []offer // By dense rank.
	// imported has the blocks that all ranks are known to have imported. It is the same on all ranks.
	imported map[rankBlock]bool
	stores   memops.AdaptiveStores

	active     bool // The call in progress began with a negotiation.
	inProgress bool // That has yet to be decided.
	confirming bool // It has got to the second exchange.
	exported   bool // This rank's first offer was not zero.
	nextImport int
	importErr  error
}

func (n *negotiation) init(e *Engine) {
	n.engine, n.imported = e, map[rankBlock]bool{}
	ranks, own := len(e.links), e.config.Rank
	n.offers = make([]offer, ranks)
	e.registers[regOffers] = unsafe.Pointer(&n.offers[0])

	var out emitter
	mode := transport.Mode{Protocol: tuning.LL}
	offerOf := func(rank int) operand { return operand{register: regOffers, offset: rank * offerSize} }
	for distance := 1; distance < ranks; distance++ {
		peer := (own + distance) % ranks
		out.emit(operation{opcode: opSend, mode: mode, peer: int32(peer), link: e.links[peer], src: offerOf(own), bytes: offerSize})
	}
	for peer, link := range e.links {
		if peer == own {
			continue
		}
		out.emit(operation{opcode: opTake, mode: mode, peer: int32(peer), link: link, dst: offerOf(peer), bytes: offerSize})
	}
	n.exchange = &code{runs: []run{{operations: out.operations, passes: 1}}, isFirstWindow: true, compiler: compiler{done: true}}
}

// exportsDst reports whether the direct plan of a call uses the peers' dst, and not only their src.
func exportsDst(s *Shape) bool { return s.Collective == tuning.AllReduce }

// extent returns the size of a whole buffer of the call, whose blocks are equal.
func (n *negotiation) extent(l *Layout) int {
	shape := &n.engine.program.shape
	if shape.Partitioned || l.Single {
		return shape.Bytes
	}
	return shape.Bytes * len(n.offers)
}

func (n *negotiation) start(e *Engine) {
	if n.exchange == nil {
		n.init(e)
	}
	own := n.export()
	n.offers[n.engine.config.Rank] = own
	n.active, n.inProgress, n.confirming = true, true, false
	n.exported, n.nextImport, n.importErr = own != offer{}, 0, nil
	n.engine.enter(n.exchange)
}

// export returns this rank's offer.
func (n *negotiation) export() offer {
	e := n.engine
	shape, dst, src := &e.program.shape, e.registers[regDst], e.registers[regSrc]
	// The peers would read input that has not been scaled, or that is being overwritten.
	if shape.Scaled || shape.Collective == tuning.AllToAll && dst == src {
		return offer{}
	}
	// An offer names only one range of src.
	if shape.Src.Separate {
		return offer{}
	}
	own := offer{src: e.config.Memory.Export(src, n.extent(&shape.Src))}
	if own == (offer{}) || !exportsDst(shape) {
		return own
	}
	own.dst = e.config.Memory.Export(dst, n.extent(&shape.Dst))
	if own.dst == (transport.Handle{}) {
		return offer{}
	}
	return own
}

// advance follows an exchange, and chooses the code that runs next.
func (n *negotiation) advance() (progress.Status, error) {
	allOffered, allKnown := true, true
	for rank, o := range n.offers {
		allOffered = allOffered && o != offer{}
		allKnown = allKnown && n.imported[rankBlock{rank, o.src.Block}] && n.imported[rankBlock{rank, o.dst.Block}]
	}
	if !allOffered {
		n.inProgress = false
		n.engine.enter(&n.engine.program.messages)
		return progress.Moved, nil
	}
	if status, err := n.importAll(); status != progress.Idle {
		return status, err
	}
	switch {
	case allKnown && n.importErr != nil:
		return progress.NeedsCheck, n.importErr
	case allKnown:
		n.runDirectly()
	case n.confirming:
		n.remember()
		n.runDirectly()
	default:
		if n.importErr != nil {
			n.offers[n.engine.config.Rank] = offer{}
		}
		n.confirming = true
		n.engine.enter(n.exchange)
	}
	return progress.Moved, nil
}

// importAll goes on importing the peers' buffers, and returns Idle when it has tried all.
func (n *negotiation) importAll() (progress.Status, error) {
	e := n.engine
	shape := &e.program.shape
	for ; n.nextImport < len(n.offers); n.nextImport++ {
		peer := n.nextImport
		if peer == e.config.Rank {
			continue
		}
		arrived, err := n.importBuffer(peer, regPeerInput, n.offers[peer].src, &shape.Src)
		if arrived && exportsDst(shape) {
			arrived, err = n.importBuffer(peer, regPeerOutput, n.offers[peer].dst, &shape.Dst)
		}
		switch {
		case errors.Is(err, transport.ErrNotImported):
			n.importErr = fault.From(err).InCall(e.signature.Name())
		case err != nil:
			return progress.NeedsCheck, err
		case !arrived:
			e.awaited = e.config.Members[peer]
			return progress.Blocked, nil
		}
	}
	return progress.Idle, nil
}

func (n *negotiation) importBuffer(peer int, kind register, h transport.Handle, l *Layout) (arrived bool, err error) {
	e := n.engine
	r := rankRegister(kind, int32(peer))
	if e.registers[r] == nil {
		e.registers[r], err = e.config.Memory.Import(e.config.Members[peer], h, n.extent(l))
	}
	return e.registers[r] != nil, err
}

func (n *negotiation) remember() {
	if len(n.imported) > maxImported {
		clear(n.imported)
	}
	for rank, o := range n.offers {
		n.imported[rankBlock{rank, o.src.Block}] = true
		n.imported[rankBlock{rank, o.dst.Block}] = true
	}
}

func (n *negotiation) runDirectly() {
	e := n.engine
	p := e.program
	if p.direct == nil {
		p.direct = new(code)
	}
	if !p.directCompiled {
		p.direct.compile(e, &p.shape, p.directPlan, true)
		p.directCompiled = true
	}
	n.inProgress = false
	e.config.Counters.AddSHMBytes(p.shape.Bytes)
	e.enter(p.direct)
}

// guard carries out an operation that brackets the use of the peers' buffers.
func (n *negotiation) guard(op *operation) (ready bool, err error) {
	e := n.engine
	memory := e.config.Memory
	switch op.opcode { //nolint:exhaustive // The executor passes no others.
	case opBeginWrites, opEndWrites:
		memory.SetWriting(op.opcode == opBeginWrites)
	case opAdaptStores:
		e.compute.stream = n.stores.Record(e.signature.History, op.bytes, observe.Now)
	case opCheckPeers:
		if failed := memory.FailedPeer(); failed >= 0 {
			// The peer's error is on its way, and the peer is waiting for this rank to stop writing.
			memory.SetWriting(false)
			e.awaited = failed
			return false, nil
		}
	case opCheckShared:
		if !memory.IsShared(e.registers[regDst], e.program.shape.Bytes) {
			err := fault.New(errcode.Aborted, "dst shares a page with that of another communicator's call, which has failed; give each communicator its own block from Alloc")
			return false, err.InCall(e.signature.Name()).Blaming(e.config.Members[e.config.Rank])
		}
	}
	return true, nil
}

// finish ends the call's exports and imports.
func (n *negotiation) finish(failed bool) {
	e := n.engine
	switch {
	case !failed || !n.exported:
	case exportsDst(&e.program.shape):
		e.config.Memory.Revoke(e.registers[regDst], e.program.shape.Bytes)
	default:
		e.config.Memory.Revoke(nil, 0)
	}
	e.config.Memory.Release()
	for peer := range int32(len(n.offers)) {
		e.registers[rankRegister(regPeerInput, peer)] = nil
		e.registers[rankRegister(regPeerOutput, peer)] = nil
	}
	n.active, n.inProgress = false, false
}
