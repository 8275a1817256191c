package tcp

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// A frame is a message, or a stripe of one: a header, and then its data. The header is the three
// words of the signature, the data's length in 32 bits, the socket of the next
// message, the credit (see oneWay), and the mark. Numbers are little-endian.
//
// The stripes of a message go on sockets with consecutive indices, and their headers differ only in the length.
const (
	headerSize = 32
	creditAt   = 29
	mark       = "cc"
)

// maxStripes is the most sockets that one message is spread over.
const maxStripes = 8

// maxSockets is the most sockets that one link has: one that both ends send on, and each end's own.
const maxSockets = 1 + 2*maxStripes

// maxData is the most that a frame carries on any link.
var maxData = max(transport.MaxMessage, int(tuning.LoopbackChunk))

// stripe is the least that a frame carries, unless it is a whole message.
var stripe = int(tuning.Stripe.Value())

var errStrayStripe = errors.New("it sent a frame that is no stripe of the present message")

// stripeOf returns one of a message's stripes. All have the same length, but the last also has the remainder.
func stripeOf(message []byte, index, stripes int) []byte {
	length := len(message) / stripes
	if index == stripes-1 {
		return message[index*length:]
	}
	return message[index*length:][:length]
}

// countStripes returns how many stripes a message has, given its length and that of its first. It returns 0 if those do not fit.
func countStripes(bytes, first int) int {
	if first < stripe || first > bytes {
		return 0
	}
	if stripes := bytes / first; stripes <= maxStripes && bytes/stripes == first {
		return stripes
	}
	return 0
}

type header struct {
	signature plan.Signature
	length    int
	next      int
	credit    uint8
}

func (h *header) append(b []byte) []byte {
	b = binary.LittleEndian.AppendUint64(b, h.signature.Data)
	b = binary.LittleEndian.AppendUint64(b, h.signature.History)
	b = binary.LittleEndian.AppendUint64(b, h.signature.Call)
	b = binary.LittleEndian.AppendUint32(b, uint32(h.length))
	return append(append(b, byte(h.next), h.credit), mark...)
}

// decode reads the first headerSize bytes of b.
func (h *header) decode(b []byte) error {
	length, next := binary.LittleEndian.Uint32(b[24:]), b[28]
	switch {
	case string(b[creditAt+1:headerSize]) != mark:
		return errors.New("it sent something other than a frame")
	case length > uint32(maxData):
		return fmt.Errorf("it sent a frame of %d bytes, over the limit of %d", length, maxData)
	case next >= maxSockets:
		return fmt.Errorf("it named socket %d of %d", next, maxSockets)
	}
	h.signature.Data = binary.LittleEndian.Uint64(b)
	h.signature.History = binary.LittleEndian.Uint64(b[8:])
	h.signature.Call = binary.LittleEndian.Uint64(b[16:])
	h.length, h.next, h.credit = int(length), int(next), b[creditAt]
	return nil
}
