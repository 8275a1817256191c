package consensus

import "cmp"

// Kind says what a Message is for.
type Kind uint8

const (
	kindWant      Kind = iota + 1 // to a leader: start a vote on this evidence
	kindWantAgain                 // the same, after a timeout; a leader answers kindBusy
	kindBusy                      // the leader has a quorum and waits for stragglers
	kindPrepare
	kindPromise
	kindAccept
	kindAccepted
	kindRefuse // Ballot, which is higher, was promised
	kindDecided
	kindAsk
)

// Envelope is a message and its addressee, who is never the sender.
type Envelope struct {
	To      int
	Message Message
}

// Message is what Nodes exchange; its fields are exported only to be encoded.
// A membership travels as the ascending list of the ranks left out.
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

	Exits       []Exit       `json:"exits,omitempty"`
	Accusations []Accusation `json:"accusations,omitempty"`
}

// Ballot names one attempt to lead. Rounds start at 1.
type Ballot struct {
	Round uint32 `json:"round"`
	Rank  int    `json:"rank"`
}

// less lets the higher rank win a round: it leads only because it knows
// something against the lower.
func (b Ballot) less(c Ballot) bool {
	return cmp.Or(cmp.Compare(b.Round, c.Round), cmp.Compare(b.Rank, c.Rank)) < 0
}

// Exit is proof that a rank has exited, with the last epoch it voted on.
type Exit struct {
	Rank     int    `json:"rank"`
	LastVote uint64 `json:"vote,omitempty"`
}

// Accusation is an accuser and the rank that it cannot stay with.
type Accusation [2]int

// wellFormed checks all but the evidence, which is sifted as it is merged.
func (m Message) wellFormed(size int) bool {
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
	const limit = 1 << 31 // out of any run's reach, and far from wrapping around
	return m.Kind >= kindWant && m.Kind <= kindAsk && m.Epoch < limit && m.Ballot.Round < limit &&
		m.Ballot.Rank >= 0 && m.Ballot.Rank < size && membership(m.Out) && membership(m.Value)
}
