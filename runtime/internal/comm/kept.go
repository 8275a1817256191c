package comm

import (
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// kept holds the input of a call in place, so that the call can be redone. It grows to the largest.
type kept struct {
	private []uint64
	shared  []byte // for inputs from Alloc, which neighbours then go on reading without a copy
}

// divert has a call that would overwrite its input read a copy.
func (k *kept) divert(r *call.Args, directFrom int64) {
	if !r.Collective.Reduces() && r.Collective != tuning.AllToAll || !r.BuffersOverlap() {
		return
	}
	input := r.Src.Bytes(r.Type.Size())
	r.Src.Data = k.room(input, int64(len(input)) >= directFrom && isShared(input))
	copy(r.Src.Bytes(r.Type.Size()), input)
}

func (k *kept) room(input []byte, shared bool) unsafe.Pointer {
	if shared {
		if len(k.shared) < len(input) {
			k.free()
			if p, err := shm.Alloc(len(input)); err == nil { // else private memory will do
				k.shared = unsafe.Slice((*byte)(p), len(input))
			}
		}
		if k.shared != nil {
			return unsafe.Pointer(&k.shared[0])
		}
	}
	if words := len(input)/8 + 1; len(k.private) < words {
		k.private = make([]uint64, words)
	}
	return unsafe.Pointer(&k.private[0])
}

func isShared(b []byte) bool {
	block, _, ok := shm.Find(unsafe.Pointer(&b[0]), len(b))
	if ok {
		block.Release()
	}
	return ok
}

func (k *kept) free() {
	if k.shared != nil {
		_ = shm.Free(unsafe.Pointer(&k.shared[0])) // it came from Alloc
		k.shared = nil
	}
}
