package simulation

import (
	"fmt"
	"slices"

	"github.com/goccl/goccl/runtime/internal/membership/consensus"
	"github.com/goccl/goccl/runtime/internal/membership/reconfig"
)

// rounds is the model of the driver of a rank's recovery rounds.
type rounds struct {
	node       *reconfig.Node
	view       *reconfig.View // in use; nil during a round
	opened     *reconfig.View // by the round in progress
	failed     uint64         // the ID of the last view that this rank knows to have failed
	busy       bool           // the driver is opening or attaching a view
	roundTimer timer
	closed     bool   // the program has closed the communicator, and stays in the job
	left       []bool // by rank, whether it is known to have done so
}

// startProgram makes the first view.
func (p *process) startProgram() {
	w := p.w
	p.left = make([]bool, len(w.ranks))
	p.node = reconfig.New(reconfig.Config{Self: p.rank, Comm: 1, Ranks: w.all(), ProbeInterval: w.period(), Machine: func(rank int) int { return w.ranks[rank].host }})
	p.node.Start(w.Shrinks, p.call)
	p.soon(p.advanceRound)
	p.later(w.upTo(w.period()), p.probeAwaited)
}

func (p *process) membership() reconfig.Membership {
	m := reconfig.Membership{Epoch: p.epoch, Evicted: p.evicted, Lost: p.lost}
	if tamper := p.w.planted.membership; tamper != nil {
		tamper(&m)
	}
	return m
}

// notice reacts to anything new that this rank knows.
func (p *process) notice() {
	switch {
	case p.closed || p.status != consensus.Member:
	case p.view == nil:
		p.advanceRound()
	case p.viewIsBroken():
		p.startRound()
	}
}

// breakConnection fails the rank's view although no rank is lost.
func (p *process) breakConnection() {
	if p.view != nil {
		p.w.fault("%d loses a data connection", p.rank)
		p.failed = p.view.ID
		p.soon(p.notice)
	}
}

// repeatShrink gives up a Shrink in progress, as when its context ends, and calls Shrink again.
func (p *process) repeatShrink() {
	if p.w.Shrinks && p.view == nil && !p.busy && !p.closed && p.status == consensus.Member {
		p.w.fault("%d gives up its Shrink", p.rank)
		p.carryOut(p.node.Abandon())
		p.node.Start(true, reconfig.CallState{})
		p.soon(p.advanceRound)
	}
}

func (p *process) startRound() {
	w, state := p.w, p.call
	w.logf("%d leaves generation %d with %+v", p.rank, p.view.Generation, state)
	if w.Shrinks {
		p.failView(p.view)
		state = reconfig.CallState{}
	}
	if tamper := w.planted.state; tamper != nil {
		tamper(&state)
	}
	p.view, p.started, p.early = nil, false, nil
	p.node.Start(w.Shrinks, state)
	p.advanceRound()
}

// failView fails the communicator that a Shrink has made, on those of its members that have opened it.
func (p *process) failView(view *reconfig.View) {
	for _, rank := range view.Members {
		q := p.w.ranks[rank]
		p.sendControl(q, func() {
			if q.view != nil && q.view.ID == view.ID || q.opened != nil && q.opened.ID == view.ID {
				q.failed = view.ID
			}
		})
	}
}

func (p *process) advanceRound() {
	if !p.busy && !p.closed && p.status == consensus.Member {
		p.carryOut(p.node.Advance(p.w.now, p.membership()))
	}
}

func (p *process) carryOut(out reconfig.Output) {
	w := p.w
	if tamper := w.planted.output; tamper != nil {
		tamper(p, &out)
	}
	p.sendRound(out.Send)
	if out.RequestVote && p.state != dead {
		p.requestVote()
	}
	if p.state == dead {
		return
	}
	for _, rank := range out.Probe {
		p.detector.Probe(w.now, rank)
	}
	if out.Discard {
		if w.Shrinks {
			p.failView(p.opened)
		}
		p.opened, p.early = nil, nil
	}
	p.setTimer(&p.roundTimer, out.Wake, p.advanceRound)
	switch {
	case out.Open != nil:
		p.work(func() {
			p.opened = out.Open
			p.node.Opened(reconfig.Endpoint{Address: address(p.rank, out.Open)}, nil)
		})
	case out.Attach != nil:
		p.work(func() { p.attach(out.Attach.Addresses) })
	case out.Done != nil:
		w.checkView(p, out.Done)
		p.view, p.opened = out.Done, nil
		p.resumeCalls(out.Done)
		p.soon(p.notice)
	case out.Failed != nil:
		w.failf("the round of rank %d fails: %v", p.rank, out.Failed)
	}
}

