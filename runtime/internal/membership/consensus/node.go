// Package consensus decides which ranks go on after a failure, and what becomes of
// the call that the failure interrupted.
//
// Each epoch's membership is chosen by one instance of Paxos among the members
// of the epoch before. Evidence and timers decide only who leads and what is
// proposed; that one value is chosen rests on the quorum rule alone.
//
// The package does no I/O and reads no clock: evidence, messages and the time
// go in, and messages come out. Messages may be lost, repeated or reordered.
package consensus

import (
	"slices"
	"time"
)

// Config describes one rank's Node.
type Config struct {
	Self, Size int
	// Resend is the first wait before a message is sent again or a leader is
	// passed over. Later waits back off from it, with jitter.
	Resend time.Duration
	// Patience is how long a member that nobody has accused may stay silent
	// before a leader leaves it out. Zero means for ever.
	Patience time.Duration
	// Retries are the pauses between further tries when no quorum answers. An
	// accused rank that a quorum needs has these and at most 16 Resends to answer.
	Retries []time.Duration
}

// Fate says whether a rank goes on. Evicted and NoQuorum are final.
type Fate uint8

// The fates of a rank.
const (
	Member   Fate = iota
	Evicted       // a membership was decided without it
	NoQuorum      // it gave up looking for enough ranks to go on with
)

// Output is what the caller of Advance must do.
type Output struct {
	// Vote, if not 0, must be recorded where a witness of this rank's exit will
	// find it, before Send goes out and before a new epoch is acted on.
	Vote uint64
	Send []Envelope
	// Wake is when to call Advance again; 0 means never.
	Wake time.Duration
}

// Node is one rank's part in the agreement. It is not safe for concurrent use.
type Node struct {
	cfg  Config
	fate Fate

	epoch     uint64
	members   []int
	out       []int // the ranks that are not members
	in        set   // members again
	announced bool  // this rank has sent the epoch's decision to everybody

	known evidence
	want  bool
	round round
	ask   question
	clock clock

	recorded uint64 // the last Output.Vote
	output   Output
}

// round is the state of the vote on the next epoch.
type round struct {
	acceptor
	follower
	watch
	lead *leader // nil unless this rank leads
	// urged means that another rank has begun this vote. All who know of a vote
	// see it through, so that it outlives its leader and a lost decision.
	urged bool
}

// New returns a Node in epoch 0, which has all ranks.
func New(cfg Config) *Node {
	if cfg.Resend <= 0 {
		cfg.Resend = defaultResend
	}
	cfg.Retries = slices.Clone(cfg.Retries)
	n := &Node{cfg: cfg, clock: clock{random: uint64(cfg.Self)}}
	n.enter(0, nil)
	return n
}

// Epoch returns the number of the latest membership that this rank knows. One
// Step or Advance may raise it by more than one.
func (n *Node) Epoch() uint64 { return n.epoch }

// Members returns that membership in ascending order. The slice never changes,
// and the caller must not change it.
func (n *Node) Members() []int { return n.members }

// Fate reports whether this rank goes on. Unless it is Member, the rank must
// not, whatever Members holds. The others may still count it a member, so the
// caller must then give them cause to accuse it, as by no longer answering beats.
func (n *Node) Fate() Fate { return n.fate }

// SetPatience changes Config.Patience, also for the vote in progress.
func (n *Node) SetPatience(d time.Duration) { n.cfg.Patience = d }

// Exited gives proof that rank will never act again, with the last
// Output.Vote that it recorded, read after its exit.
func (n *Node) Exited(rank int, lastVote uint64) {
	if n.noteExit(Exit{rank, lastVote}) {
		n.round.news = true
	}
}

// Accuse says, for good, that this rank and that one cannot stay together.
// A rank that accuses itself asks to be left out.
func (n *Node) Accuse(rank int) {
	if n.noteAccusation(Accusation{n.cfg.Self, rank}) {
		n.round.news = true
	}
}

// Want keeps the Node going until a membership is decided that takes in all
// its evidence. It does nothing if the current one does.
func (n *Node) Want() { n.want = !n.known.empty() }

// Ask fetches a later epoch from rank. It gives up after a few tries.
func (n *Node) Ask(rank int) {
	if n.peer(rank) && (n.ask.left == 0 || n.ask.rank != rank) {
		n.ask = question{rank: rank, left: askTries}
	}
}

