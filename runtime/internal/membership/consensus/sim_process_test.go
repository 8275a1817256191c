package consensus

import (
	"fmt"
	"slices"
	"time"
)

// The heartbeat's settings.
const (
	beatsPerPatience = 4
	witnesses        = 2
	redialTime       = 3 * time.Second // granted to a silent rank that answers a witness
)

// hangUp is the kind that the network takes a closing socket for: it may be lost.
const hangUp = kindWant

var retries = []time.Duration{time.Second, 2 * time.Second}

type state uint8

const (
	running state = iota
	stopped
	dead
)

// process is one rank: a Node, and a model of what drives it.
type process struct {
	caller
	w          *world
	rank, host int
	node       *Node

	state state
	inbox []func()      // while it is stopped
	lag   time.Duration // added to the latency of its messages
	dying bool          // it exits in the middle of its next sending
	idle  bool          // its program wants no vote on the exits that it sees
	page  uint64        // the last vote that it recorded
	wake  time.Duration

	epoch   uint64 // the last that it has acted on
	fate    Fate
	gone    set             // has exited or been given up on
	accused set             // by this rank
	proven  []time.Duration // when it saw each exit, or 0
	missed  []int           // beats in a row
}

func newProcess(w *world, rank, host, size int) *process {
	p := &process{
		w: w, rank: rank, host: host,
		node: New(Config{Self: rank, Size: size, Resend: w.Resend, Patience: w.Patience, Retries: retries}),
		gone: make(set, size), accused: make(set, size), proven: make([]time.Duration, size), missed: make([]int, size),
	}
	p.later(w.upTo(w.Patience/beatsPerPatience), p.beat)
	return p
}

// do runs f as soon as the process can.
func (p *process) do(f func()) {
	switch p.state {
	case running:
		f()
	case stopped:
		p.inbox = append(p.inbox, f)
	}
}

func (p *process) later(d time.Duration, f func()) { p.w.after(d, func() { p.do(f) }) }

func (p *process) goesOn() bool { return p.state != dead && p.fate == Member }

// doubts reports whether a member has gone.
func (p *process) doubts() bool {
	return slices.ContainsFunc(p.node.Members(), func(rank int) bool { return p.gone[rank] })
}

// advance carries out what follows from the Node's input.
func (p *process) advance() {
	w := p.w
	out := p.node.Advance(w.now)
	if p.dying && len(out.Send) > 0 {
		p.dieSending(out)
		return
	}
	p.record(out)
	p.emit(out)
	if out.Wake != 0 && out.Wake <= w.now {
		w.failf("rank %d asks to be woken in the past, at %v", p.rank, out.Wake)
	}
	if out.Wake != p.wake {
		if p.wake = out.Wake; out.Wake != 0 {
			p.later(out.Wake-w.now+w.upTo(w.Latency), func() {
				if p.wake == out.Wake {
					p.advance()
				}
			})
		}
	}
	if fate := p.node.Fate(); fate != p.fate {
		p.doom(fate)
	}
	epoch := p.epoch
	if p.epoch = p.node.Epoch(); p.epoch != epoch && p.fate == Member {
		p.enact()
	}
}

// record puts the vote on the page, which binds the rank to all that it has decided.
func (p *process) record(out Output) {
	if out.Vote != 0 {
		p.page = out.Vote
	}
	for _, e := range out.Send {
		p.w.checkSent(p, e)
	}
	p.w.checkNode(p)
}

func (p *process) emit(out Output) {
	w := p.w
	for _, e := range out.Send {
		to := w.ranks[e.To]
		w.send(p, to, e.Message.Kind, func() {
			if w.trace != nil {
				w.logf("%d to %d: %s", p.rank, to.rank, describe(e.Message))
			}
			w.noteArrival(p, e.Message)
			to.node.Step(p.rank, e.Message)
			to.advance()
		})
	}
}

// dieSending exits before the vote is recorded, or with any part of the messages sent.
func (p *process) dieSending(out Output) {
	if !p.w.oneIn(4) {
		p.record(out)
		out.Send = slices.DeleteFunc(out.Send, func(Envelope) bool { return p.w.oneIn(2) })
		p.emit(out)
	}
	p.exit()
}

func (p *process) enact() {
	w := p.w
	w.logf("%d enters epoch %d of %v", p.rank, p.epoch, p.node.Members())
	for _, rank := range w.others(p.node.Members()...) {
		p.gone[rank] = true
		w.after(2*w.Latency, func() { w.sever(p, w.ranks[rank]) })
	}
	p.later(w.upTo(w.Latency), p.muster)
}

