package reconfig

import "github.com/goccl/goccl/runtime/internal/fault"

// Kind says what a Message is for.
type Kind uint8

// The kinds of message. The package comment shows the first six.
const (
	Request Kind = iota
	Prepare
	Report
	Decision
	Ready
	Addresses
	// Withdraw says that the sender has given up the view of a Shrink. The failure of that view cannot say
	// so to a rank that has not opened it yet.
	Withdraw
	// Closed says that the sender has closed the communicator. It answers any other message.
	Closed
	kinds
)

// Message is what Nodes exchange.
type Message struct {
	Comm   uint64 `json:"comm"` // Config.Comm
	Kind   Kind   `json:"kind"`
	Shrink bool   `json:"shrink,omitempty"`
	// Epoch is the sender's. A receiver that is behind must fetch the later membership from it.
	Epoch uint64 `json:"epoch,omitempty"`
	// Attempt identifies the attempt. In a Request it is the last one that the sender has reported for.
	Attempt uint64 `json:"attempt,omitempty"`
	// Generation is the sender's, or in a Decision that of the new view.
	Generation uint64 `json:"generation,omitempty"`

	State CallState `json:"state,omitzero"` // in a Report
	// Ranks are the ranks that a Decision leaves out.
	Ranks    []int    `json:"ranks,omitempty"`
	Complete uint64   `json:"complete,omitempty"` // in a Decision; see View
	Endpoint Endpoint `json:"endpoint,omitzero"`  // in Ready
	Peers    Peers    `json:"peers,omitzero"`     // in Addresses
	// Failed ends the round on all participants.
	Failed *fault.Error `json:"failed,omitempty"`
}

// Endpoint is what a rank's transports tell the other members of a view. Only the transports can read it.
type Endpoint struct {
	// Address goes to the members on the same machine. Sending it to all would make a round quadratic.
	Address []byte `json:"address,omitempty"`
	// Offers has something further for single members, by rank.
	Offers map[int][]byte `json:"offers,omitempty"`
}

// Peers is what one rank gets of the members' Endpoints. Both maps are by the rank that the bytes come from.
type Peers struct {
	Addresses map[int][]byte `json:"addresses,omitempty"`
	Offers    map[int][]byte `json:"offers,omitempty"`
}

// Envelope is a message and its addressee, who is never the sender.
type Envelope struct {
	To      int
	Message Message
	// IfConnected says that the message is not worth making a connection for.
	IfConnected bool
}

// Refuse returns the answer to a message about a communicator that this rank has closed.
func Refuse(from int, m Message) []Envelope {
	if m.Kind == Closed {
		return nil
	}
	return []Envelope{{To: from, Message: Message{Comm: m.Comm, Kind: Closed}, IfConnected: true}}
}
