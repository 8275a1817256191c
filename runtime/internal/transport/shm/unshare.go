package shm

import (
	"errors"
	"os"
	"slices"
	"unsafe"
)

// pageRange is whole pages of a region, in bytes from its start.
type pageRange struct{ from, to int }

func (r *Region) pagesOf(p unsafe.Pointer, bytes int) pageRange {
	size, offset := os.Getpagesize(), int(uintptr(p)-uintptr(r.At(0)))
	return pageRange{offset / size * size, roundUp(offset+bytes, size)}
}

// unshare makes the pages that hold the bytes at p private to this process, at the same address
// and with the same contents. What peers write afterwards goes to pages that nobody reads. Other
// goroutines may use the pages meanwhile. Find no longer reports them.
func (r *Region) unshare(p unsafe.Pointer, bytes int) error {
	blocks.Lock()
	defer blocks.Unlock()
	pages := r.pagesOf(p, bytes)
	err := r.privatizeExcept(pages, r.unshared)
	r.unshared = append(r.unshared, pages) // after an error, some of them may be private
	return err
}

// privatizeExcept leaves out the pages that are private already, since mapping them again would discard their contents.
func (r *Region) privatizeExcept(pages pageRange, private []pageRange) error {
	switch {
	case pages.from >= pages.to:
		return nil
	case len(private) == 0:
		return r.privatize(pages)
	}
	below, above := pageRange{pages.from, min(pages.to, private[0].from)}, pageRange{max(pages.from, private[0].to), pages.to}
	return errors.Join(r.privatizeExcept(below, private[1:]), r.privatizeExcept(above, private[1:]))
}

// isShared reports whether peers still see all the bytes at p. It needs the lock of blocks.
func (r *Region) isShared(p unsafe.Pointer, bytes int) bool {
	return !slices.ContainsFunc(r.unshared, func(private pageRange) bool {
		pages := r.pagesOf(p, bytes)
		return private.from < pages.to && pages.from < private.to
	})
}
