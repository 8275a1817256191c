package diagnose

import (
	"fmt"
	"slices"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/status"
)

// A Namer returns the words for a rank, such as "rank 3".
type Namer func(rank int) string

// ByNumber is the Namer for ranks that need no translation.
func ByNumber(rank int) string { return fmt.Sprint("rank ", rank) }

// IsWait reports whether a call is running, and the program is waiting for it.
func IsWait(c *status.Call) bool { return c.State == status.Running && !c.Background }

func isReceive(c *status.Call) bool { return c.Collective == tuning.Recv.String() }

// accepts reports whether a receive takes a message from a rank with a tag.
func accepts(receive *status.Call, from, tag int) bool {
	return (receive.Peer == from || receive.Peer < 0) && (receive.Tag == tag || receive.Tag < 0)
}

// AreMatching reports whether the calls of two ranks on one communicator are a send and a receive that takes it.
// Then both wait for the link, and not for each other's program.
func AreMatching(rank int, call *status.Call, otherRank int, other *status.Call) bool {
	if isReceive(call) {
		rank, call, otherRank, other = otherRank, other, rank, call
	}
	isSend := call.Collective == tuning.Send.String()
	return isSend && isReceive(other) && call.Peer == otherRank && accepts(other, rank, call.Tag)
}

// WrongTag describes a rank that waits in a receive, and holds a message from the same sender with another tag.
// It returns "" if there is no such message.
func WrongTag(name Namer, rank int, comm *status.Comm) (text string, sender int) {
	for i := range comm.Calls {
		call := &comm.Calls[i]
		if !IsWait(call) || !isReceive(call) {
			continue
		}
		k := slices.IndexFunc(comm.Unreceived, func(m status.Message) bool {
			return (call.Peer == m.From || call.Peer < 0) && !accepts(call, m.From, m.Tag)
		})
		if k < 0 {
			continue
		}
		held := comm.Unreceived[k]
		return OtherTag(name, rank, call.Peer, call.Tag, held, comm.UnreceivedCount), held.From
	}
	return "", -1
}

// OtherTag is WrongTag's text for a rank that waits for a tag from a peer, or from any rank if that is negative.
// held is one of so many unreceived messages.
func OtherTag(name Namer, rank, peer, tag int, held status.Message, count int) string {
	from := "any rank"
	if peer >= 0 {
		from = name(peer)
	}
	text := fmt.Sprintf("%s waits for tag %d from %s, and holds an unreceived message from %s with tag %d", name(rank), tag, from, name(held.From), held.Tag)
	if count > 1 {
		text += fmt.Sprintf(", one of %d", count)
	}
	return text
}

// FullBuffer describes a rank that holds so many unreceived messages, and has no room for more.
func FullBuffer(name Namer, rank, count int) string {
	return fmt.Sprintf("%s has stopped taking in messages, because its %d unreceived ones fill the buffer: receive those first, or raise %s",
		name(rank), count, param.UnexpectedMax)
}
