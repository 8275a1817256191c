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
// frame, the credit (see oneWay), and the mark. Numbers are little-endian.
const (
	headerSize = 32
	creditAt   = 29
	mark       = "cc"
)

// maxStripes is the most sockets that one message is spread over.
const maxStripes = 8

// maxSockets is the most sockets that one link has: one that both ends send on, and each end's own.
const maxSockets = 1 + 2*maxStripes

// maxData is the most that a frame carries.
var maxData = transport.MaxMessage

// stripe is the least that a frame carries, unless it is a whole message.
var stripe = int(tuning.Stripe.Value())

type header struct {
	signature plan.Signature
	length    int
	next      int
	credit    uint8
}

func appendHeader(b []byte, sig *plan.Signature, length, next int) []byte {
	b = binary.LittleEndian.AppendUint64(b, sig.Data)
	b = binary.LittleEndian.AppendUint64(b, sig.History)
	b = binary.LittleEndian.AppendUint64(b, sig.Call)
	b = binary.LittleEndian.AppendUint32(b, uint32(length))
	return append(append(b, byte(next), 0), mark...)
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
