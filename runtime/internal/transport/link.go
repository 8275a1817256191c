package transport

import (
	"fmt"
	"time"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/team"
)

// Channel is a set of links with queues of its own, so that a collective and a send never wait behind each other.
type Channel int

// The channels, and how many there are.
const (
	Collectives Channel = iota
	PointToPoint
	Channels
)

// Mode says how a message travels. Both ends must use the same. A transport may ignore it.
type Mode struct {
	Protocol tuning.Protocol
	// PingPong marks a message of two ranks that send in turns. See plan.PingPong.
	PingPong bool
	// Multicast is as Multicaster describes. Only the sender sets it.
	Multicast bool
}

// MaxMessage is the size of a collective's largest message. All ranks divide a call alike, whatever their
// links, so the size comes from the communicator's shared memory, and a link between hosts must carry any.
// Only two ranks with no other link use their own link's Capacity.
var MaxMessage = max(tuning.TCP.Chunk(), tuning.SHM.Chunk(), int(tuning.PingPongBytes))

// RemoteDepth is how many messages of the largest size a link between hosts must take before its peer receives any.
// A plan with stages has the messages of two passes under way there. Within a host, plan.MinDepth is enough.
const RemoteDepth = 2 * int(tuning.Depth)

// Link is one rank's end of the path to a peer: a queue of messages in each direction, with room
// for at least plan.MinDepth or RemoteDepth of them. Both ends know each message's mode and length.
// A message may be empty, as those of a barrier are. Its src may then be nil, but Reserve and Peek still return an address.
//
// No method blocks. One that cannot go on says so, and the caller repeats it later with the same
// arguments. A link is for one goroutine at a time, and an error ends its use in that direction.
// A link may take its memory on first use, so Send, Reserve, Next and Peek can fail for lack of it. That must fail the communicator.
type Link interface {
	// Capacity returns the most bytes that one message carries. Both ends return the same.
	Capacity(m Mode) int

	// Send copies a message into the link, or reports false if there is no room.
	Send(sig *plan.Signature, m Mode, src unsafe.Pointer, bytes int) (sent bool, err error)
	// Reserve returns where to write the next message, or nil if there is no room. Commit must follow.
	Reserve(m Mode) (unsafe.Pointer, error)
	// Commit sends the message that was written at Reserve's address.
	Commit(sig *plan.Signature, m Mode, bytes int)

	// Next returns the signature of the next message, or nil if none has begun to arrive.
	// The signature is valid until the message is received.
	Next() (*plan.Signature, error)
	// Peek returns the data of the next message, or nil until all of it has arrived. The data is
	// valid until Release, which must follow. A message with another signature gives a *Mismatch.
	Peek(sig *plan.Signature, m Mode, bytes int) (unsafe.Pointer, error)
	// Release ends the use of the message that Peek has returned.
	Release(m Mode)
}

// InPlaceReceiver is an optional ability of a Link: it receives into the caller's buffer, which saves a copy.
type InPlaceReceiver interface {
	// Receive stands for Peek, a copy to dst and Release. It may write part of dst before it reports
	// true, and before it fails. dst may change between the calls, as when an unexpected
	// message is matched halfway. The caller has then copied what was written to the new place.
	Receive(sig *plan.Signature, dst unsafe.Pointer, bytes int) (received bool, err error)
}

// InPlaceReplier is an optional ability of a Link. Under the Simple protocol, Reserve for a ping-pong
// message returns the buffer of the last such message from the peer, even before that is released.
type InPlaceReplier interface{ RepliesInPlace() }

// Multicaster is an optional ability of a collective's Link: one copy of a message serves all the peers of its Links.
// The message must be under the Simple protocol, and not ping-pong. The sender reserves it on all links
// but one, sends it on that one, and then commits it on the others, all with Mode.Multicast.
type Multicaster interface {
	// MulticastPeers returns how many peers that is, or 0 if the link has no room for such messages.
	MulticastPeers() int
}

// BoundedQueue is an optional ability of a Link whose receiver can see cheaply that the sender has run out of room.
type BoundedQueue interface{ IsFull() bool }

