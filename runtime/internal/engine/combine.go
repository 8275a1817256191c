package engine

import (
	"cmp"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// This file has the reduction by the caller's own function.

// maxAlignment is the most that a C compiler may assume of an ordinary type's address.
const maxAlignment = 16

// keptOperandBytes is the most working memory for operands that an engine keeps between calls.
const keptOperandBytes = 4 << 20

// combiner is the caller's function, with working memory for operands that cannot be used where they lie.
type combiner struct {
	function  call.Combiner
	acc, next alignedBuffer
	// isolated says that the function runs on a goroutine of its own.
	isolated bool
	// exited says that the function has called runtime.Goexit.
	exited bool
}

type alignedBuffer []byte

// room returns memory for so many bytes, at a multiple of maxAlignment.
func (b *alignedBuffer) room(bytes int) unsafe.Pointer {
	if len(*b) < bytes+maxAlignment {
		*b = make([]byte, bytes+maxAlignment)
	}
	start := unsafe.Pointer(&(*b)[0])
	return unsafe.Add(start, -uintptr(start)%maxAlignment)
}

// SetCombiner comes before Start, and gives the function of a call whose op is plan.FuncOp.
// isolated keeps a runtime.Goexit in the function from ending the goroutine that calls Advance.
func (e *Engine) SetCombiner(function call.Combiner, isolated bool) {
	e.combiner.function, e.combiner.isolated = function, isolated
}

// ExitError returns the call's error if its function has called runtime.Goexit, and otherwise nil. Advance must not follow that.
func (e *Engine) ExitError() error {
	if !e.combiner.exited {
		return nil
	}
	return e.functionFailed("it called runtime.Goexit, as t.Fatal does")
}

func (e *Engine) functionFailed(reason string) error {
	rank := e.config.Members[e.config.Rank]
	return fault.New(errcode.Aborted, "the reduction's function failed on rank %d: %.500s", rank, reason).InCall(e.signature.Name()).Blaming(rank)
}

// finishCombining lets go of the function, and of the working memory if that is large.
func (e *Engine) finishCombining() {
	c, args := &e.combiner, &e.compute.args
	c.function, c.exited = nil, false
	if e.temporarySizes[regOperands]+len(c.acc)+len(c.next) > keptOperandBytes {
		e.registers[regOperands], e.temporarySizes[regOperands] = nil, 0
		c.acc, c.next = nil, nil
		clear(args.Srcs[:cap(args.Srcs)])
	}
}

// Carries reports whether every message of a protocol has room for so many bytes.
func (e *Engine) Carries(p tuning.Protocol, bytes int) bool {
	capacity := e.config.Capacity
	return bytes <= min(capacity(transport.Mode{Protocol: p}), capacity(transport.Mode{Protocol: p, PingPong: true}))
}

// combine follows setKernelArgs. It folds the sources from left to right, and writes the result to every destination.
func (e *Engine) combine(bytes int) error {
	if e.combiner.isolated && e.combiner.function.MayExit() {
		return e.foldInIsolation(bytes)
	}
	return e.fold(bytes)
}

func (e *Engine) foldInIsolation(bytes int) (err error) {
	var folding sync.WaitGroup
	folding.Go(func() { err = e.fold(bytes) })
	folding.Wait()
	return cmp.Or(err, e.ExitError())
}

func (e *Engine) fold(bytes int) error {
	c, srcs, dsts := &e.combiner, e.compute.args.Srcs, e.compute.args.Dsts
	shape := &e.program.shape
	// A type's alignment divides its size.
	size := shape.OperandSize
	alignmentMask := uintptr(min(size&-size, maxAlignment) - 1)

	acc := dsts[0]
	if uintptr(acc)&alignmentMask != 0 || slices.Contains(srcs[1:], acc) {
		acc = c.acc.room(bytes)
	}
	copyUnlessSame(acc, srcs[0], bytes)
	for _, src := range srcs[1:] {
		next := src
		if uintptr(next)&alignmentMask != 0 {
			next = c.next.room(bytes)
		}
		copyUnlessSame(next, src, bytes)
		if reason, failed := c.apply(acc, next, bytes/shape.ElementSize); failed {
			return e.functionFailed(reason)
		}
	}
	for _, dst := range dsts {
		copyUnlessSame(dst, acc, bytes)
	}
	return nil
}

func copyUnlessSame(dst, src unsafe.Pointer, bytes int) {
	if dst != src {
		memops.Copy(dst, src, bytes)
	}
}

// apply calls the function once. A panic ends there, because this goroutine may be the library's own.
func (c *combiner) apply(acc, next unsafe.Pointer, count int) (reason string, failed bool) {
	defer func() {
		if failed {
			value := recover()
			reason, c.exited = describePanic(value), value == nil
		}
	}()
	failed = true
	c.function.Combine(acc, next, count)
	return "", false
}

// describePanic is called by a deferred function. A panic with an error is the function's way to report that error.
// Any other is a bug, so the text says where it happened.
func describePanic(value any) string {
	_, isBug := value.(runtime.Error)
	if _, isError := value.(error); isError && !isBug {
		return fmt.Sprint(value)
	}
	var callers [16]uintptr
	const ownFrames = 3 // Those of Callers, this function and the deferred one.
	frames := runtime.CallersFrames(callers[:runtime.Callers(ownFrames, callers[:])])
	frame, more := frames.Next()
	for more && strings.HasPrefix(frame.Function, "runtime.") {
		frame, more = frames.Next()
	}
	return fmt.Sprintf("panic at %s:%d: %v", path.Base(frame.File), frame.Line, value)
}

// compileSplitOperands is for a reduction whose operands are longer than a segment. It collects the
// pieces of each source's operand, and combines the operands in the segment where they end.
func (c *compiler) compileSplitOperands(s *step) {
	size, start := c.part.OperandSize, s.segment.Start
	collected := operand{register: regOperands}
	if s.bytes > 0 {
		c.out.emit(operation{opcode: opMakeRoom, bytes: len(s.Srcs) * size})
	}
	for done := 0; done < s.bytes; {
		before := (start + done) % size // The bytes of the operand that have been collected.
		bytes := min(size-before, s.bytes-done)
		c.srcs = c.srcs[:0]
		for i, o := range s.Srcs {
			src := c.address(s, o, regInbox, 0, 0)
			src.offset += done
			collected.offset = i * size
			c.srcs = append(c.srcs, collected)
			collected.offset += before
			c.out.convert(opCopy, collected, src, bytes)
		}
		done += bytes
		if before+bytes == size {
			c.dsts = append(c.dsts[:0], c.out.moving(c.output, start+done-size))
			c.combine(s, c.dsts, c.srcs, size, 0)
		}
	}
}
