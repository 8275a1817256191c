package checkpoint

import (
	"context"
	"encoding/binary"
	"sync"
	"sync/atomic"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// Store is one rank's checkpoints, in a directory of its own. Its methods are
// safe from any goroutine, and run one at a time.
type Store struct {
	mu        sync.Mutex
	path      string
	dir       *directory // nil once closed
	blockSize int
	// concurrency is zero unless a test has set it. Each call then chooses its own.
	concurrency concurrency

	// owners holds each owner whose data this store has restored or could save since Open.
	// This process may restore that data again, even after its rank has changed.
	owners map[owner]bool
	// live is the Live method of the last Rollback's communicator, or nil.
	live func() []int

	rollingBack atomic.Bool
}

// Open locks the directory at path, creating it if necessary, and removes
// what an interrupted save left there. Until Close or the end of this
// process, any other Open of the directory is refused.
func Open(path string) (*Store, error) {
	if path == "" {
		return nil, toPublic(invalid("the directory's path is empty"), "", "open")
	}
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		return nil, toPublic(fault.New(errcode.Unsupported, "checkpoints need a little-endian machine"), path, "open")
	}
	dir, err := openDirectory(path)
	if err != nil {
		return nil, toPublic(err, path, "open")
	}
	if err = dir.checkVersions(); err == nil {
		err = dir.removeUnfinished()
	}
	if err != nil {
		_ = dir.close()
		return nil, toPublic(err, path, "open")
	}
	return &Store{path: path, dir: dir, blockSize: defaultBlockSize, owners: map[owner]bool{}}, nil
}

// Close unlocks the directory. Closing twice does nothing.
func (s *Store) Close() error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	dir := s.dir
	if dir == nil {
		return nil
	}
	s.dir = nil
	return toPublic(dir.close(), s.path, "close")
}

// Steps returns the saved steps in ascending order. It does not check them for damage.
func (s *Store) Steps() (steps []int, err error) {
	err = s.do(context.Background(), "list the steps", func() error {
		files, err := s.dir.list()
		steps = files.manifests
		return err
	})
	return steps, err
}

// do runs f under the store's mutex, if the store is open and ctx has not ended. during names the operation in
// errors.
func (s *Store) do(ctx context.Context, during string, f func() error) error {
	if s == nil {
		return toPublic(errNoStore, "", during)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.usable()
	switch {
	case err != nil:
	case ctx == nil:
		err = invalid("the context is nil")
	case ctx.Err() != nil:
		err = ctx.Err()
	default:
		err = f()
	}
	return toPublic(err, s.path, during)
}

func (s *Store) usable() error {
	switch {
	case s.path == "":
		return errNoStore
	case s.dir == nil:
		return errClosed
	}
	return nil
}

var (
	errNoStore = invalid("the store is nil or did not come from Open")
	errClosed  = fault.New(errcode.InvalidUsage, "the store is closed")
	errShared  = fault.New(errcode.InvalidUsage, "the store is already in a rollback; give each rank its own")

	errDiscarded = fault.New(errcode.InvalidUsage, "steps were discarded that other ranks may still have; call Rollback on all ranks first")
)