// Prefetcher is an optional ability of a Link: it starts to fetch the memory that its next message will be written to.
type Prefetcher interface {
	PrefetchHeader()
	// PrefetchData is for a message under the Simple protocol that is neither ping-pong nor multicast.
	PrefetchData(bytes int)
}

// Connection is a Link that must be set up before its first message, and that can hold sent messages back.
// Every link between hosts is one. No other link may need Links.Progress, or fail with a *Lost.
// What a peer has sent may arrive after the news of its exit, so only a *Lost from the link says that nothing more will come.
// On any other link, all that a peer has sent is visible by the time that its exit is.
type Connection interface {
	// Connect starts the setup if neither end has. Sending and receiving do that too, but Next does not.
	Connect()
	// Flush reports whether the link is set up and all that was sent would outlive this process.
	Flush() (flushed bool, err error)
	// Break is for a rank that gives up a point-to-point message halfway. The link ends at both ends, so that the peer does not wait for the rest.
	Break()
}

// Links are a rank's links on one channel of one communicator, over one transport.
// All methods but Wake are for the goroutine that is using the links.
type Links interface {
	// To returns the link to a rank, or nil if this transport does not reach it.
	To(rank int) Link

	// Progress sends what the links have held back, without blocking. It reports
	// whether any bytes have moved in either direction since its last call.
	// It is called only while a call is pending, so a peer must never have to wait for it, as for credits, between calls.
	Progress() (moved bool, err error)
	// Unsent returns a rank whose link still holds a message back, or -1.
	Unsent() int

	// Waiting reports whether there is anything to sleep for: a link has had to say "not yet", or holds a message back.
	Waiting() bool
	// Arm comes before Sleep. If it reports true, the links have only now begun to
	// ask for a wake-up, and the caller must poll them once more before it sleeps.
	Arm() (pollAgain bool)
	// Sleep returns when a link that was not ready may be, when Wake is called, or after limit.
	// It may return early, and it may run on another goroutine while the user of the links waits for it.
	Sleep(limit time.Duration) error
	// Wake ends the Sleep in progress, or the next one if the links are armed. It is safe from any goroutine.
	Wake()
}

// TeamUser is an optional ability of Links: they divide the work on a long message among threads, as far as leader allows.
// UseTeam comes before any message. The leader belongs to the goroutine that is using the links.
type TeamUser interface{ UseTeam(leader *team.Leader) }

// Set has the Links of each transport that a communicator uses, for one channel.
type Set []Links

// To returns the link to a rank over the first transport that reaches it, or nil.
func (s Set) To(rank int) Link {
	for _, links := range s {
		if link := links.To(rank); link != nil {
			return link
		}
	}
	return nil
}

// UseTeam is that of TeamUser, for the transports that have the ability.
func (s Set) UseTeam(leader *team.Leader) {
	for i := range s {
		if user, can := Ability[TeamUser](s[i : i+1]); can {
			user.UseTeam(leader)
		}
	}
}

// Progress is Links.Progress for all transports.
func (s Set) Progress() (moved bool, err error) {
	for _, links := range s {
		some, err := links.Progress()
		if err != nil {
			return moved, err
		}
		moved = moved || some
	}
	return moved, nil
}

// Unsent is Links.Unsent for all transports.
func (s Set) Unsent() int {
	for _, links := range s {
		if rank := links.Unsent(); rank >= 0 {
			return rank
		}
	}
	return -1
}

// Mismatch is the error for a message from a different call.
type Mismatch struct {
	Peer      int
	Got, Want plan.Signature
}

func (m *Mismatch) Error() string {
	return fmt.Sprintf("rank %d sent a message of a different call", m.Peer)
}

// Lost is the error of a link that has ended, or could not be set up. Only the control connection can tell why.
type Lost struct {
	Peer  int
	Cause error
}

func (l *Lost) Error() string { return fmt.Sprintf("the connection to rank %d: %v", l.Peer, l.Cause) }
func (l *Lost) Unwrap() error { return l.Cause }
