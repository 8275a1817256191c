package device

import (
	"context"
	"slices"
	"unsafe"

	"github.com/goccl/goccl/runtime/device/internal/abi"
	"github.com/goccl/goccl/runtime/device/internal/native"
	"github.com/goccl/goccl/runtime/internal/comm"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// staged is the carrier that copies buffers to the host, makes goccl's own call there in place, and copies back.
type staged struct {
	host   *comm.Comm
	device *native.Device
	sentry *sentry
	ranks  []int  // all, ascending
	pinned []byte // grows to the largest call or group
}

// stage is a call's part of the pinned memory.
type stage struct {
	*native.Call
	dst, src span
	start    int
}

func (*staged) admit([]native.Call) *fault.Error { return nil }

func (*staged) poll() error { return nil }

func (st *staged) close() error { return st.resize(0) }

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
	stages, total := make([]stage, len(calls)), 0
	for i := range calls {
		dst, src := spans(&calls[i], st.host.Rank(), st.host.Size())
		stages[i] = stage{&calls[i], dst, src, total}
		if total += roundUp(max(dst.bytes, src.bytes), cacheLine); total < 0 {
			return st.sentry.refuse(invalid("its buffers are larger than memory"), name)
		}
	}
	var err error
	if total >= len(st.pinned) {
		err = st.resize(roundUp(total+total/8+1, pinnedStep))
	}
	if err == nil {
		err = st.copy(abi.Download, stages)
	}
	if err != nil {
		return st.sentry.refuse(fault.From(err), name)
	}
	if err := st.run(stages); err != nil {
		return st.sentry.vigil.Fail(fault.From(err))
	}
	if err := st.copy(abi.Upload, stages); err != nil {
		return st.sentry.refuse(fault.From(err), name)
	}
	return nil
}

// copy downloads every src or uploads every dst, and waits for the calls' streams.
func (st *staged) copy(f abi.Function, stages []stage) error {
	var streams []uintptr
	for _, s := range stages {
		part, address := s.src, s.Src
		if f == abi.Upload {
			part, address = s.dst, s.Dst
		}
		if !part.used || part.bytes == 0 {
			continue
		}
		if err := st.device.Copy(f, address, st.pinned[s.start+part.offset:][:part.bytes], s.Stream); err != nil {
			return err
		}
		if !slices.Contains(streams, s.Stream) {
			streams = append(streams, s.Stream)
		}
	}
	for _, stream := range streams {
		if err := st.device.Do(abi.Synchronize, stream); err != nil {
			return err
		}
	}
	return nil
}

func (st *staged) request(s stage) *comm.Request {
	buffer := func(part span) comm.Buffer {
		return comm.Buffer{Data: unsafe.Pointer(&st.pinned[s.start+part.offset]), Count: part.bytes / s.Type.Size()}
	}
	return &comm.Request{Collective: s.Collective, Type: s.Type, Op: s.Op, Root: s.Root, Dst: buffer(s.dst), Src: buffer(s.src)}
}

func (st *staged) run(stages []stage) (err error) {
	ctx := context.Background()
	if len(stages) == 1 {
		err = st.host.Do(ctx, st.request(stages[0]))
	} else {
		err = st.host.Group(ctx, func(r comm.Recorder) (err error) {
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
