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
	// Timeout is how long a member that nobody suspects may stay silent
	// before a leader leaves it out. Zero means that it may stay silent for ever.
	Timeout time.Duration
	// Retries are the pauses between further tries when no quorum answers. A suspected
	// rank that a quorum needs has these pauses, and at most 16 times Resend, to answer.
	Retries []time.Duration
}

// Status says whether a rank goes on. Evicted and NoQuorum are final.
type Status uint8

// The statuses of a rank.
const (
	Member   Status = iota
	Evicted         // a membership was decided without the rank
	NoQuorum        // the rank gave up looking for enough others to go on with
)

// Output is what the caller of Advance must do.
type Output struct {
	// Vote, if it is not 0, must be recorded where a peer that sees this rank exit will find it.
	// That must happen before Send goes out, and before the caller acts on a new epoch.
	Vote uint64
	Send []Envelope
	// Wake is when to call Advance again. Zero means never.
	Wake time.Duration
}

// Node is one rank's part in the agreement. It is not safe for concurrent use.
type Node struct {
	cfg    Config
	status Status

	epoch     uint64
	members   []int
	out       []int // the ranks that are not members
	in        set   // the members, as a set
	announced bool  // this rank has sent the epoch's decision to everybody

	evidence  evidence
	requested bool // the caller has asked for a vote on the evidence
	instance  instance
	fetch     fetch
	clock     clock

	recorded uint64 // the last Output.Vote
	output   Output
}

// instance is the state of the vote on the next epoch.
type instance struct {
	acceptor
	follower
	silence
	leader *leader // nil unless this rank leads
	// begun says that another rank has begun this vote. Every rank that knows of a vote
	// drives it to its end, so that the vote survives the loss of its leader or of the decision.
	begun bool
}