// doom ends the rank's calls. Its program may exit some time after the error.
func (p *process) doom(fate Fate) {
	w := p.w
	w.logf("%d is doomed: %s", p.rank, fateNames[fate])
	if p.fate = fate; fate == NoQuorum {
		w.checkGivingUp(p)
	}
	if !w.Lingers {
		p.later(w.upTo(pick(w, w.Latency, w.Patience)), p.exit)
	}
}

func (p *process) accuse(rank int) {
	p.w.logf("%d accuses %d", p.rank, rank)
	p.gone[rank], p.accused[rank] = true, true
	if p.w.oneIn(2) {
		p.w.sever(p, p.w.ranks[rank])
	}
	p.node.Accuse(rank)
	p.node.Want()
	p.advance()
}

// exit ends the process. Its neighbours get proof, and others may see a socket close.
func (p *process) exit() {
	w := p.w
	if p.state == dead {
		return
	}
	w.fault("%d exits with vote %d", p.rank, p.page)
	p.state = dead
	for _, q := range w.ranks {
		switch {
		case q.host == p.host:
			q.later(w.upTo(w.Latency+q.lag), func() {
				w.logf("%d sees the exit of %d", q.rank, p.rank)
				q.gone[p.rank], q.proven[p.rank] = true, w.now
				q.node.Exited(p.rank, p.page)
				if !q.idle {
					q.node.Want()
				}
				q.advance()
			})
		case w.oneIn(min(len(w.ranks), 8)):
			w.send(p, q, hangUp, func() { q.accuse(p.rank) })
		}
	}
}

// attend has an idle program ask for the vote that its doubts need.
func (p *process) attend() {
	if p.idle {
		p.w.fault("%d attends", p.rank)
		p.idle = false
		p.do(func() {
			p.node.Want()
			p.advance()
		})
	}
}

func (p *process) stop() {
	if p.state == running {
		p.w.fault("%d stops", p.rank)
		p.state = stopped
	}
}

// resume lets the process find its timers and messages, in any order.
func (p *process) resume() {
	if p.state != stopped {
		return
	}
	p.w.fault("%d resumes", p.rank)
	p.state = running
	for _, f := range p.inbox {
		p.later(p.w.upTo(p.w.Latency), f)
	}
	p.inbox = nil
}

// hears reports whether q would answer a beat now.
func (p *process) hears(q *process) bool {
	return p.w.talk(p, q) && !q.gone[p.rank] && q.fate == Member
}

// beat watches the members 1, 2, 4... places on, and those that a call waits for.
func (p *process) beat() {
	if p.fate != Member {
		return
	}
	w, period := p.w, p.w.Patience/beatsPerPatience
	if p.later(period, p.beat); w.patient {
		return
	}
	var others []*process
	for d := 1; d < len(w.ranks); d++ {
		if q := w.ranks[(p.rank+d)%len(w.ranks)]; !p.gone[q.rank] {
			others = append(others, q)
		}
	}
	for i, q := range others {
		if watched := i&(i+1) == 0 || p.awaits(q.rank); !watched || p.hears(q) {
			p.missed[q.rank] = 0
			continue
		}
		limit := w.Patience
		if slices.ContainsFunc(others[:min(len(others), witnesses)], func(by *process) bool { return p.hears(by) && by.hears(q) }) {
			limit += redialTime
		}
		if p.missed[q.rank]++; time.Duration(p.missed[q.rank]) > limit/period && p.goesOn() {
			p.accuse(q.rank)
		}
	}
}

var (
	fateNames = []string{Member: "member", Evicted: "evicted", NoQuorum: "no quorum"}
	kindNames = []string{
		kindWant: "want", kindWantAgain: "want again", kindBusy: "busy", kindPrepare: "prepare", kindPromise: "promise",
		kindAccept: "accept", kindAccepted: "accepted", kindRefuse: "refuse", kindDecided: "decided", kindAsk: "ask",
	}
)

func describe(m Message) string {
	s := fmt.Sprintf("%s, epoch %d without %v", kindNames[m.Kind], m.Epoch, m.Out)
	if m.Ballot.Round > 0 {
		s += fmt.Sprintf(", ballot %v", m.Ballot)
	}
	if m.Prior.Round > 0 {
		s += fmt.Sprintf(", prior %v", m.Prior)
	}
	if m.Kind == kindAccept || m.Prior.Round > 0 {
		s += fmt.Sprintf(", value %v", m.Value)
	}
	if len(m.Exits)+len(m.Accusations) > 0 {
		s += fmt.Sprintf(", exits %v, accusations %v", m.Exits, m.Accusations)
	}
	return s
}
