package shm

import (
	"cmp"
	"slices"
	"sync"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// blocks holds the blocks that Alloc has returned and Free has not ended.
var blocks struct {
	sync.Mutex
	live      []*Region    // by address
	exporters []*Transport // Each must hear when a block is freed.
}

// Alloc returns the start of a new zeroed block for a user. Such blocks belong
// to the process, not to a communicator.
func Alloc(bytes int) (unsafe.Pointer, error) {
	b, err := newRegion(bytes)
	if err != nil {
		return nil, err
	}
	blocks.Lock()
	defer blocks.Unlock()
	i, _ := search(b.At(0))
	blocks.live = slices.Insert(blocks.live, i, b)
	return b.At(0), nil
}

// Free ends the block that starts at p. A call that is using it keeps it mapped.
func Free(p unsafe.Pointer) error {
	blocks.Lock()
	i, found := search(p)
	if !found {
		blocks.Unlock()
		return fault.New(errcode.InvalidArgument, "the buffer is not the start of one from Alloc, or was freed before")
	}
	b := blocks.live[i]
	blocks.live = slices.Delete(blocks.live, i, i+1)
	exporters := slices.Clone(blocks.exporters)
	blocks.Unlock()

	for _, t := range exporters {
		t.deregister(b.id)
	}
	b.Release()
	return nil
}

// Find returns the block that holds all the bytes at p, and p's offset in it.
// The caller must release the block.
func Find(p unsafe.Pointer, bytes int) (b *Region, offset int, ok bool) {
	blocks.Lock()
	defer blocks.Unlock()
	i, found := search(p)
	if !found {
		i--
	}
	if i < 0 {
		return nil, 0, false
	}
	b = blocks.live[i]
	distance := uintptr(p) - uintptr(b.At(0))
	if distance+uintptr(bytes) > uintptr(b.Size()) || !b.isShared(p, bytes) {
		return nil, 0, false
	}
	b.Retain()
	return b, int(distance), true
}

func addExporter(t *Transport) {
	blocks.Lock()
	defer blocks.Unlock()
	blocks.exporters = append(blocks.exporters, t)
}

func removeExporter(t *Transport) {
	blocks.Lock()
	defer blocks.Unlock()
	blocks.exporters = slices.DeleteFunc(blocks.exporters, func(other *Transport) bool { return other == t })
}

func search(p unsafe.Pointer) (int, bool) {
	return slices.BinarySearchFunc(blocks.live, uintptr(p), func(b *Region, address uintptr) int {
		return cmp.Compare(uintptr(b.At(0)), address)
	})
}
