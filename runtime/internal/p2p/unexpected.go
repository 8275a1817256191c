package p2p

import "unsafe"

// message is an unexpected message: one that no receive has matched yet.
type message struct {
	entry    entry[message]
	contents contents
	// isRequest says that the data is still at the sender, and number is then that of the request.
	isRequest bool
	number    uint64
	data      []byte
	cost      int      // What it counts for in unexpectedMessages.bytes.
	next      *message // In the list of unused ones.
}

// messageCost is what an unexpected message takes besides its data.
const messageCost = int(unsafe.Sizeof(message{}))

// unexpectedMessages holds the messages that have come before their receives.
type unexpectedMessages struct {
	table[message]
	count, bytes int
	// unused lists messages whose memory serves later ones, and unusedBytes is how much that is.
	unused      *message
	unusedBytes int
	// taken counts the messages that have been received.
	taken uint64
}

// add adds a message with room for so many bytes of data.
func (u *unexpectedMessages) add(k key, c contents, bytes, cost int) *message {
	msg := u.unused
	if msg == nil {
		msg = new(message)
	} else {
		u.unused, u.unusedBytes = msg.next, u.unusedBytes-msg.size()
	}
	// A far longer array would take memory that the message's cost does not show.
	if cap(msg.data) < bytes || cap(msg.data) > 2*bytes+messageCost {
		msg.data = make([]byte, bytes)
	}
	msg.contents, msg.isRequest, msg.data, msg.cost, msg.next = c, false, msg.data[:bytes], cost, nil
	u.table.add(&msg.entry, msg, k)
	u.count++
	u.bytes += cost
	return msg
}

// remove takes out a message, which may not be used afterwards.
func (u *unexpectedMessages) remove(msg *message) {
	const mostUnused = 1 << 20
	u.table.remove(&msg.entry)
	u.count--
	u.bytes -= msg.cost
	u.taken++
	if u.unusedBytes+msg.size() <= mostUnused {
		u.unused, msg.next = msg, u.unused
		u.unusedBytes += msg.size()
	}
}

func (msg *message) size() int { return messageCost + cap(msg.data) }
