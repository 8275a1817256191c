package tcp

// oneWay keeps sent messages from being lost when their sender closes or exits.
//
// A kernel that closes a socket with unread data resets the connection, and drops all that it has yet to
// send. A message that nobody receives is legal, so a link for sends and receives has sockets that only one end
// writes to. Those cost each small message an acknowledgement of its own. So socket 0, on which both ends send, still takes
// a few small frames at a time: few enough for the receiver's kernel to hold, so that none waits in the sender's.
//
// To change sockets, a message starts with an empty frame on the old one that names the new one.
// All counts wrap.
type oneWay struct {
	// These are the indices of the first socket that only this end sends on, and of the peer's.
	first, peerFirst int
	// sent and taken count this end's frames on socket 0, and the peer's. Each frame tells taken to
	// the peer, as its credit. credit is the last that has come.
	sent, taken, credit uint8
	// lengths holds the lengths of this end's last frames on socket 0, indexed by frame number.
	lengths [sharedFrames]int
	// replies counts the consecutive small messages that each followed one of the peer's.
	replies  int
	answered bool
}

const (
	// These limit what one end may have sent on socket 0 without a credit for it.
	// That much fits in the receive window that a connection starts with.
	sharedFrames = 4
	sharedBytes  = 48 << 10
	// repliesToShare keeps mixed traffic from changing sockets at each message.
	repliesToShare = 16
)

// shares reports whether the next message goes on socket 0. sharing says that the last one did.
func (o *oneWay) shares(bytes int, sharing bool) bool {
	fits := o.sent-o.credit < sharedFrames
	for frame := o.credit; fits && frame != o.sent; frame++ {
		bytes += o.lengths[frame%sharedFrames]
	}
	fits = fits && bytes <= sharedBytes
	if fits && o.answered {
		o.replies++
	} else {
		o.replies = 0
	}
	o.answered = false
	return fits && (sharing || o.replies >= repliesToShare)
}

// shared follows each frame that has been sent on socket 0.
func (o *oneWay) shared(length int) {
	o.lengths[o.sent%sharedFrames] = length
	o.sent++
}

// took follows each frame that has been received, on the socket with that index.
func (o *oneWay) took(h *header, index int) {
	o.credit, o.answered = h.credit, true
	if index == 0 {
		o.taken++
	}
}
