package device

import (
	"cmp"
	"slices"

	"github.com/goccl/goccl/runtime/device/internal/native"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// access is a range of device memory that one call of a group reads or writes.
type access struct {
	from, to uintptr
	writes   bool
	call     int // its place in the group
}

// accesses returns what checked calls read and write. Those of one call do not overlap:
// where it works in place, the bytes that it both reads and writes count as written.
func accesses(calls []native.Call, rank, size int) []access {
	var all []access
	for i := range calls {
		call := &calls[i]
		dst, src := spans(call, rank, size)
		written := access{call.Dst, call.Dst + uintptr(dst.bytes), true, i}
		read := access{call.Src, call.Src + uintptr(src.bytes), false, i}
		switch {
		case !dst.used:
			all = append(all, read)
		case !src.used:
			all = append(all, written)
		default:
			before, after := read, read
			before.to = min(read.to, written.from)
			after.from = max(read.from, written.to)
			all = append(all, before, written, after)
		}
	}
	return slices.DeleteFunc(all, func(a access) bool { return a.from >= a.to })
}

// checkOverlap returns an error if a call writes memory that another call of its group reads or writes.
func checkOverlap(calls []native.Call, rank, size int) *fault.Error {
	all := accesses(calls, rank, size)
	slices.SortFunc(all, func(a, b access) int { return cmp.Compare(a.from, b.from) })
	// Of the accesses so far, these end last.
	var lastRead, lastWrite access
	for _, a := range all {
		switch {
		case a.from < lastWrite.to:
			return overlapError(calls, lastWrite.call, a.call)
		case a.writes && a.from < lastRead.to:
			return overlapError(calls, a.call, lastRead.call)
		case a.writes:
			lastWrite = a
		case a.to > lastRead.to:
			lastRead = a
		}
	}
	return nil
}

func overlapError(calls []native.Call, writer, other int) *fault.Error {
	return invalid("the buffer that call %d (%v) writes overlaps a buffer of call %d (%v)",
		writer+1, calls[writer].Collective, other+1, calls[other].Collective)
}
