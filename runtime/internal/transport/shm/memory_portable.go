//go:build !linux || portable

package shm

import (
	"errors"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// reference stands in for a descriptor: here, only the ranks of one process share memory.
type reference struct{ region *Region }

func (r reference) Duplicate() control.File {
	r.region.Retain()
	return r
}

func (r reference) Close() error {
	r.region.Release()
	return nil
}

func createRegion(size int) (*Region, error) {
	bytes, err := mapPages(size)
	if err != nil {
		return nil, err
	}
	r := &Region{bytes: bytes}
	r.file = reference{r}
	r.refs.Store(1)
	return r, nil
}

// Available reports true: the ranks of this process can attach its memory.
func Available() bool { return true }

// attach returns the region of the given size that a peer sent, and takes over file.
func attach(file control.File, size int) (*Region, error) {
	r, ok := file.(reference)
	if !ok {
		return nil, fault.New(errcode.Unsupported, "only on Linux can processes share memory")
	}
	if has := r.region.Size(); has != size {
		r.region.Release()
		return nil, fault.New(errcode.Remote, "shared memory has %d bytes, not %d", has, size)
	}
	return r.region, nil
}

// privatize fails, since the ranks of a process use one mapping. None of them can be stopped without the others.
func (r *Region) privatize(pageRange) error { return errors.ErrUnsupported }

func (r *Region) unmap() { unmapPages(r.bytes) }
