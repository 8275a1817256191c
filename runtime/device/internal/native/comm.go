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

// Call is a call on device memory. A call with one buffer has it in both Dst and Src.
type Call struct {
	Collective tuning.Collective
	Type       dtype.Type
	Op         dtype.Op
	Dst, Src   uintptr
	Count      int // the elements in one rank's block
	Root       int // or the peer of a send or receive
	Stream     uintptr
}

// IsPointToPoint reports whether the call is a send or a receive.
func (c Call) IsPointToPoint() bool { return c.Collective.IsPointToPoint() }

// IsIntegerMean reports whether the call averages integers.
func (c Call) IsIntegerMean() bool {
	return c.Collective.Reduces() && c.Op == dtype.Avg && c.Type.IsInteger()
}

// OnReals returns the call on integers or floats that has the same result, since devices have no other types.
// A bool must be 0 or 1 for that. CheckOnReals must have accepted the call.
func (c Call) OnReals() Call {
	switch {
	case c.Type.IsComplex():
		c.Type, c.Count = c.Type.Part(), 2*c.Count
	case c.Type == dtype.Bool && c.Op == dtype.BitAnd:
		c.Type, c.Op = dtype.U8, dtype.Min // Few vendors have the bitwise ops.
	case c.Type == dtype.Bool && c.Op == dtype.BitOr:
		c.Type, c.Op = dtype.U8, dtype.Max
	case c.Type == dtype.Bool:
		c.Type = dtype.U8
	}
	return c
}

// CheckOnReals returns an error if no call on integers or floats has the same result.
func (c Call) CheckOnReals() *fault.Error {
	if c.Collective.Reduces() && c.Type.IsComplex() && c.Op == dtype.Prod {
		return fault.New(errcode.Unsupported, "a device has no %v of %v: use the staged backend, or reduce in host memory", c.Op, c.Type)
	}
	return nil
}

var functions = map[tuning.Collective]abi.Function{
	tuning.AllReduce:     abi.AllReduce,
	tuning.Reduce:        abi.Reduce,
	tuning.Broadcast:     abi.Broadcast,
	tuning.AllGather:     abi.AllGather,
	tuning.ReduceScatter: abi.ReduceScatter,
	tuning.Send:          abi.Send,
	tuning.Recv:          abi.Recv,
}

// Supports returns an error if the vendor lacks something for the last of the calls, which are made together.
func (b Backend) Supports(calls []Call) *fault.Error {
	call := &calls[len(calls)-1]
	if call.IsPointToPoint() && !b.hasGroups() && !b.has(abi.Batch) && slices.ContainsFunc(calls[:len(calls)-1], Call.IsPointToPoint) {
		return fault.New(errcode.Unsupported, "this release of %v cannot group sends and receives", b.name)
	}
	if !call.Collective.Reduces() {
		return nil
	}
	if err := call.CheckOnReals(); err != nil {
		return err
	}
	reals := call.OnReals()
	if b.lacksOp(reals.Op) {
		ops := slices.DeleteFunc(dtype.Ops(), b.lacksOp)
		return fault.New(errcode.Unsupported, "%v has no %v, only %s", b.name, call.Op, List(ops))
	}
	if types := b.vendor.Reduces[reals.Op]; !slices.Contains(types, reals.Type) {
		return fault.New(errcode.Unsupported, "%v cannot reduce %v with %v, only %s", b.name, call.Type, call.Op, List(types))
	}
	if since := b.vendor.Since[reals.Type]; b.version < since {
		return fault.New(errcode.Unsupported, "%v %s cannot reduce %v, which needs %s", b.name, versionText(b.version), call.Type, versionText(since))
	}
	return nil
}

func (b Backend) lacksOp(op dtype.Op) bool {
	_, has := b.vendor.Ops[op]
	return !has
}

// List joins names with commas.
func List[T interface{ String() string }](items []T) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = item.String()
	}
	return strings.Join(names, ", ")
}

func (b Backend) hasGroups() bool { return b.has(abi.GroupStart) && b.has(abi.GroupEnd) }

// Comm is a vendor's communicator. No call may begin once Abort or Destroy has begun.
type Comm struct {
	Backend
	device *Device
	handle uintptr
	size   int
}

// Issue enqueues calls as one group. The backend must support them, and none may be empty.
func (c *Comm) Issue(calls []Call) error {
	return c.device.WhileSelected(func() error {
		switch {
		case len(calls) == 1:
			return c.enqueue(&calls[0])
		case !c.hasGroups():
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
func (c *Comm) elements(call *Call) (count, vendorType uintptr) {
	if call.Collective.Reduces() {
		return uintptr(call.Count), c.vendor.Types[call.Type]
	}
	return uintptr(call.Count * call.Type.Size()), c.vendor.Types[dtype.U8]
}

// op returns the reduction to ask the vendor for. On one rank a mean is a sum, and there NCCL has no mean of float8.
func (c *Comm) op(call *Call) dtype.Op {
	if call.Op == dtype.Avg && c.size == 1 {
		return dtype.Sum
	}
	return call.Op
}

func (c *Comm) enqueue(call *Call) error {
	f := functions[call.Collective]
	if f == abi.Broadcast && !c.has(f) {
		f = abi.BroadcastInPlace
	}
	args := append(make([]uintptr, 0, 8), call.Src)
	if f != abi.BroadcastInPlace && !call.IsPointToPoint() {
		// Not every vendor takes a null dst away from the root of a reduce.
		args = append(args, cmp.Or(call.Dst, call.Src))
	}
	reals := call.OnReals()
	count, vendorType := c.elements(&reals)
	args = append(args, count, vendorType)
	if call.Collective.Reduces() {
		args = append(args, c.vendor.Ops[c.op(&reals)])
	}
	if call.Collective.HasRoot() || call.IsPointToPoint() {
		args = append(args, uintptr(call.Root))
	}
	args = append(args, c.handle, c.device.handleOf(call.Stream))
	return c.call(f, args...)
}

// AsyncError returns the error that an enqueued call has met, if the vendor reports those. It is safe beside Issue.
func (c *Comm) AsyncError() error {
	f := abi.AsyncError
	if !c.has(f) {
		f = abi.AsyncResult
	}
	if !c.has(f) {
		return nil
	}
	return c.device.WhileSelected(func() error {
		var result int32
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

// Abort ends the calls in progress and frees the communicator. CanAbort must be true.
func (c *Comm) Abort() error {
	return c.device.WhileSelected(func() error { return c.call(abi.Abort, c.handle) })
}

// Destroy waits for the enqueued calls and frees the communicator.
func (c *Comm) Destroy() error {
	return c.device.WhileSelected(func() error { return c.call(abi.Destroy, c.handle) })
}
