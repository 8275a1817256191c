package membership

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goccl/goccl/runtime/internal/fault"
)

// peerExit is the news that a rank will take part in no further call. One rank may have several.
type peerExit struct {
	rank int
	kind exitKind
	err  *fault.Error
	// final says that the rank's status shows the last call that it completed.
	final bool
	// returned is, for a rank that has failed with recovery on, the last result that it had returned.
	returned resultID
}

type exitKind uint8

const (
	failed       exitKind = iota // it has sent err, which names its own call
	closed                       // it has said that it closed the group
	disconnected                 // its control connection has ended
	fenced                       // it has been given up on, and may still be running
)

// failures records a group's own failure and its peers' exits. Its methods are safe from any
// goroutine and never block. While all is well, those that only read take one atomic load.
type failures struct {
	// flag is set after own or exits has changed.
	flag      atomic.Bool
	endpoints *Endpoints
	// view is the current view of this communicator, which fails and wakes with it.
	view atomic.Pointer[Group]

	mu    sync.Mutex
	own   *fault.Error
	exits []peerExit // in the order heard; it is only ever appended to
	// async is the first error that has failed any rank. asyncSet is closed when it is set.
	async    *fault.Error
	asyncSet chan struct{}
}

func (f *failures) initFailures(endpoints *Endpoints) {
	f.endpoints, f.asyncSet = endpoints, make(chan struct{})
}

// ErrorFlag reports whether any rank has failed or exited.
func (f *failures) ErrorFlag() bool { return f.flag.Load() }

// current returns this rank's failure and the exits so far.
func (f *failures) current() (own *fault.Error, exits []peerExit) {
	if !f.flag.Load() {
		return nil, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.own, f.exits
}

// firstExit returns the error of the first exit that matches, or nil.
func (f *failures) firstExit(matches func(peerExit) bool) *fault.Error {
	_, exits := f.current()
	if i := slices.IndexFunc(exits, matches); i >= 0 {
		return exits[i].err
	}
	return nil
}

// Failure returns the error that has failed the group on this rank, or nil.
func (f *failures) Failure() *fault.Error {
	own, _ := f.current()
	return own
}

// AsyncError returns the error that has failed the group on this rank or else on any other, or nil.
func (f *failures) AsyncError() *fault.Error {
	if !f.flag.Load() {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.own != nil {
		return f.own
	}
	return f.async
}

// PeerExit returns why a rank will send nothing more, or nil. All that it sent before can still be read.
func (f *failures) PeerExit(rank int) *fault.Error {
	if !f.flag.Load() {
		return nil
	}
	return f.firstExit(func(e peerExit) bool { return e.rank == rank })
}

// PeerDeath is PeerExit for a rank that was lost before it had closed the group or failed.
func (f *failures) PeerDeath(rank int) *fault.Error {
	_, exits := f.current()
	i := slices.IndexFunc(exits, func(e peerExit) bool { return e.rank == rank })
	if i < 0 || exits[i].kind == closed || exits[i].kind == failed {
		return nil
	}
	return exits[i].err
}

// Exits returns a count that grows whenever PeerExit may have a new answer.
func (f *failures) Exits() int {
	_, exits := f.current()
	return len(exits)
}

// hasLeft reports whether a rank has closed the group or is lost. A rank that has merely failed still answers.
func (f *failures) hasLeft(rank int) bool {
	return f.firstExit(func(e peerExit) bool { return e.rank == rank && e.kind != failed }) != nil
}

// FailLocally fails the group on this rank alone. It reports whether err is the first error to do so.
func (f *failures) FailLocally(err *fault.Error) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.own != nil {
		return false
	}
	f.own = err
	f.flag.Store(true)
	f.endpoints.setFailed()
	f.setAsync(err)
	return true
}

// addExit keeps an exit unless it says nothing new, and wakes the rank.
func (f *failures) addExit(exit peerExit) {
	f.mu.Lock()
	defer f.mu.Unlock()
	repeats := func(e peerExit) bool {
		return e.rank == exit.rank && (e.kind == failed) == (exit.kind == failed) && e.final == exit.final
	}
	if !slices.ContainsFunc(f.exits, repeats) {
		f.exits = append(f.exits, exit)
	}
	f.flag.Store(true)
	f.endpoints.wake()
	if exit.kind == failed {
		f.setAsync(exit.err)
	}
}

// setAsync follows the failure of any rank. It needs f.mu.
func (f *failures) setAsync(err *fault.Error) {
	if f.async == nil {
		f.async = err
		close(f.asyncSet)
	}
	if view := f.view.Load(); view != nil {
		view.FailLocally(err)
	}
}

// Wake wakes the rank on every channel, so that its calls look at the group again.
func (f *failures) Wake() {
	f.endpoints.wake()
	if view := f.view.Load(); view != nil {
		view.Wake()
	}
}
