package simulation

import (
	"slices"

	"github.com/goccl/goccl/runtime/internal/membership/consensus"
	"github.com/goccl/goccl/runtime/internal/membership/reconfig"
)

// program is a rank's communicator and the program that makes collective calls on it.
//
// A view's first rank is the root of every call. It collects the contributions and hands out
// the result. Then it collects the acknowledgements and releases the call.
type program struct {
	rounds
	call    reconfig.CallState
	calling bool     // the program is in a call, which may be waiting for a round
	started bool     // that call has been started in the current view
	early   []func() // messages that have come before their call was started

	contributions, acknowledgements int

	idle   bool // it does not notice a lost rank until that is evicted
	paused bool // it makes no further call
}

func digest(call, generation uint64) uint64 { return call<<32 | generation }

func (w *world) moreCalls(n uint64) {
	w.calls += n
	for _, p := range w.ranks {
		p.soon(p.nextCall)
	}
}

func (p *process) root() *process { return p.w.ranks[p.view.Members[0]] }

// probeAwaited does what the op timeout does: it has the detector probe the ranks that a call waits for.
func (p *process) probeAwaited() {
	p.later(p.w.period(), p.probeAwaited)
	if !p.started {
		return
	}
	for _, rank := range p.view.Members {
		if p == p.root() || rank == p.root().rank {
			p.detector.Probe(p.w.now, rank)
		}
	}
}

// sendData sends a message of the current call, which is taken only within that call and view.
func (p *process) sendData(to *process, handle func(*process)) {
	id, returned := p.view.ID, p.call.Returned
	var arrive func()
	arrive = func() {
		switch {
		case to.status != consensus.Member:
		case to.opened != nil && to.opened.ID == id:
			to.early = append(to.early, arrive)
		case to.view == nil || to.view.ID != id:
		case !to.started || to.call.Returned < returned:
			to.early = append(to.early, arrive)
		default:
			handle(to)
		}
	}
	p.w.send(p, to, dataClass, arrive)
}

func (p *process) broadcastData(handle func(*process)) {
	for _, rank := range p.view.Members {
		p.sendData(p.w.ranks[rank], handle)
	}
}

// nextCall enters the next call if there is one, and starts it if there is a view.
func (p *process) nextCall() {
	if p.started || p.closed || p.status != consensus.Member || !p.calling && (p.paused || p.call.Returned == p.w.calls) {
		return
	}
	p.calling = true
	if p.view == nil {
		return
	}
	p.started, p.contributions, p.acknowledgements = true, 0, 0
	if !p.w.Broadcast {
		p.sendData(p.root(), (*process).onContribution)
	} else if p == p.root() {
		p.broadcastData((*process).onResult)
	}
	early := p.early
	p.early = nil
	for _, arrive := range early {
		arrive()
	}
}

func (p *process) onContribution() {
	p.contributions++
	if p.contributions == len(p.view.Members) {
		p.broadcastData((*process).onResult)
	}
}

func (p *process) onResult() {
	s := &p.call
	s.Holds, s.Generation, s.Held = true, p.view.Generation, digest(s.Returned+1, p.view.Generation)
	s.Whole = ^s.Held
	p.sendData(p.root(), (*process).onAcknowledgement)
}

func (p *process) onAcknowledgement() {
	p.acknowledgements++
	if p.acknowledgements == len(p.view.Members) {
		p.broadcastData((*process).onRelease)
	}
}

func (p *process) onRelease() {
	p.returnCall()
	p.nextCall()
}

// returnCall returns the held result to the program.
func (p *process) returnCall() {
	if !p.w.Shrinks {
		p.w.checkReturn(p)
	}
	p.call = reconfig.CallState{Returned: p.call.Returned + 1, Last: p.call.Held}
	p.calling, p.started = false, false
}

// resumeCalls completes the interrupted call or runs it again, as a round has decided.
// After a Shrink the program rolls back instead, to a call that it agrees on by other means.
func (p *process) resumeCalls(view *reconfig.View) {
	w := p.w
	if w.Shrinks {
		if _, agreed := w.rollbacks[view.ID]; !agreed {
			w.rollbacks[view.ID] = w.calls - 1
		}
		p.call = reconfig.CallState{Returned: w.rollbacks[view.ID]}
	} else {
		if p.call.Returned < view.Complete {
			p.returnCall()
		}
		w.checkResumption(p, view)
		p.call = reconfig.CallState{Returned: p.call.Returned, Last: p.call.Last}
	}
	p.nextCall()
}

// viewIsBroken reports whether the program has reason to leave its view.
func (p *process) viewIsBroken() bool {
	return p.failed == p.view.ID || p.node.Wanted(p.membership()) || slices.ContainsFunc(p.view.Members, func(rank int) bool {
		return p.evicted[rank] || p.left[rank] || p.lost[rank] && !p.idle
	})
}

// stopIdling has an idle program notice the ranks that it has lost.
func (p *process) stopIdling() {
	if p.idle {
		p.w.fault("%d stops idling", p.rank)
		p.idle = false
		p.soon(p.notice)
	}
}
