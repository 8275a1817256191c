package device

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"unsafe"

	"github.com/goccl/goccl/runtime/device/internal/abi"
	"github.com/goccl/goccl/runtime/device/internal/native"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/comm"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// staged is the carrier that copies buffers to the host, makes goccl's own call there in place, and copies back.
type staged struct {
	host   *comm.Comm
	device *native.Device
	sentry *sentry
	ranks  []int // all, ascending

	// mu is held by whoever has the driver use or replace what follows. After a failure,
	// that may be a goroutine that the call has left behind, and both must outlast it.
	mu     sync.Mutex
	pinned []byte // grows to the largest call or group
	// copyStream takes the copies of calls on the per-thread default stream, because
	// those run on another thread. It is 0 until one needs it.
	copyStream uintptr
}

// stage is a call's part of the pinned memory.
type stage struct {
	native.Call
	dst, src span
	start    int
}

// part returns what the call's download or upload copies, and its address on the device. It may have no bytes.
func (s stage) part(f abi.Function) (part span, address uintptr) {
	part, address = s.src, s.Src
	if f == abi.Upload {
		part, address = s.dst, s.Dst
	}
	if !part.used {
		return span{}, 0
	}
	return part, address
}

func (*staged) admit([]native.Call) *fault.Error { return nil }

func (*staged) poll() error { return nil }

// close waits for the device, as freeing pinned memory does. After a failure, that goes on in the background.
func (st *staged) close() error {
	failure := st.sentry.vigil.Check()
	err := st.sentry.aside(context.Background(), "close", func() error {
		st.mu.Lock()
		defer st.mu.Unlock()
		err := st.resize(0)
		if st.copyStream != 0 {
			err = cmp.Or(err, st.device.Do(abi.CloseStream, st.copyStream))
		}
		return err
	})
	if failure != nil {
		return nil
	}
	return err
}

func (st *staged) resize(bytes int) (err error) {
	if st.pinned != nil {
		err, st.pinned = st.device.FreePinned(st.pinned), nil
	}
	if err == nil && bytes > 0 {
		st.pinned, err = st.device.AllocPinned(bytes)
	}
	return err
}

const (
	cacheLine = 64
	// Pinning is slow, and freeing waits for the device, so the memory grows by large steps.
	pinnedStep = 1 << 20
)

func roundUp(n, to int) int { return (n + to - 1) / to * to }

func (st *staged) issue(calls []native.Call, name string) error {
	stages, err := st.download(calls, name)
	if err != nil {
		return err
	}
	return st.complete(stages, name)
}

// download gives each call its part of the pinned memory, and copies its src there.
func (st *staged) download(calls []native.Call, name string) ([]stage, error) {
	stages, total := make([]stage, len(calls)), 0
	for i := range calls {
		dst, src := spans(&calls[i], st.host.Rank(), st.host.Size())
		stages[i] = stage{calls[i], dst, src, total}
		total += roundUp(max(dst.bytes, src.bytes), cacheLine)
		if total < 0 {
			return nil, st.sentry.refuse(invalid("its buffers are larger than memory"), name)
		}
	}
	if err := st.awaitPerThreadStream(abi.Download, stages, name); err != nil {
		return nil, err
	}
	return stages, st.withDriver(name, func() error {
		if total >= len(st.pinned) {
			if err := st.resize(roundUp(total+total/8+1, pinnedStep)); err != nil {
				return err
			}
		}
		return st.copy(abi.Download, stages)
	})
}

// complete makes the downloaded calls on the host, and uploads their results.
func (st *staged) complete(stages []stage, name string) error {
	if err := st.run(stages); err != nil {
		// If st.host is not the watched communicator, its error may only follow from that one's.
		return st.sentry.vigil.Fail(cmp.Or(st.sentry.vigil.AsyncError(), fault.From(err)))
	}
	if err := st.awaitPerThreadStream(abi.Upload, stages, name); err != nil {
		return err
	}
	return st.withDriver(name, func() error { return st.copy(abi.Upload, stages) })
}

// awaitPerThreadStream waits for the caller's per-thread default stream, if a download or upload must follow its work.
func (st *staged) awaitPerThreadStream(f abi.Function, stages []stage, name string) error {
	for _, s := range stages {
		if part, _ := s.part(f); part.bytes > 0 && st.device.IsPerThread(s.Stream) {
			return st.sentry.awaitPerThreadStream(context.Background(), name, st.device)
		}
	}
	return nil
}

// withDriver runs f under the limits and with st.mu held, unless the communicator has failed.
func (st *staged) withDriver(name string, f func() error) error {
	return st.sentry.attend(context.Background(), name, func() error {
		st.mu.Lock()
		defer st.mu.Unlock()
		if st.sentry.vigil.AsyncError() != nil {
			return nil // attend returns the failure
		}
		return f()
	})
}

// copy downloads every src or uploads every dst. It waits for the streams before it enqueues
// anything, so a call that fails meanwhile leaves no copy on them that could run later.
func (st *staged) copy(f abi.Function, stages []stage) error {
	if err := st.makeCopyStream(stages); err != nil {
		return err
	}
	var streams []uintptr
	for _, s := range stages {
		if part, _ := s.part(f); part.bytes > 0 && !slices.Contains(streams, st.streamOf(s)) {
			streams = append(streams, st.streamOf(s))
		}
	}
	if err := st.synchronize(streams); err != nil {
		return err
	}
	for _, s := range stages {
		part, address := s.part(f)
		if part.bytes == 0 || st.sentry.vigil.AsyncError() != nil {
			continue
		}
		if err := st.device.Copy(f, address, st.pinned[s.start+part.offset:][:part.bytes], st.streamOf(s)); err != nil {
			return err
		}
	}
	return st.synchronize(streams)
}

// makeCopyStream makes st.copyStream if the calls are the first to need it.
func (st *staged) makeCopyStream(stages []stage) (err error) {
	if st.copyStream == 0 && slices.ContainsFunc(stages, func(s stage) bool { return st.device.IsPerThread(s.Stream) }) {
		st.copyStream, err = st.device.NewStream()
	}
	return err
}

// streamOf returns the stream for a call's copies.
func (st *staged) streamOf(s stage) uintptr {
	if st.device.IsPerThread(s.Stream) {
		return st.copyStream
	}
	return s.Stream
}

func (st *staged) synchronize(streams []uintptr) error {
	for _, stream := range streams {
		if err := st.device.Do(abi.Synchronize, stream); err != nil {
			return err
		}
	}
	return nil
}

func (st *staged) request(s stage) *call.Args {
	buffer := func(part span) call.Buffer {
		return call.Buffer{Data: unsafe.Pointer(&st.pinned[s.start+part.offset]), Count: part.bytes / s.Type.Size()}
	}
	return &call.Args{Collective: s.Collective, Type: s.Type, Op: s.Op, Root: s.Root, Peer: s.Root, Dst: buffer(s.dst), Src: buffer(s.src)}
}

func (st *staged) run(stages []stage) (err error) {
	ctx := context.Background()
	if len(stages) == 1 {
		err = st.host.Do(ctx, st.request(stages[0]))
	} else {
		err = st.host.Group(ctx, func(r call.Recorder) (err error) {
			for i := 0; err == nil && i < len(stages); i++ {
				err = r.Record(ctx, st.request(stages[i]))
			}
			return err
		})
	}
	if err != nil {
		return err
	}
	// With recovery on, the call may have gone on without some.
	if live := st.host.Live(); len(live) < len(st.ranks) {
		return missing(st.ranks, live)
	}
	return nil
}
