package recovery

import (
	"slices"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
)

// SharedMemory allocates the kind of buffer that peers can read without a copy.
type SharedMemory interface {
	Alloc(bytes int) (unsafe.Pointer, error)
	Free(p unsafe.Pointer) error
	// Contains reports whether a buffer lies within such memory.
	Contains(p unsafe.Pointer, bytes int) bool
}

// Input keeps the input of a call that works in place, so that the call can run again. It grows to the largest.
type Input struct {
	// An input of at least SharedFrom bytes in Shared memory is kept in such memory too, so that the call still runs directly.
	Shared     SharedMemory
	SharedFrom int64

	// original is the caller's memory, if the call in progress reads a copy of it, which is at kept.
	original []byte
	kept     unsafe.Pointer
	// blocks stands for the caller's separate blocks, if one of those is the original.
	blocks call.BlockList

	private []uint64
	shared  []byte
}

// keep has a call that would overwrite its input read a copy.
func (in *Input) keep(a *call.Args) {
	overwrites := a.Collective.Reduces() || a.Collective == tuning.AllToAll
	switch {
	case overwrites && a.Separate:
		in.keepOwnBlock(a)
	case overwrites && a.BuffersOverlap():
		in.replaceWithCopy(&a.Src, a.Type.Size())
	}
}

// keepOwnBlock is keep for separate blocks. The only input that such a call may overwrite is a block that is all of its dst.
func (in *Input) keepOwnBlock(a *call.Args) {
	own := slices.Index(a.SrcBlocks(), a.Dst)
	if own < 0 {
		return
	}
	in.blocks = append(in.blocks, a.SrcBlocks()...)
	in.replaceWithCopy(&in.blocks[own], a.Type.Size())
	a.Src.Data = unsafe.Pointer(&in.blocks)
}

func (in *Input) replaceWithCopy(b *call.Buffer, elementSize int) {
	original := b.Bytes(elementSize)
	var kept unsafe.Pointer
	if int64(len(original)) >= in.SharedFrom && in.Shared.Contains(b.Data, len(original)) {
		kept = in.sharedBuffer(len(original))
	}
	if kept == nil {
		kept = in.privateBuffer(len(original))
	}
	b.Data = kept
	copy(b.Bytes(elementSize), original)
	in.original, in.kept = original, kept
}

// restore undoes what attempts at a call have written over its input.
func (in *Input) restore() { copy(in.original, unsafe.Slice((*byte)(in.kept), len(in.original))) }

// release lets go of the memory of a call that has ended.
func (in *Input) release() {
	if in.kept == nil {
		return
	}
	clear(in.blocks)
	in.original, in.kept, in.blocks = nil, nil, in.blocks[:0]
}

// sharedBuffer returns nil if there is no such memory left.
func (in *Input) sharedBuffer(bytes int) unsafe.Pointer {
	if len(in.shared) < bytes {
		in.free()
		p, err := in.Shared.Alloc(bytes)
		if err != nil {
			return nil
		}
		in.shared = unsafe.Slice((*byte)(p), bytes)
	}
	return unsafe.Pointer(&in.shared[0])
}

func (in *Input) privateBuffer(bytes int) unsafe.Pointer {
	if words := bytes/8 + 1; len(in.private) < words {
		in.private = make([]uint64, words)
	}
	return unsafe.Pointer(&in.private[0])
}

func (in *Input) free() {
	if in.shared != nil {
		_ = in.Shared.Free(unsafe.Pointer(&in.shared[0])) // It came from Alloc, so this cannot fail.
		in.shared = nil
	}
}