// work runs a step of the driver that takes some time, during which messages keep arriving.
func (p *process) work(step func()) {
	p.busy = true
	p.soon(func() {
		p.busy = false
		if !p.closed {
			step()
			p.advanceRound()
		}
	})
}

func address(rank int, view *reconfig.View) []byte { return fmt.Append(nil, rank, " in ", view.ID) }

func (p *process) attach(addresses map[int][]byte) {
	members := p.opened.Members
	if rank := pick(p.w, members...); p.w.ranks[rank].host == p.host && !slices.Equal(addresses[rank], address(rank, p.opened)) {
		p.w.failf("rank %d is to attach view %d to %q", p.rank, p.opened.ID, addresses[rank])
	}
	if p.w.oneIn(2) && slices.ContainsFunc(members, func(rank int) bool { return p.lost[rank] }) {
		p.node.Retry()
	} else {
		p.node.Attached()
	}
}

var roundKindNames = []string{
	reconfig.Request: "Request", reconfig.Prepare: "Prepare", reconfig.Report: "Report", reconfig.Decision: "Decision",
	reconfig.Ready: "Ready", reconfig.Addresses: "Addresses", reconfig.Withdraw: "Withdraw", reconfig.Closed: "Closed",
}

func (p *process) sendRound(send []reconfig.Envelope) {
	w := p.w
	p.sendSome(len(send), func(i int) {
		to, m := w.ranks[send[i].To], send[i].Message
		w.checkRoundMessage(p, m)
		p.sendControl(to, func() {
			if w.trace != nil {
				w.logf("%d to %d: %s of attempt %x, generation %d", p.rank, to.rank, roundKindNames[m.Kind], m.Attempt, m.Generation)
			}
			to.onRoundMessage(p.rank, m)
		})
	})
}

func (p *process) onRoundMessage(from int, m reconfig.Message) {
	if p.closed {
		p.sendRound(reconfig.Refuse(from, m))
	} else {
		p.node.Step(from, m)
	}
	if p.w.Fetches && m.Epoch > p.epoch && p.state != dead {
		p.vote.Fetch(from)
		p.advanceVote()
	}
}

// sendControl sends a message on the control connection, which keeps its messages in order whatever the network does.
func (p *process) sendControl(to *process, deliver func()) {
	l := &p.w.links[p.rank][to.rank]
	number := l.delivered + len(l.undelivered)
	l.undelivered = append(l.undelivered, nil)
	p.w.send(p, to, controlClass, func() {
		l.undelivered[number-l.delivered] = deliver
		for len(l.undelivered) > 0 && l.undelivered[0] != nil {
			next := l.undelivered[0]
			l.undelivered = l.undelivered[1:]
			l.delivered++
			if !to.fenced[p.rank] && to.state != dead {
				next()
			}
		}
		to.soon(to.notice)
	})
}

// closeCommunicator closes it as soon as the program is in no call, even in the middle of a round.
func (p *process) closeCommunicator() {
	w := p.w
	p.paused = true
	if p.calling {
		p.later(w.Resend, p.closeCommunicator)
	}
	if p.calling || p.closed {
		return
	}
	w.fault("%d closes its communicator", p.rank)
	out := p.node.Abandon()
	out.Send = append(out.Send, p.node.Close()...)
	out.Discard = out.Discard && p.opened != nil
	p.closed, p.view = true, nil
	p.carryOut(out)
	for _, q := range w.ranks {
		p.sendControl(q, func() { q.left[p.rank] = true })
	}
}
