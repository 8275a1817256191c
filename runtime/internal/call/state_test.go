package call

import (
	"errors"
	"testing"
	"time"
)

func healthy() bool { return false }

func TestStateAdmitsOneCallerUntilItCloses(t *testing.T) {
	var s State
	if err := s.Acquire(); err != nil {
		t.Fatal(err)
	}
	if err := s.Acquire(); !errors.Is(err, ErrBusy) {
		t.Errorf("a second caller got %v", err)
	}
	if first, err := s.Close(healthy, time.Hour); first || !errors.Is(err, ErrBusy) {
		t.Errorf("Close beside a healthy call gave %v, %v", first, err)
	}
	s.Release()
	for _, want := range []bool{true, false} {
		if first, err := s.Close(healthy, time.Hour); first != want || err != nil {
			t.Errorf("Close gave %v, %v, want %v", first, err, want)
		}
	}
	if err := s.Acquire(); !errors.Is(err, ErrClosed) {
		t.Errorf("a caller after Close got %v", err)
	}
}

func TestCloseWaitsOnlyAWhileForAFailedCall(t *testing.T) {
	var s State
	if err := s.Acquire(); err != nil {
		t.Fatal(err)
	}
	failed := func() bool { return true }
	if first, err := s.Close(failed, time.Millisecond); first || !errors.Is(err, ErrBusy) {
		t.Errorf("Close beside a call that never returns gave %v, %v", first, err)
	}
	failedAndReturns := func() bool {
		s.Release()
		return true
	}
	if first, err := s.Close(failedAndReturns, time.Hour); !first || err != nil {
		t.Errorf("Close beside a call that returns gave %v, %v", first, err)
	}
}
