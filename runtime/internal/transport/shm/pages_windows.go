package shm

import (
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// mapPages returns zeroed memory outside Go's heap, where a lack of it would be fatal.
func mapPages(size int) ([]byte, error) {
	address, err := windows.VirtualAlloc(0, uintptr(size), windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
	if err != nil {
		return nil, fault.New(errcode.OutOfMemory, "VirtualAlloc: %w", err)
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), size), nil
}

func unmapPages(bytes []byte) {
	_ = windows.VirtualFree(uintptr(unsafe.Pointer(&bytes[0])), 0, windows.MEM_RELEASE)
}
