package native

import (
	"cmp"
	"slices"
	"strings"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/device/internal/abi"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// Call is a call on device memory. One with a single buffer has it in both Dst and Src.
type Call struct {
	Collective tuning.Collective
	Type       dtype.Type
	Op         dtype.Op
	Dst, Src   uintptr
	Count      int // of one rank's block
	Root       int // or the peer
	Stream     uintptr
}

// IsTransfer reports whether the call is a send or a receive.
func (c Call) IsTransfer() bool { return c.Collective.IsPointToPoint() }

// IsIntegerMean reports whether the call averages integers.
func (c Call) IsIntegerMean() bool {
	return c.Collective.Reduces() && c.Op == dtype.Avg && !c.Type.IsFloat()
}

var functions = map[tuning.Collective]abi.Function{
	tuning.AllReduce: abi.AllReduce, tuning.Reduce: abi.Reduce, tuning.Broadcast: abi.Broadcast,
	tuning.AllGather: abi.AllGather, tuning.ReduceScatter: abi.ReduceScatter, tuning.Send: abi.Send, tuning.Recv: abi.Recv,
}

// Admit returns an error if the vendor lacks something for the last of the calls, which are made together.
func (b Backend) Admit(calls []Call) *fault.Error {
	call := &calls[len(calls)-1]
	if call.IsTransfer() && !b.groups() && !b.has(abi.Batch) && slices.ContainsFunc(calls[:len(calls)-1], Call.IsTransfer) {
		return fault.New(errcode.Unsupported, "this release of %v cannot group sends and receives", b.name)
	}
	if !call.Collective.Reduces() {
		return nil
	}
	if _, has := b.vendor.Ops[call.Op]; !has {
		ops := slices.DeleteFunc(dtype.Ops(), func(op dtype.Op) bool { _, has := b.vendor.Ops[op]; return !has })
		return fault.New(errcode.Unsupported, "%v has no %v, only %s", b.name, call.Op, List(ops))
	}
	if types := b.vendor.Reduces[call.Op]; !slices.Contains(types, call.Type) {
		return fault.New(errcode.Unsupported, "%v cannot reduce %v with %v, only %s", b.name, call.Type, call.Op, List(types))
	}
	if since := b.vendor.Since[call.Type]; b.version < since {
		return fault.New(errcode.Unsupported, "%v %s cannot reduce %v, which needs %s", b.name, versionText(b.version), call.Type, versionText(since))
	}
	return nil
}

// List joins names with commas.
func List[T interface{ String() string }](items []T) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = item.String()
	}
	return strings.Join(names, ", ")
}

func (b Backend) groups() bool { return b.has(abi.GroupStart) && b.has(abi.GroupEnd) }

// Comm is a vendor's communicator. No call may begin after Abort or Destroy has.
type Comm struct {
	Backend
	device *Device
	handle uintptr
}

// Issue enqueues admitted calls that are not empty, as one group.
func (c *Comm) Issue(calls []Call) error {
	return c.device.on(func() error {
		switch {
		case len(calls) == 1:
			return c.enqueue(&calls[0])
		case !c.groups():
			return c.enqueueUngrouped(calls)
		}
		err := c.call(abi.GroupStart)
		if err != nil {
			return err
		}
		for i := 0; err == nil && i < len(calls); i++ {
			err = c.enqueue(&calls[i])
		}
		// The thread must not be left in a group.
		return cmp.Or(err, c.call(abi.GroupEnd))
	})
}

// elements returns the vendor's count and type. A call that only copies goes as bytes,
// because the types that a library knows depend on its release and on the device.
func (c *Comm) elements(call *Call) (count, number uintptr) {
	if call.Collective.Reduces() {
		return uintptr(call.Count), c.vendor.Types[call.Type]
	}
	return uintptr(call.Count * call.Type.Size()), c.vendor.Types[dtype.U8]
}

func (c *Comm) enqueue(call *Call) error {
	f := functions[call.Collective]
	if f == abi.Broadcast && !c.has(f) {
		f = abi.BroadcastInPlace
	}
	args := append(make([]uintptr, 0, 8), call.Src)
	if f != abi.BroadcastInPlace && !call.IsTransfer() {
		// Not every vendor takes a null dst away from the root of a reduce.
		args = append(args, cmp.Or(call.Dst, call.Src))
	}
	count, number := c.elements(call)
	args = append(args, count, number)
	if call.Collective.Reduces() {
		args = append(args, c.vendor.Ops[call.Op])
	}
	if call.Collective.HasRoot() || call.IsTransfer() {
		args = append(args, uintptr(call.Root))
	}
	return c.call(f, append(args, c.handle, c.device.handleOf(call.Stream))...)
}

// AsyncError returns the error that an enqueued call has met, if the vendor tells. It is safe beside Issue.
func (c *Comm) AsyncError() error {
	f, result := abi.AsyncError, int32(0)
	if !c.has(f) {
		if f = abi.AsyncResult; !c.has(f) {
			return nil
		}
	}
	return c.device.on(func() error {
		if f == abi.AsyncResult {
			result = int32(c.invoke(f, c.handle))
		} else if err := c.call(f, c.handle, uintptr(unsafe.Pointer(&result))); err != nil {
			return err
		}
		if c.Results[result] == errcode.InProgress {
			return nil
		}
		return c.check(f, result)
	})
}

// Abort ends the calls in progress and frees the communicator. It needs CanAbort.
func (c *Comm) Abort() error {
	return c.device.on(func() error { return c.call(abi.Abort, c.handle) })
}

// Destroy waits for the enqueued calls and frees the communicator.
func (c *Comm) Destroy() error {
	return c.device.on(func() error { return c.call(abi.Destroy, c.handle) })
}
