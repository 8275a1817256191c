package recovery

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/membership/reconfig"
)

// Policy bounds recoveries. Its fields are the parameters of the same names.
type Policy struct {
	Timeout, Interval time.Duration
	Limit             int
}

// Views is the part of a communicator that makes and discards views.
type Views interface {
	// NextView holds a recovery round, discards the present view, and has the collectives run in the one that it returns.
	NextView(ctx context.Context, callState reconfig.CallState, t *Tracker) (membership.View, *fault.Error)
	// DiscardView closes the present view, if there is one.
	DiscardView()
	// View returns the present view, or nil.
	View() *membership.Group
}

// Config is what a Manager works with.
type Config struct {
	Rank     int
	Group    *membership.Group // Of all the communicator's ranks.
	Policy   Policy
	Views    Views
	Reporter Reporter
	// Wake wakes the communicator's progress loop.
	Wake func()
}

// Manager replaces a communicator's view whenever that fails.
type Manager struct {
	Config
	// open ends with Close, and with it the recovery of a rank that is in no call.
	open       context.Context
	cancel     context.CancelFunc
	requested  atomic.Bool // A goroutine is waiting for mu, to take part in a recovery.
	goroutines sync.WaitGroup

	// mu is held through each collective and each recovery. It guards the view and the following fields.
	// A collective may be paused and resumed, so the goroutine that unlocks it need not be the one that locked it.
	mu         sync.Mutex
	callState  reconfig.CallState
	generation uint64 // Of the view.
	breaks     map[int]connectionBreaks
	// lastWithoutLoss is when a recovery last ended that had lost no rank.
	lastWithoutLoss time.Time
}

// connectionBreaks counts the recent breaks of the connection to one rank.
type connectionBreaks struct {
	count int
	last  time.Time
}

// NewManager returns a manager that has no view yet.
func NewManager(config Config) *Manager {
	m := &Manager{Config: config, breaks: map[int]connectionBreaks{}}
	m.open, m.cancel = context.WithCancel(context.Background())
	return m
}

// Start makes the first view. A communicator that another rank has failed already is no error here.
func (m *Manager) Start(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, err := m.replaceView(ctx, nil)
	if err != nil && (err.Code == errcode.OutOfMemory || m.Group.AsyncError() == nil) {
		return m.Group.Fail(err)
	}
	return nil
}

// StartInView stands for Start if the collectives already have a view of all ranks, which no round has made.
func (m *Manager) StartInView() { m.Group.Views.Set(m.Views.View(), m.requestRecovery) }

// Close discards the view. No collective may be in progress.
func (m *Manager) Close() {
	m.cancel()
	m.mu.Lock()
	m.Group.Views.Set(nil, nil)
	m.Views.DiscardView()
	m.mu.Unlock()
	m.goroutines.Wait()
}

// requestRecovery has the rank take part in a recovery that another has begun, even if it is in no call. It does not block.
func (m *Manager) requestRecovery() {
	if m.requested.Swap(true) {
		return
	}
	m.goroutines.Go(func() {
		defer m.Wake() // A call may have found mu locked.
		m.mu.Lock()
		defer m.mu.Unlock()
		m.requested.Store(false)
		view := m.Views.View()
		if view != nil && view.Failure() != nil && m.Group.AsyncError() == nil && m.open.Err() == nil {
			_, _ = m.recover(m.open, view.Failure()) // After an error, the next call finds the communicator failed.
		}
	})
}

// recover answers the failure of the view with another view, or else fails the
// communicator. It returns how many calls count as complete. It needs mu.
func (m *Manager) recover(ctx context.Context, cause *fault.Error) (complete uint64, err error) {
	if failure := m.Group.AsyncError(); failure != nil {
		return m.adoptFailure(failure)
	}
	if cause.Code != errcode.RankFailed && cause.Code != errcode.Remote {
		return 0, m.Group.Fail(cause)
	}
	t := m.Reporter.Track(m.Group, cause, m.Views.View().Members())
	if cause.Code == errcode.Remote && len(t.lost) == 0 {
		m.limitBreaks(ctx, cause.Ranks)
	}
	complete, failure := m.replaceView(ctx, t)
	if other := m.Group.AsyncError(); failure != nil && other != nil {
		t.End(other)
		return m.adoptFailure(other)
	}
	if failure != nil && m.open.Err() == nil {
		failure = m.Group.Fail(failure.In("recovery"))
	}
	t.End(failure)
	if failure != nil {
		return 0, failure
	}
	if len(t.lost) == 0 {
		m.lastWithoutLoss = time.Now()
	}
	return complete, nil
}

// adoptFailure takes on another rank's failure, unless that rank had returned the very result that this rank holds.
func (m *Manager) adoptFailure(failure *fault.Error) (complete uint64, err error) {
	if s := m.callState; s.Holds && m.Group.Views.FailedAfter(uint32(s.Returned+1), s.Generation) {
		return s.Returned + 1, nil
	}
	return 0, m.Group.Fail(failure)
}

// limitBreaks keeps a connection that breaks again and again from holding the job in recovery. ends are its two ranks.
func (m *Manager) limitBreaks(ctx context.Context, ends []int) {
	for _, rank := range Without(ends, []int{m.Rank}) {
		earlier := m.breaks[rank]
		if time.Since(earlier.last) > m.Policy.Timeout {
			earlier.count = 0
		}
		m.breaks[rank] = connectionBreaks{earlier.count + 1, time.Now()}
		if earlier.count >= m.Policy.Limit {
			m.Group.Evict(rank, fmt.Sprintf("has lost a connection more often than %s, which is %d", param.RecoveryLimit, m.Policy.Limit))
			return
		}
	}
	select {
	case <-time.After(time.Until(m.lastWithoutLoss.Add(m.Policy.Interval))):
	case <-ctx.Done():
	}
}

func (m *Manager) replaceView(ctx context.Context, t *Tracker) (complete uint64, _ *fault.Error) {
	m.Group.Views.Set(nil, nil)
	next, err := m.Views.NextView(ctx, m.callState, t)
	if err != nil {
		return 0, err
	}
	m.generation = next.Generation
	m.Group.Views.Set(next.Group, m.requestRecovery)
	return next.Complete, nil
}

// Without returns those of ranks that are not among others.
func Without(ranks, others []int) []int {
	return slices.DeleteFunc(slices.Clone(ranks), func(rank int) bool { return slices.Contains(others, rank) })
}
