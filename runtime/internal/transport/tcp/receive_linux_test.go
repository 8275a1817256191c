//go:build linux && !portable

package tcp

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/transporttest"
)

func appendHeader(b []byte, sig *plan.Signature, length, next int) []byte {
	return (&header{signature: *sig, length: length, next: next}).append(b)
}

// feeder writes the next few bytes of a stream whenever its link has read all before.
type feeder struct {
	fd     int
	stream []byte
	step   int
}

func (f *feeder) Pause() error {
	if len(f.stream) == 0 {
		defer func() { f.fd = -1 }()
		return unix.Shutdown(f.fd, unix.SHUT_WR)
	}
	n, err := unix.Write(f.fd, f.stream[:min(f.step, len(f.stream))])
	f.stream = f.stream[max(n, 0):]
	return err
}

// fed returns a link whose sockets each deliver a stream, step bytes at a time. They take turns, from the last to the first.
func fed(t *testing.T, step int, streams ...[]byte) transporttest.Blocking {
	neverConnects := fakeControl{dial: func(int, *control.Pairing, control.Settle) {}}
	links := openLinks(startTransport(1, neverConnects), 1, 0, transport.Collectives)
	t.Cleanup(links.endpoint.closeSockets)
	l := links.links[1]
	var sources []*feeder
	for index, stream := range streams {
		fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = unix.Close(fds[1]) })
		l.socket(index).fd = fds[0]
		l.socket(index).settled.Store(true)
		sources = append(sources, &feeder{fds[1], stream, step})
	}
	pause := func() error {
		sources = slices.DeleteFunc(sources, func(f *feeder) bool { return f.fd < 0 })
		if len(sources) == 0 {
			return transporttest.ErrStuck
		}
		last := sources[len(sources)-1]
		sources = slices.Insert(sources[:len(sources)-1], 0, last)
		return last.Pause()
	}
	return transporttest.Blocking{Link: l, Links: links, Pause: pause}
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
		l := fed(t, int(step)+1, stream)
		for onSocket := true; ; takes = takes>>1 | takes<<63 {
			var h header
			valid := onSocket && len(stream) >= headerSize && h.decode(stream) == nil
			if valid && (h.length > maxData || !bytes.Equal(h.append(nil), stream[:headerSize])) {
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

// Stripes may come in any pieces and any order. One of another length or another call is refused.
func TestStripes(t *testing.T) {
	data, sig := make([]byte, 3*stripe+2), &plan.Signature{Call: 1}
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	half := len(data) / 2
	for _, c := range []struct {
		lengths  []int
		lastCall uint64
		valid    bool
	}{
		{[]int{half, half}, 1, true},
		{[]int{stripe, stripe, stripe + 2}, 1, true},
		{[]int{half, half}, 2, false},
		{[]int{half - 1, half + 1}, 1, false},
		{[]int{half + 1, half - 1}, 1, false},
		{[]int{stripe - 1, stripe, stripe + 3}, 1, false},
		{[]int{stripe, stripe + 1, stripe + 1}, 1, false},
	} {
		var streams [][]byte
		rest := data
		for i, length := range c.lengths {
			signed := *sig
			if i == len(c.lengths)-1 {
				signed.Call = c.lastCall
			}
			streams = append(streams, append(appendHeader(nil, &signed, length, 0), rest[:length]...))
			rest = rest[length:]
		}
		for _, step := range []int{31, 1000, len(data)} {
			for _, threads := range []int{1, 3} {
				l := fed(t, step, streams...)
				l.Links.(*Links).UseTeam(leaderOf(threads))
				got, err := receiveBy(step%2 == 0, l, sig, len(data))
				_, refused := errors.AsType[*transport.Lost](err)
				if c.valid && (err != nil || !bytes.Equal(got, data)) || !c.valid && (!refused || errors.Is(err, io.EOF)) {
					t.Errorf("%+v, in pieces of %d on %d threads, gave %v", c, step, threads, err)
				}
			}
		}
	}
}

// A rank sleeps once Next has found nothing, so the rest of a header must wake it.
func TestPartOfAHeaderLeavesTheSocketWatched(t *testing.T) {
	l := fed(t, headerSize/2, appendHeader(nil, &plan.Signature{}, 0, 0))
	if err := l.Pause(); err != nil {
		t.Fatal(err)
	}
	if sig, err := l.Link.Next(); sig != nil || err != nil || !l.Links.Waiting() {
		t.Errorf("Next gives %v and %v, and Waiting %t", sig, err, l.Links.Waiting())
	}
}

// A socket that stayed in the epoll set would wake one of Go's threads for each packet while the rank polls.
func TestNoSocketIsWatchedAfterASleep(t *testing.T) {
	l := fed(t, 1, []byte{0})
	_, _ = l.Link.Next()
	if err := errors.Join(l.Links.Sleep(time.Microsecond), l.Pause()); err != nil {
		t.Fatal(err)
	}
	if n, _ := unix.EpollWait(l.Links.(*Links).poller.fd, make([]unix.EpollEvent, 1), 0); n > 0 {
		t.Error("a byte that came after the sleep made the epoll set ready")
	}
}

func TestSocketsOnOneMachineUseReno(t *testing.T) {
	ends := pair(t, 1, false)
	for _, e := range ends {
		e.link().sameMachine = true
	}
	ends[0].link().Connect()
	ends[0].dials.Wait()
	for _, e := range ends {
		if name, err := unix.GetsockoptString(e.link().socket(0).fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION); name != "reno" {
			t.Errorf("rank %d uses %q (%v)", e.rank, name, err)
		}
	}
}
