// Package checkpoint saves named slices to local disk as numbered steps, and
// rolls the ranks of a job back to the newest step that all of them have.
//
// Each step records the rank that saved it, so that no other restores it by mistake.
// A save writes only the blocks that changed, and happens whole or not at all.
// All that is read is checked against a digest. Files written by one release
// open in every later one.
//
// Every error wraps a [*ccl.Error], which [errors.As] finds. [errors.Is] matches
// its code and its cause, such as syscall.ENOSPC.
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

	// owners are those whose data this store has restored or been set to save since
	// Open. The data stays this process's own, whatever rank the process becomes.
	owners map[owner]bool
	// live is the Live method of the last Rollback's communicator, or nil.
	live func() []int

	rollingBack atomic.Bool
}

// Open takes the directory at path, which it creates if need be, and clears
// away what an interrupted save left there. Until Close or the end of this
// process, any other Open of the directory is refused.
func Open(path string) (*Store, error) {
	if path == "" {
		return nil, public(invalid("the directory's path is empty"), "", "open")
	}
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		return nil, public(fault.New(errcode.Unsupported, "checkpoints need a little-endian machine"), path, "open")
	}
	dir, err := openDirectory(path)
	if err != nil {
		return nil, public(err, path, "open")
	}
	if err = dir.checkVersions(); err == nil {
		err = dir.removeUnfinished()
	}
	if err != nil {
		_ = dir.close()
		return nil, public(err, path, "open")
	}
	return &Store{path: path, dir: dir, blockSize: defaultBlockSize, owners: map[owner]bool{}}, nil
}

// Close gives up the directory. Closing twice does nothing.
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
	return public(dir.close(), s.path, "close")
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

// do runs f with the store open and to itself.
func (s *Store) do(ctx context.Context, during string, f func() error) error {
	if s == nil {
		return public(errNoStore, "", during)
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
	return public(err, s.path, during)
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
