//go:build linux

package main

// #include "bridge.h"
import "C"

import (
	"encoding/binary"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/generated/errcode"
)

// outlet is a duplicate of a caller's descriptor.
type outlet struct {
	fd      int
	pipe    inode      // zero for any other kind of file
	users   int        // guarded by outlets
	writing sync.Mutex // each writer that blocked would hold a thread
}

type inode struct{ device, number uint64 }

// outlets gives all works that wait on one pipe one descriptor. Eventfds cannot be told apart by inode.
var outlets = struct {
	sync.Mutex
	pipes map[inode]*outlet
}{pipes: map[inode]*outlet{}}

func openOutlet(fd int) (*outlet, error) {
	var status unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || flags&unix.O_ACCMODE == unix.O_RDONLY || unix.Fstat(fd, &status) != nil {
		return nil, invalid("descriptor %d is not open for writing", fd)
	}
	outlets.Lock()
	defer outlets.Unlock()
	pipe := inode{status.Dev, status.Ino}
	o := outlets.pipes[pipe]
	if o == nil {
		o = new(outlet)
		if o.fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
			return nil, errorf(errcode.System, "duplicating descriptor %d: %v", fd, err)
		}
		if status.Mode&unix.S_IFMT == unix.S_IFIFO {
			o.pipe, outlets.pipes[pipe] = pipe, o
		}
	}
	o.users++
	return o, nil
}

func (o *outlet) release() {
	outlets.Lock()
	defer outlets.Unlock()
	if o.users--; o.users == 0 {
		delete(outlets.pipes, o.pipe)
		_ = unix.Close(o.fd) // nothing is buffered
	}
}

// write waits for room. It gives up if nobody is reading any more.
func (o *outlet) write(token []byte) {
	o.writing.Lock()
	defer o.writing.Unlock()
	for {
		if _, err := unix.Write(o.fd, token); err != unix.EAGAIN && err != unix.EINTR { //nolint:errorlint // it is a bare errno
			return
		}
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(o.fd), Events: unix.POLLOUT}}, -1)
	}
}

//export goWorkNotify
func goWorkNotify(t *C.thread_t, handle C.uintptr_t, fd C.int, token C.uint64_t) C.int {
	return works.with(t, handle, func(w *work) error {
		o, err := openOutlet(int(fd))
		if err != nil {
			return err
		}
		go func() {
			defer o.release()
			for _, part := range w.parts {
				<-part.Done()
			}
			o.write(binary.NativeEndian.AppendUint64(nil, uint64(token)))
		}()
		return nil
	})
}
