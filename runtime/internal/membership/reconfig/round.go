package reconfig

import (
	"cmp"
	"slices"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// step is what a round does next.
type step uint8

const (
	awaitVote step = iota
	awaitPrepare
	awaitDecision
	opening // the caller is to call Opened
	awaitAddresses
	attaching // the caller is to call Attached or Retry
	attached
	ended
)

// round is one recovery round, through all its attempts.
type round struct {
	node   *Node
	shrink bool
	state  CallState
	epoch  uint64
	output Output

	step         step
	participants []int // as this rank knew them when the attempt began
	attempt      uint64
	view         *View // nil unless one is open
	awaited      []int
	probeAt      time.Duration // zero until the round first waits
}

func (r *round) coordinator() int  { return r.participants[0] }
func (r *round) coordinates() bool { return r.coordinator() == r.node.cfg.Self }

// advance takes steps until the round has to wait for a message or for the caller.
func (r *round) advance(now time.Duration, m Membership) {
	r.epoch = m.Epoch
	var participants, lost []int
	for _, rank := range r.node.cfg.Ranks {
		if !r.node.participates(rank, m) {
			continue
		}
		participants = append(participants, rank)
		if m.Lost[rank] {
			lost = append(lost, rank)
		}
	}
	for r.step != opening && r.step != attaching && r.step != ended {
		switch {
		case r.step == awaitVote && len(lost) > 0:
			r.awaited = lost
			r.output.RequestVote = true
			return
		case r.step == awaitVote:
			r.begin(participants)
		case r.takeStep():
		case r.isOutdated(participants):
			r.restart()
		default:
			r.output.RequestVote = len(lost) > 0
			r.probe(now)
			return
		}
	}
}

// begin starts an attempt.
func (r *round) begin(participants []int) {
	n := r.node
	r.participants, r.attempt, r.step = participants, n.reported, awaitPrepare
	if r.coordinates() {
		const rankBits = 20
		n.attempts++
		r.attempt = n.attempts<<rankBits | uint64(n.cfg.Self)
		r.broadcast(Message{Kind: Prepare})
	} else if r.shrink || n.peek(r.coordinator(), Prepare) == nil {
		r.send(r.coordinator(), Message{Kind: Request, Generation: n.generation})
	}
}

// takeStep takes the next step if its messages have come, and reports whether they have.
func (r *round) takeStep() bool {
	switch r.step {
	case awaitPrepare:
		return r.onPrepare()
	case awaitDecision:
		return (!r.coordinates() || r.decide()) && r.onDecision()
	case awaitAddresses:
		return (!r.coordinates() || r.distributeAddresses()) && r.onAddresses()
	}
	r.finish()
	return true
}

// isOutdated reports whether the attempt cannot succeed, given the ranks that are participants now.
func (r *round) isOutdated(participants []int) bool {
	if r.coordinates() {
		// A participant that sends a Request after it has reported has given the attempt up.
		return !slices.Equal(participants, r.participants) || slices.ContainsFunc(participants, r.hasSent(Request))
	}
	prepare := r.node.peek(r.coordinator(), Prepare)
	return participants[0] != r.coordinator() || prepare != nil && prepare.Shrink == r.shrink
}

// hasSent returns a test of whether a rank has sent a message of this attempt.
func (r *round) hasSent(kind Kind) func(rank int) bool {
	return func(rank int) bool {
		m := r.node.peek(rank, kind)
		return m != nil && m.Attempt == r.attempt
	}
}

// expect takes the coordinator's next message, or returns nil if it has not come.
func (r *round) expect(kind Kind) *Message {
	r.awaited = r.participants[:1]
	m := r.node.peek(r.coordinator(), kind)
	if m == nil || m.Shrink != r.shrink || kind != Prepare && m.Attempt != r.attempt {
		return nil
	}
	return r.node.take(r.coordinator(), kind)
}

// collect takes a message of each participant, in their order. It returns nil until all have come.
func (r *round) collect(kind Kind) (messages []*Message) {
	r.awaited = slices.DeleteFunc(slices.Clone(r.participants), r.hasSent(kind))
	if len(r.awaited) > 0 {
		return nil
	}
	for _, rank := range r.participants {
		messages = append(messages, r.node.take(rank, kind))
	}
	return messages
}

func (r *round) onPrepare() bool {
	m := r.expect(Prepare)
	if m == nil {
		return false
	}
	r.attempt, r.node.reported = m.Attempt, m.Attempt
	r.send(r.coordinator(), Message{Kind: Report, Generation: r.node.generation, State: r.state})
	r.step = awaitDecision
	return true
}

// decide sends the Decision once all participants have reported.
func (r *round) decide() bool {
	reports := r.collect(Report)
	if reports == nil {
		return false
	}
	decision := Message{Kind: Decision, Ranks: without(r.node.cfg.Ranks, r.participants)}
	var states []CallState
	for _, report := range reports {
		decision.Generation = max(decision.Generation, report.Generation+1)
		states = append(states, report.State)
	}
	complete, consistent := outcome(states)
	decision.Complete = complete
	if !consistent {
		decision.Failed = fault.New(errcode.InconsistentData, "the survivors do not agree on their last call or its result")
	}
	r.broadcast(decision)
	return true
}

func (r *round) onDecision() bool {
	n, m := r.node, r.expect(Decision)
	switch {
	case m == nil:
		return false
	case m.Failed != nil:
		r.fail(m.Failed)
		return true
	}
	n.generation = m.Generation
	r.view = &View{
		ID:         plan.Digest(plan.Digest(n.cfg.Comm, m.Generation), r.attempt),
		Generation: m.Generation,
		Members:    without(n.cfg.Ranks, m.Ranks),
		Complete:   m.Complete,
	}
	r.output.Open, r.step = r.view, opening
	return true
}

// distributeAddresses sends each participant the addresses that it needs, once all are ready.
func (r *round) distributeAddresses() bool {
	ready := r.collect(Ready)
	if ready == nil {
		return false
	}
	var failure *fault.Error
	machine := r.node.cfg.Machine
	addresses := map[int]map[int][]byte{} // by machine and rank
	offers := map[int]map[int][]byte{}    // by receiver and sender
	for _, rank := range r.participants {
		addresses[machine(rank)], offers[rank] = map[int][]byte{}, map[int][]byte{}
	}
	for i, rank := range r.participants {
		failure = cmp.Or(ready[i].Failed, failure)
		addresses[machine(rank)][rank] = ready[i].Endpoint.Address
		for to, offer := range ready[i].Endpoint.Offers {
			if offers[to] != nil {
				offers[to][rank] = offer
			}
		}
	}
	for _, rank := range r.participants {
		r.send(rank, Message{Kind: Addresses, Peers: Peers{addresses[machine(rank)], offers[rank]}, Failed: failure})
	}
	return true
}

func (r *round) onAddresses() bool {
	switch m := r.expect(Addresses); {
	case m == nil:
		return false
	case m.Failed != nil:
		r.fail(m.Failed)
	default:
		r.output.Attach, r.step = &m.Peers, attaching
	}
	return true
}

// finish ends the round, unless a member has given up the view.
func (r *round) finish() {
	if slices.ContainsFunc(r.view.Members, r.hasSent(Withdraw)) {
		r.restart()
		return
	}
	r.output.Done, r.step = r.view, ended
}

func (r *round) fail(err *fault.Error) {
	r.discard()
	r.output.Failed, r.step = err, ended
}

func (r *round) restart() {
	r.discard()
	r.step = awaitVote
}

// discard gives up the open view, if there is one.
func (r *round) discard() {
	view := r.view
	if view == nil {
		return
	}
	r.view, r.output.Discard = nil, true
	if !r.shrink {
		return // the Request or Prepare of the next attempt tells the members
	}
	for _, rank := range without(view.Members, []int{r.node.cfg.Self}) {
		r.output.Send = append(r.output.Send, Envelope{To: rank, Message: r.stamp(Message{Kind: Withdraw}), IfConnected: true})
	}
}

// probe has the awaited ranks probed whenever another interval has passed.
func (r *round) probe(now time.Duration) {
	if r.probeAt != 0 && now >= r.probeAt {
		r.output.Probe = slices.Clone(r.awaited)
	}
	if now >= r.probeAt {
		r.probeAt = now + r.node.cfg.ProbeInterval
	}
	r.output.Wake = r.probeAt
}

func (r *round) stamp(m Message) Message {
	m.Comm, m.Shrink, m.Attempt, m.Epoch = r.node.cfg.Comm, r.shrink, r.attempt, r.epoch
	return m
}

func (r *round) send(to int, m Message) {
	if to == r.node.cfg.Self {
		r.node.Step(to, r.stamp(m))
	} else {
		r.output.Send = append(r.output.Send, Envelope{To: to, Message: r.stamp(m)})
	}
}

func (r *round) broadcast(m Message) {
	for _, rank := range r.participants {
		r.send(rank, m)
	}
}
