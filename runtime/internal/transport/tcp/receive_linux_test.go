//go:build linux && !portable

package tcp

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/transporttest"
)

// feeder writes the next few bytes of a stream whenever its link has read all before.
type feeder struct {
	fd     int
	stream []byte
	step   int
}

func (f *feeder) Pause() error {
	if f.fd < 0 {
		return transporttest.ErrStuck
	}
	if len(f.stream) == 0 {
		defer func() { f.fd = -1 }()
		return unix.Shutdown(f.fd, unix.SHUT_WR)
	}
	n, err := unix.Write(f.fd, f.stream[:min(f.step, len(f.stream))])
	f.stream = f.stream[max(n, 0):]
	return err
}

// fed returns a link whose first socket delivers a stream, step bytes at a time.
func fed(t *testing.T, stream []byte, step int) transporttest.Blocking {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	source := &feeder{fds[1], stream, step}
	neverConnects := fakeControl{dial: func(int, *control.Pairing, control.Settle) {}}
	links := openLinks(startTransport(1, neverConnects), 1, 0, transport.Collectives)
	t.Cleanup(func() {
		links.endpoint.closeSockets()
		_ = unix.Close(fds[1])
	})
	l := links.links[1]
	l.socket(0).fd = fds[0]
	l.socket(0).settled.Store(true)
	return transporttest.Blocking{Link: l, Links: links, Pause: source.Pause}
}

// FuzzReceive has a link read any bytes, cut up anyhow. It must deliver exactly
// the frames that lie whole and valid at the start, and then fail.
func FuzzReceive(f *testing.F) {
	frame := func(length, claimed, next int) []byte {
		return append(appendHeader(nil, &plan.Signature{Data: uint64(length)}, claimed, next), bytes.Repeat([]byte{byte(length)}, length)...)
	}
	good := bytes.Join([][]byte{frame(0, 0, 0), frame(5, 5, 0), frame(9000, 9000, 0), frame(1, 1, 0)}, nil)
	for _, tail := range [][]byte{nil, frame(3, 4, 0), frame(3, maxData+1, 0), frame(3, -1, 0), frame(3, 3, 1), frame(3, 3, maxSockets), []byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")} {
		for _, step := range []uint16{0, 30, 60_000} {
			f.Add(append(bytes.Clone(good), tail...), step, uint64(step)*0x9e3779b97f4a7c15)
		}
	}
	f.Fuzz(func(t *testing.T, stream []byte, step uint16, takes uint64) {
		l := fed(t, stream, int(step)+1)
		for onSocket := true; ; takes = takes>>1 | takes<<63 {
			var h header
			valid := onSocket && len(stream) >= headerSize && h.decode(stream) == nil
			if valid && (h.length > maxData || !bytes.Equal(appendHeader(nil, &h.signature, h.length, h.next), stream[:headerSize])) {
				t.Fatalf("%x is decoded as %+v", stream[:headerSize], h)
			}
			whole := valid && headerSize+h.length <= len(stream)
			got, err := receiveBy(takes&1 == 1, l, &h.signature, h.length)
			if !whole {
				if err == nil {
					t.Fatalf("got %d bytes from a broken frame", len(got))
				}
				return
			}
			if err != nil || !bytes.Equal(got, stream[headerSize:][:h.length]) {
				t.Fatalf("a frame of %d bytes is wrong (%v)", h.length, err)
			}
			stream, onSocket = stream[headerSize+h.length:], h.next == 0
		}
	})
}

// Stripes may come in any pieces, and one that is too short or too long is refused.
func TestStripes(t *testing.T) {
	data, sig := make([]byte, 3*stripe+1), &plan.Signature{Call: 1}
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for first, valid := range map[int]bool{stripe - 1: false, stripe: true, 2*stripe + 1: true, 2*stripe + 2: false} {
		for _, step := range []int{31, 1000, len(data)} {
			stream := slices.Concat(appendHeader(nil, sig, first, 0), data[:first], appendHeader(nil, sig, len(data)-first, 0), data[first:])
			got, err := receiveBy(step%2 == 0, fed(t, stream, step), sig, len(data))
			if (err == nil) != valid || valid && !bytes.Equal(got, data) {
				t.Errorf("a first stripe of %d bytes, in pieces of %d, gave %v", first, step, err)
			}
		}
	}
}

// A rank sleeps once Next has found nothing, so the rest of a header must wake it.
func TestPartOfAHeaderLeavesTheSocketWatched(t *testing.T) {
	l := fed(t, appendHeader(nil, &plan.Signature{}, 0, 0), headerSize/2)
	if err := l.Pause(); err != nil {
		t.Fatal(err)
	}
	if sig, err := l.Link.Next(); sig != nil || err != nil || !l.Links.Waiting() {
		t.Errorf("Next gives %v and %v, and Waiting %t", sig, err, l.Links.Waiting())
	}
}
