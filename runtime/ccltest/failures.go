package ccltest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
)

var errGoexit = errors.New("its goroutine ended early, as by t.FailNow or runtime.Goexit")

type failure struct {
	rank int
	err  error
}

// interrupted reports whether the rank was only stopped by another.
func (f failure) interrupted() bool {
	return errors.Is(f.err, errcode.Aborted) || errors.Is(f.err, errcode.RankFailed) || errors.Is(f.err, context.Canceled)
}

// failures holds the ranks' failures in the order in which they ended.
type failures struct {
	mu   sync.Mutex
	list []failure
}

func (fs *failures) add(rank int, err error) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.list = append(fs.list, failure{rank, err})
}

// first finds the failure that caused the others. That rank need not have ended
// first: its peers see a bad argument or a deferred Close before it returns.
func (fs *failures) first() failure {
	first := fs.list[max(0, slices.IndexFunc(fs.list, func(f failure) bool { return !f.interrupted() }))]
	if e, ok := errors.AsType[*ccl.Error](first.err); ok {
		for _, f := range fs.list {
			if slices.Contains(e.Ranks, f.rank) && errors.Is(f.err, e.Code) {
				return f
			}
		}
	}
	return first
}

// report ends the test if a rank failed. All ranks must have ended.
func (fs *failures) report(t testing.TB) {
	t.Helper()
	if len(fs.list) == 0 {
		return
	}
	first := fs.first()
	if errors.Is(first.err, errGoexit) && t.Skipped() {
		t.SkipNow()
	}
	for i, f := range fs.list {
		if f.rank != first.rank && (i == 0 || !f.interrupted()) {
			t.Logf("ccltest: rank %d failed too: %v", f.rank, f.err)
		}
	}
	t.Fatalf("ccltest: rank %d: %v", first.rank, first.err)
}
