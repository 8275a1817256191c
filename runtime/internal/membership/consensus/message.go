package consensus

import "cmp"

// Kind says what a Message is for.
type Kind uint8

// The kinds of message.
const (
	KindRequest      Kind = iota + 1 // asks a leader to start a vote on the sender's evidence
	KindRequestAgain                 // does the same after a timeout; a leader answers KindBusy
	KindBusy                         // says that the leader has a quorum and waits for stragglers
	KindPrepare
	KindPromise
	KindAccept
	KindAccepted
	KindRefuse // says that the sender has promised Ballot, which is higher
	KindDecided
	KindFetch // asks for the receiver's latest decision
)

// Envelope is a message and its addressee, who is never the sender.
type Envelope struct {
	To      int
	Message Message
}

// Message is what Nodes exchange. A membership
// travels as the ascending list of the ranks left out.
type Message struct {
	Kind Kind `json:"kind"`
	// Epoch and Out are the sender's latest decision, so any message brings a
	// rank up to date. The rest concerns Epoch+1.
	Epoch uint64 `json:"epoch,omitempty"`
	Out   []int  `json:"out,omitempty"`

	Ballot Ballot `json:"ballot,omitzero"`
	// Value is the proposal or, in a promise, the one accepted under Prior.
	Value []int  `json:"value,omitempty"`
	Prior Ballot `json:"prior,omitzero"`

	Exits      []Exit      `json:"exits,omitempty"`
	Suspicions []Suspicion `json:"suspicions,omitempty"`
}

// Ballot names one attempt to lead. Rounds start at 1.
type Ballot struct {
	Round uint32 `json:"round"`
	Rank  int    `json:"rank"`
}

// less lets the higher rank win a round: it leads only because it has
// evidence against the lower one.
func (b Ballot) less(c Ballot) bool {
	return cmp.Or(cmp.Compare(b.Round, c.Round), cmp.Compare(b.Rank, c.Rank)) < 0
}

// Exit is proof that a rank has exited, with the last epoch it voted on.
type Exit struct {
	Rank     int    `json:"rank"`
	LastVote uint64 `json:"vote,omitempty"`
}

// Suspicion is a pair of ranks: the first suspects the second.
type Suspicion [2]int

// WellFormed reports whether m is valid in a job of the given size. The evidence is checked later, when it is merged.
func (m Message) WellFormed(size int) bool {
	membership := func(out []int) bool {
		last := -1
		for _, rank := range out {
			if rank <= last {
				return false
			}
			last = rank
		}
		return last < size && len(out) < size
	}
	const limit = 1 << 31 // no run gets this far, and counters are still far from wrapping around
	return m.Kind >= KindRequest && m.Kind <= KindFetch && m.Epoch < limit && m.Ballot.Round < limit &&
		m.Ballot.Rank >= 0 && m.Ballot.Rank < size && membership(m.Out) && membership(m.Value)
}
