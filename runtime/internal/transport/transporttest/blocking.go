package transporttest

import (
	"errors"
	"time"
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// ErrStuck is the error of an operation that has slept for a long time without being woken.
var ErrStuck = errors.New("the link is stuck")

// Blocking gives a link operations that wait.
type Blocking struct {
	Link  transport.Link
	Links transport.Links
	// Pause passes the time between two polls. If it is nil, the rank sleeps at once, and so long that a lost wake-up shows.
	Pause func() error
}

// To returns the blocking form of the link to a rank.
func To(links transport.Links, rank int) Blocking {
	return Blocking{Link: links.To(rank), Links: links}
}

func (b Blocking) repeat(poll func() (done bool, err error)) error {
	const longSleep, shortSleep = 30 * time.Second, 200 * time.Microsecond
	sleep := longSleep
	for {
		if done, err := poll(); done || err != nil {
			return err
		}
		if b.Pause != nil {
			if err := b.Pause(); err != nil {
				return err
			}
			continue
		}
		moved, err := b.progress()
		switch {
		case err != nil:
			return err
		case moved:
		case b.Links.Arm():
			sleep = shortSleep // A sender may miss links that have only just been armed.
		default:
			began := time.Now()
			if err := b.Links.Sleep(sleep); err != nil {
				return err
			}
			if time.Since(began) >= longSleep {
				return ErrStuck
			}
			sleep = longSleep
		}
	}
}

// progress calls Links.Progress only where the runtime is sure to.
func (b Blocking) progress() (moved bool, err error) {
	if _, is := b.Link.(transport.Connection); !is {
		return false, nil
	}
	return b.Links.Progress()
}

func pointer(data []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(data)) }

// Send sends a message by Link.Send.
func (b Blocking) Send(sig *plan.Signature, m transport.Mode, data []byte) error {
	return b.repeat(func() (bool, error) { return b.Link.Send(sig, m, pointer(data), len(data)) })
}

// Commit sends a message by Link.Reserve and Link.Commit.
func (b Blocking) Commit(sig *plan.Signature, m transport.Mode, data []byte) error {
	return b.repeat(func() (bool, error) {
		message, err := b.Link.Reserve(m)
		if message != nil {
			copy(unsafe.Slice((*byte)(message), len(data)), data)
			b.Link.Commit(sig, m, len(data))
		}
		return message != nil, err
	})
}

// Peek receives a message by Link.Peek and Link.Release.
func (b Blocking) Peek(sig *plan.Signature, m transport.Mode, bytes int) ([]byte, error) {
	data := make([]byte, bytes)
	return data, b.repeat(func() (bool, error) {
		message, err := b.Link.Peek(sig, m, bytes)
		if message != nil {
			copy(data, unsafe.Slice((*byte)(message), bytes))
			b.Link.Release(m)
		}
		return message != nil, err
	})
}

// Receive receives a message in place if the link can, and otherwise as Peek does.
func (b Blocking) Receive(sig *plan.Signature, m transport.Mode, bytes int) ([]byte, error) {
	receiver, can := b.Link.(transport.InPlaceReceiver)
	if !can {
		return b.Peek(sig, m, bytes)
	}
	data := make([]byte, bytes)
	return data, b.repeat(func() (bool, error) { return receiver.Receive(sig, pointer(data), bytes) })
}

// Next waits for the next message to begin to arrive, and returns its signature.
func (b Blocking) Next() (sig plan.Signature, err error) {
	err = b.repeat(func() (bool, error) {
		next, err := b.Link.Next()
		if next != nil {
			sig = *next
		}
		return next != nil, err
	})
	return sig, err
}

// Flush waits until the links hold no message back.
func (b Blocking) Flush() error {
	return b.repeat(func() (bool, error) {
		_, err := b.progress()
		return b.Links.Unsent() < 0, err
	})
}
