//go:build linux

package device

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/generated/backend"
	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/device"
	"github.com/goccl/goccl/testsuite/internal/doubles"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/procs"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// The variables by which a test directs its ranks.
const (
	targetKey = "TEST_TARGET"
	deviceKey = "TEST_DEVICE" // the name to open, if not the target's kind
	caseKey   = "TEST_CASE"
)

// patience ends a wait that would otherwise hang the test.
const patience = time.Minute

// closing counts the calls of Close that a rank has left to run beside it.
var closing sync.WaitGroup

var roles = map[string]procs.Role{}

// A seat is what a rank's process holds. Its methods end the process, with a line for the test, if they fail.
type seat struct {
	target
	ctx    context.Context
	c      *ccl.Comm
	d      *device.Device
	comm   *device.Comm
	stream device.Stream
}

// role registers what a rank does, from a seat with only a target. It returns name.
func role(name string, body func(s *seat)) string {
	roles[name] = func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		hung := time.AfterFunc(patience+10*time.Second, func() { failf("a call has not returned") })
		i := slices.IndexFunc(targets, func(v target) bool { return v.name == os.Getenv(targetKey) })
		body(&seat{target: targets[i], ctx: ctx})
		closing.Wait()
		hung.Stop()
		fmt.Println("done")
		procs.Hold()
		return nil
	}
	return name
}

// seated is role for a rank that has a device communicator.
func seated(name string, body func(s *seat)) string {
	return role(name, func(s *seat) {
		s.join()
		s.connect()
		body(s)
	})
}

// failf says what is wrong, and where in this package.
func failf(format string, args ...any) {
	var trail []string
	for depth := 1; ; depth++ {
		_, file, line, ok := runtime.Caller(depth)
		if !ok {
			break
		}
		if name := filepath.Base(file); strings.HasSuffix(name, "_test.go") && name != "seat_test.go" && name != "target_test.go" {
			trail = append(trail, fmt.Sprint(name, ":", line))
		}
	}
	fmt.Println(trail, strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "; "))
	os.Exit(1)
}

func must(err error) {
	if err != nil {
		failf("%v", err)
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func equal[T comparable](what string, got, want T) {
	if got != want {
		failf("%s: got %v, want %v", what, got, want)
	}
}

// inRank lets a rank use the checks that are written for a test.
type inRank struct{ testing.TB }

func (inRank) Helper()                           {}
func (inRank) Errorf(format string, args ...any) { failf(format, args...) }

func want(err error, code errcode.Code, blamed []int, phrases ...string) {
	ranks.Want(inRank{}, err, code, blamed, phrases...)
}

func wantCode(err error, code errcode.Code, phrases ...string) {
	ranks.WantCode(inRank{}, err, code, phrases...)
}

// until waits for what happens in the background.
func (s *seat) until(what string, happened func() bool) {
	for !happened() {
		if s.ctx.Err() != nil {
			failf("waited in vain until %s", what)
		}
		time.Sleep(time.Millisecond)
	}
}

// pause says word to the test, and waits for an empty line.
func pause(word string) {
	fmt.Println(word)
	get(fmt.Scanln())
}

func (s *seat) join() {
	s.c = get(ccl.Init(s.ctx))
	name, ok := os.LookupEnv(deviceKey)
	if !ok {
		name = s.kind.String()
	}
	s.d = get(device.Open(s.c, name))
}

func (s *seat) newComm(ctx context.Context) (*device.Comm, error) {
	if s.staged {
		return device.NewStagedComm(ctx, s.c, s.d)
	}
	return device.NewComm(ctx, s.c, s.d)
}

// connect takes a new stream too: without an abort, a failure leaves the last one stuck.
func (s *seat) connect() {
	s.comm, s.stream = get(s.newComm(s.ctx)), s.newStream()
	equal("rank", s.comm.Rank(), s.c.Rank())
	equal("size", s.comm.Size(), s.c.Size())
}

func (s *seat) newStream() device.Stream {
	if s.kind == backend.CUDA {
		return get(s.d.NewStream())
	}
	return device.Stream(doubles.NewStream(s.kind, s.d.Index()))
}

func (s *seat) rank() int { return s.c.Rank() }
func (s *seat) barrier()  { must(s.c.Barrier(s.ctx)) }

// wait is Synchronize. On an XPU it waits as a program has to: for its own queue, or for an error.
func (s *seat) wait() error {
	if s.kind != backend.XPU {
		return s.comm.Synchronize(s.ctx, s.stream)
	}
	done := make(chan bool, 1)
	go func(index int, stream uintptr) { done <- doubles.Wait(backend.XPU, index, stream) }(s.d.Index(), uintptr(s.stream))
	for s.comm.Err() == nil && s.ctx.Err() == nil {
		select {
		case known := <-done:
			equal("the queue is known", known, true)
			return nil
		case <-time.After(time.Millisecond):
		}
	}
	must(s.ctx.Err())
	return s.comm.Err()
}

// complete takes the error of a call, and waits for the call if there is none.
func (s *seat) complete(err error) error {
	if err != nil {
		return err
	}
	return s.wait()
}

// A buffer is device memory: CUDA's own, or a mapping for the doubles of the others.
type buffer struct {
	at     device.Address
	mapped []byte
}

func (s *seat) alloc(bytes int) buffer {
	if s.kind == backend.CUDA {
		return buffer{at: get(s.d.Alloc(bytes))}
	}
	mapped := get(unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON))
	return buffer{device.Address(unsafe.Pointer(&mapped[0])), mapped}
}

func (s *seat) free(b buffer) {
	if b.mapped == nil {
		must(s.d.Free(b.at))
	} else {
		must(unix.Munmap(b.mapped))
	}
}

func (s *seat) write(b buffer, data []byte) {
	if b.mapped == nil {
		must(device.Upload(s.d, b.at, data, s.stream))
	}
	copy(b.mapped, data)
}

func (s *seat) read(data []byte, b buffer) {
	if b.mapped == nil {
		must(device.Download(s.d, data, b.at, s.stream))
	}
	copy(data, b.mapped)
}

// holding returns a new buffer with these values.
func (s *seat) holding(values ...int32) buffer {
	b := s.alloc(4 * len(values))
	s.write(b, oracle.Raw(values))
	return b
}

// holds checks the first values of a buffer.
func (s *seat) holds(b buffer, values ...int32) {
	got := make([]int32, len(values))
	s.read(oracle.Raw(got), b)
	must(oracle.Same("the buffer", got, values))
}

// sum enqueues an all-reduce of a buffer's first value.
func (s *seat) sum(b buffer) error {
	return s.comm.AllReduce(b.at, b.at, 1, dtype.I32, ccl.Sum, s.stream)
}

// works checks the communicator with an all-reduce.
func (s *seat) works() {
	n := int32(s.c.Size())
	b := s.holding(int32(s.rank()) + 1)
	must(s.complete(s.sum(b)))
	s.holds(b, n*(n+1)/2)
}

func remove(t testing.TB, dir, name string) {
	t.Helper()
	if err := os.Remove(filepath.Join(dir, name)); err != nil {
		t.Fatal(err)
	}
}