// Step takes in a message. It ignores a malformed one.
func (n *Node) Step(from int, m Message) {
	if !n.peer(from) || !m.wellFormed(n.cfg.Size) {
		return
	}
	if m.Epoch > n.epoch && n.fate != Evicted {
		if !n.successor(m.Out) {
			return
		}
		n.enter(m.Epoch, slices.Clone(m.Out))
	}
	switch {
	case m.Kind == kindAsk:
		n.send(from, Message{Kind: kindDecided})
	case m.Epoch < n.epoch:
		// Votes that arrive after the quorum have crossed the announcement.
		crossed := n.announced && m.Epoch+1 == n.epoch && (m.Kind == kindPromise || m.Kind == kindAccepted)
		if !crossed {
			n.send(from, Message{Kind: kindDecided})
		}
	case m.Kind == kindDecided:
		if from == n.ask.rank {
			n.ask = question{}
		}
	case n.in[from] && n.in[n.cfg.Self]:
		n.take(from, m)
	}
}

// take handles a fellow member's message about the next epoch.
func (n *Node) take(from int, m Message) {
	news := n.merge(m)
	switch m.Kind {
	case kindWant, kindWantAgain:
		n.onWant(from, m, news)
	case kindBusy:
		n.onBusy()
	case kindPrepare, kindAccept:
		n.onBallot(from, m)
	case kindPromise, kindAccepted, kindRefuse:
		n.onAnswer(from, m)
	}
}

// Advance does what is due at now, which must not go back. Call it after each
// input and at Output.Wake. The messages share memory and must not be changed.
func (n *Node) Advance(now time.Duration) Output {
	n.clock.set(now)
	for n.fate == Member && (n.want || n.round.urged) {
		epoch := n.epoch
		if n.drive(); n.epoch == epoch {
			break
		}
		n.clock.wake = 0
	}
	if n.fate != Member {
		n.clock.wake = 0
	} else {
		n.fetch()
	}
	output := n.output
	n.output = Output{}
	output.Wake = n.clock.alarm()
	return output
}

// drive moves the vote on the next epoch forward.
func (n *Node) drive() {
	epoch := n.epoch
	if n.round.lead == nil {
		n.follow()
	}
	plan := n.assess()
	if n.fate == Member && n.round.lead != nil {
		n.conduct(plan)
	}
	if n.epoch == epoch && n.round.lead == nil {
		n.clock.wakeAt(n.round.due)
	}
}

// enter adopts a decided membership.
func (n *Node) enter(epoch uint64, out []int) {
	n.epoch, n.out, n.announced = epoch, out, false
	n.in = allBut(n.cfg.Size, out)
	n.members = n.in.ranks(true)
	n.known.restrict(n.in)
	n.want = n.want && !n.known.empty()
	n.round, n.ask = round{follower: follower{target: nobody}}, question{}
	if n.fate == Member && !n.member(n.cfg.Self) {
		n.fate = Evicted
	}
}

// successor reports whether a membership without out can follow this one.
func (n *Node) successor(out []int) bool {
	for _, rank := range n.out {
		if _, found := slices.BinarySearch(out, rank); !found {
			return false
		}
	}
	return true
}

func (n *Node) peer(rank int) bool   { return rank >= 0 && rank < n.cfg.Size && rank != n.cfg.Self }
func (n *Node) member(rank int) bool { return rank >= 0 && rank < n.cfg.Size && n.in[rank] }

// send stamps m with the latest decision and, where it can matter, the evidence.
func (n *Node) send(to int, m Message) {
	m.Epoch, m.Out = n.epoch, n.out
	if m.Kind != kindDecided && m.Kind != kindAsk && m.Kind != kindAccepted {
		m.Exits, m.Accusations = n.known.exits, n.known.accusations
	}
	n.output.Send = append(n.output.Send, Envelope{to, m})
}

// question is an Ask that has had no answer.
type question struct {
	rank, left int
	due        time.Duration
}

func (n *Node) fetch() {
	q := &n.ask
	if q.left > 0 && n.clock.now >= q.due {
		n.send(q.rank, Message{Kind: kindAsk})
		q.due = n.clock.now + n.backoff(askTries-q.left)
		q.left--
	}
	if q.left > 0 {
		n.clock.wakeAt(q.due)
	}
}
