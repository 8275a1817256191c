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

// notifyFile is a duplicate of a caller's descriptor.
type notifyFile struct {
	fd    int
	pipe  inode // zero for any other kind of file
	users int   // The lock of notifyFiles guards it.

	mu sync.Mutex
	// tokens are yet to be written. While there are any, one goroutine writes them, since each one that blocked would hold a thread.
	tokens []uint64
}

type inode struct{ device, number uint64 }

// notifyFiles lets all works that notify one pipe share one descriptor. Each use of
// an eventfd gets its own, because eventfds cannot be told apart by inode.
var notifyFiles = struct {
	sync.Mutex
	pipes map[inode]*notifyFile
}{pipes: map[inode]*notifyFile{}}

func openNotifyFile(fd int) (*notifyFile, error) {
	var status unix.Stat_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || flags&unix.O_ACCMODE == unix.O_RDONLY || unix.Fstat(fd, &status) != nil {
		return nil, invalid("descriptor %d is not open for writing", fd)
	}
	notifyFiles.Lock()
	defer notifyFiles.Unlock()
	pipe := inode{status.Dev, status.Ino}
	f := notifyFiles.pipes[pipe]
	if f == nil {
		f = new(notifyFile)
		if f.fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
			return nil, errorf(errcode.System, "duplicating descriptor %d: %v", fd, err)
		}
		if status.Mode&unix.S_IFMT == unix.S_IFIFO {
			f.pipe = pipe
			notifyFiles.pipes[pipe] = f
		}
	}
	f.users++
	return f, nil
}

func (f *notifyFile) release() {
	notifyFiles.Lock()
	defer notifyFiles.Unlock()
	f.users--
	if f.users == 0 {
		delete(notifyFiles.pipes, f.pipe)
		_ = unix.Close(f.fd) // nothing is buffered
	}
}

// post has a token written, and the file released once. It does not block.
func (f *notifyFile) post(token uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tokens = append(f.tokens, token)
	if len(f.tokens) == 1 {
		go f.writeTokens(token)
	}
}

func (f *notifyFile) writeTokens(first uint64) {
	for token, more := first, true; more; token, more = f.nextToken() {
		f.write(binary.NativeEndian.AppendUint64(nil, token))
		f.release()
	}
}

// nextToken drops the token that has been written.
func (f *notifyFile) nextToken() (token uint64, exists bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tokens = f.tokens[1:]
	if len(f.tokens) == 0 {
		return 0, false
	}
	return f.tokens[0], true
}

// write waits for room. It gives up if nobody is reading any more.
func (f *notifyFile) write(token []byte) {
	for {
		if _, err := unix.Write(f.fd, token); err != unix.EAGAIN && err != unix.EINTR { //nolint:errorlint // it is a bare errno
			return
		}
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(f.fd), Events: unix.POLLOUT}}, -1)
	}
}

//export goWorkNotify
func goWorkNotify(t *C.thread_t, handle C.uintptr_t, fd C.int, token C.uint64_t, isWaiting C.int) C.int {
	return works.with(t, handle, func(w *work) error {
		f, err := openNotifyFile(int(fd))
		if err != nil {
			return err
		}
		w.hasCollector.Store(false)
		if isWaiting != 0 {
			w.inBackground.Store(true)
			for _, p := range w.parts {
				p.Done()
			}
		}
		w.afterEnd(func() {
			if w.hasCollector.Load() {
				f.release()
			} else {
				f.post(uint64(token))
			}
		})
		return nil
	})
}
