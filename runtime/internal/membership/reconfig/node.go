package reconfig

import (
	"maps"
	"slices"
	"time"

	"github.com/goccl/goccl/runtime/internal/fault"
)

// Config describes one rank's Node.
type Config struct {
	Self int
	// Comm identifies the communicator. It is the same on all its ranks, and stays the same across Shrink.
	Comm uint64
	// Ranks are the communicator's ranks before any Shrink, in its own order.
	Ranks []int
	// ProbeInterval is how long a round waits before it has the awaited ranks probed, and again between probes.
	ProbeInterval time.Duration
	// Machine returns a number that is the same for the ranks of one machine.
	Machine func(rank int) int
}

// Membership is what this rank knows of the job. The slices are by rank, and the Node does not keep them.
type Membership struct {
	Epoch   uint64
	Evicted []bool
	// Lost has the ranks that this one has given up on, whether or not they have been evicted yet.
	Lost []bool
}

// View is what a round has decided.
type View struct {
	// ID is the same on all members, and differs from that of any other view.
	ID         uint64
	Generation uint64
	Members    []int // in the order of Config.Ranks
	// Complete is the number of the last call that completes. A rank that holds the result of that call returns
	// it, and a rank that is in a later call runs it again.
	Complete uint64
}

// Output is what the caller must do, in the order of the fields.
type Output struct {
	Send []Envelope
	// RequestVote asks for a vote on the ranks that this one has lost.
	RequestVote bool
	// Probe lists ranks for the failure detector to probe.
	Probe []int
	// Discard says to close the view that was last opened. If it is the view of a Shrink, the caller must first
	// fail it on all its members, because some of them may be using it already.
	Discard bool

	// At most one of the remaining fields is set.

	// Open says to open a view and to pass the result to Opened.
	Open *View
	// Attach says to attach the open view to its peers, and then to call Attached or Retry.
	Attach *Peers
	// Done ends the round. The open view may be used.
	Done *View
	// Failed ends the round with an error that all participants get.
	Failed *fault.Error
	// Wake is when to call Advance again if no input comes first.
	Wake time.Duration
}

// Node is one rank's part in the recovery rounds of a communicator. It is not safe for concurrent use.
type Node struct {
	cfg        Config
	generation uint64 // of the last view that this rank has opened
	attempts   uint64 // how many this rank has begun as the coordinator
	reported   uint64 // the last attempt that it has reported for
	// inboxes has an entry for each rank that has ever sent a message.
	inboxes map[int]*inbox
	round   *round // nil unless a round is in progress
}

// inbox has the last message of each kind from one rank, until a round takes it.
type inbox [kinds]*Message

// New returns a Node that has had no view.
func New(cfg Config) *Node { return &Node{cfg: cfg} }

// Step takes in a message. It ignores a malformed one.
// Afterwards the caller must call Advance if a round is in progress, and must ask Wanted otherwise.
func (n *Node) Step(from int, m Message) {
	if m.Kind >= kinds {
		return
	}
	if n.inboxes == nil {
		n.inboxes = map[int]*inbox{}
	}
	if n.inboxes[from] == nil {
		n.inboxes[from] = new(inbox)
	}
	n.inboxes[from][m.Kind] = &m
}

// peek returns the last message of a kind from a rank, or nil.
func (n *Node) peek(from int, kind Kind) *Message {
	if box := n.inboxes[from]; box != nil {
		return box[kind]
	}
	return nil
}

// take is peek, and removes the message.
func (n *Node) take(from int, kind Kind) *Message {
	m := n.peek(from, kind)
	if m != nil {
		n.inboxes[from][kind] = nil
	}
	return m
}

func (n *Node) participates(rank int, m Membership) bool {
	return !m.Evicted[rank] && n.peek(rank, Closed) == nil
}

// Wanted reports whether another rank wants to replace the current view. The caller must then leave that view and Start a round.
func (n *Node) Wanted(m Membership) bool {
	for from, box := range n.inboxes {
		prepare, request := box[Prepare], box[Request]
		// A Request with an earlier generation was for the round that made the current view.
		wants := prepare != nil && !prepare.Shrink || request != nil && !request.Shrink && request.Generation >= n.generation
		if wants && n.participates(from, m) {
			return true
		}
	}
	return false
}

// Start begins a round, for Shrink or else for recovery. The rank must have left its view. Advance must follow.
func (n *Node) Start(shrink bool, state CallState) {
	n.round = &round{node: n, shrink: shrink, state: state}
}

// Advance moves the round on as far as it goes. It does nothing if there is none.
func (n *Node) Advance(now time.Duration, m Membership) Output {
	r := n.round
	if r == nil {
		return Output{}
	}
	r.advance(now, m)
	out := r.output
	r.output = Output{}
	if out.Done != nil || out.Failed != nil {
		n.round = nil
	}
	return out
}

// Opened answers Output.Open with this rank's endpoint, or with the reason why it has none.
func (n *Node) Opened(own Endpoint, failure *fault.Error) {
	n.round.send(n.round.coordinator(), Message{Kind: Ready, Endpoint: own, Failed: failure})
	n.round.step = awaitAddresses
}

// Attached answers Output.Attach.
func (n *Node) Attached() { n.round.step = attached }

// Retry answers Output.Attach if a member was lost before this rank could attach to it.
func (n *Node) Retry() { n.round.restart() }

// Abandon ends the round in progress on this rank alone.
func (n *Node) Abandon() Output {
	r := n.round
	if r == nil {
		return Output{}
	}
	n.round = nil
	r.discard()
	return r.output
}

// Awaited returns the ranks that the round in progress is waiting for.
func (n *Node) Awaited() []int {
	if n.round == nil {
		return nil
	}
	return slices.Clone(n.round.awaited)
}

// AwaitsCoordinator reports whether the round in progress is waiting for a coordinator, which may itself be waiting for others.
func (n *Node) AwaitsCoordinator() bool {
	r := n.round
	return r != nil && r.step != awaitVote && !r.coordinates()
}

// Close ends the Node, and returns the messages that say so. They go to every rank that has ever sent
// this one a message, because it may be waiting for the answer. Later messages are for Refuse.
func (n *Node) Close() (send []Envelope) {
	if n.inboxes == nil {
		return nil
	}
	for _, rank := range slices.Sorted(maps.Keys(n.inboxes)) {
		if rank != n.cfg.Self && n.peek(rank, Closed) == nil {
			send = append(send, Refuse(rank, Message{Comm: n.cfg.Comm})...)
		}
	}
	return send
}

func without(ranks, others []int) []int {
	return slices.DeleteFunc(slices.Clone(ranks), func(rank int) bool { return slices.Contains(others, rank) })
}