// fetch is a request for a later epoch that has not been answered.
type fetch struct {
	rank      int
	triesLeft int
	due       time.Duration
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

// Status reports whether this rank goes on. Unless it is Member, the rank must stop, whatever Members
// holds. The others may still count it as a member, so it must also stop answering heartbeats.
func (n *Node) Status() Status { return n.status }

// SetTimeout changes Config.Timeout, also for the vote in progress.
func (n *Node) SetTimeout(d time.Duration) { n.cfg.Timeout = d }

// Exited gives proof that a rank will never act again. lastVote is the last
// Output.Vote that the rank recorded, and must have been read after its exit.
func (n *Node) Exited(rank int, lastVote uint64) {
	if n.noteExit(Exit{rank, lastVote}) {
		n.instance.newEvidence = true
	}
}

// Suspect says that this rank and the given one cannot stay together. It cannot be taken back.
// A rank that suspects itself asks to be left out.
func (n *Node) Suspect(rank int) {
	if n.noteSuspicion(Suspicion{n.cfg.Self, rank}) {
		n.instance.newEvidence = true
	}
}

// RequestVote keeps the Node going until a membership is decided that accounts for all
// its evidence. It does nothing if the current membership does so already.
func (n *Node) RequestVote() { n.requested = !n.evidence.empty() }

// Fetch asks a rank for the later epoch that it is known to have. It gives up after a few tries.
func (n *Node) Fetch(rank int) {
	if n.peer(rank) && (n.fetch.triesLeft == 0 || n.fetch.rank != rank) {
		n.fetch = fetch{rank: rank, triesLeft: fetchTries}
	}
}

// Step takes in a message. It ignores a malformed one.
func (n *Node) Step(from int, m Message) {
	if !n.peer(from) || !m.WellFormed(n.cfg.Size) {
		return
	}
	if m.Epoch > n.epoch && n.status != Evicted {
		if !n.canFollow(m.Out) {
			return
		}
		n.enter(m.Epoch, slices.Clone(m.Out))
	}
	switch {
	case m.Kind == KindFetch:
		n.send(from, Message{Kind: KindDecided})
	case m.Epoch < n.epoch:
		// A vote that arrives after the quorum has crossed the announcement, and needs no answer.
		crossed := n.announced && m.Epoch+1 == n.epoch && (m.Kind == KindPromise || m.Kind == KindAccepted)
		if !crossed {
			n.send(from, Message{Kind: KindDecided})
		}
	case m.Kind == KindDecided:
		if from == n.fetch.rank {
			n.fetch = fetch{}
		}
	case n.in[from] && n.in[n.cfg.Self]:
		n.stepInstance(from, m)
	}
}

// stepInstance handles another member's message about the next epoch.
func (n *Node) stepInstance(from int, m Message) {
	newEvidence := n.merge(m)
	switch m.Kind {
	case KindRequest, KindRequestAgain:
		n.onRequest(from, m, newEvidence)
	case KindBusy:
		n.onBusy()
	case KindPrepare, KindAccept:
		n.onBallot(from, m)
	case KindPromise, KindAccepted, KindRefuse:
		n.onAnswer(from, m)
	}
}

// Advance does what is due at now, which must not decrease. Call it after each
// input and at Output.Wake. The messages share memory and must not be changed.
func (n *Node) Advance(now time.Duration) Output {
	n.clock.set(now)
	for n.status == Member && (n.requested || n.instance.begun) {
		epoch := n.epoch
		n.advanceInstance()
		if n.epoch == epoch {
			break
		}
		n.clock.wake = 0
	}
	if n.status != Member {
		n.clock.wake = 0
	} else {
		n.advanceFetch()
	}
	output := n.output
	n.output = Output{}
	output.Wake = n.clock.nextWake()
	return output
}

// advanceInstance moves the vote on the next epoch forward.
func (n *Node) advanceInstance() {
	epoch := n.epoch
	if n.instance.leader == nil {
		n.follow()
	}
	plan := n.assess()
	if n.status == Member && n.instance.leader != nil {
		n.advanceBallot(plan)
	}
	if n.epoch == epoch && n.instance.leader == nil {
		n.clock.wakeAt(n.instance.due)
	}
}

func (n *Node) advanceFetch() {
	f := &n.fetch
	if f.triesLeft > 0 && n.clock.now >= f.due {
		n.send(f.rank, Message{Kind: KindFetch})
		f.due = n.clock.now + n.backoff(fetchTries-f.triesLeft)
		f.triesLeft--
	}
	if f.triesLeft > 0 {
		n.clock.wakeAt(f.due)
	}
}

// enter adopts a decided membership.
func (n *Node) enter(epoch uint64, out []int) {
	n.epoch, n.out, n.announced = epoch, out, false
	n.in = allBut(n.cfg.Size, out)
	n.members = n.in.ranks(true)
	n.evidence.restrict(n.in)
	n.requested = n.requested && !n.evidence.empty()
	n.instance = instance{follower: follower{target: none}}
	n.fetch = fetch{}
	if n.status == Member && !n.member(n.cfg.Self) {
		n.status = Evicted
	}
}

// canFollow reports whether the membership that leaves out these ranks can follow the current one.
func (n *Node) canFollow(out []int) bool {
	for _, rank := range n.out {
		if _, found := slices.BinarySearch(out, rank); !found {
			return false
		}
	}
	return true
}

func (n *Node) peer(rank int) bool   { return rank >= 0 && rank < n.cfg.Size && rank != n.cfg.Self }
func (n *Node) member(rank int) bool { return rank >= 0 && rank < n.cfg.Size && n.in[rank] }

// send adds the latest decision to m, and the evidence if the receiver can use it.
func (n *Node) send(to int, m Message) {
	m.Epoch, m.Out = n.epoch, n.out
	if m.Kind != KindDecided && m.Kind != KindFetch && m.Kind != KindAccepted {
		m.Exits, m.Suspicions = n.evidence.exits, n.evidence.suspicions
	}
	n.output.Send = append(n.output.Send, Envelope{to, m})
}
