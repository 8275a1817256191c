package observe

import (
	"slices"
	"strconv"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe/logs"
	"github.com/goccl/goccl/runtime/status"
)

// Comm is the record of one communicator. Its methods are safe from any goroutine.
type Comm struct {
	Collectives, P2P CallStats

	recorder   *Recorder
	id         string
	worldRanks []int         // by rank in the communicator
	created    time.Duration // since the recorder began
	failure    func() *fault.Error

	// The recorder's lock guards these.
	name  string
	phase *status.Recovery // the recovery phase in progress, or nil
}

// Open starts a communicator's record. worldRanks and paths are indexed by rank in the
// communicator, and the caller must not change them afterwards. failure returns the
// communicator's error, or nil while it has none; it may be called from any goroutine.
func (r *Recorder) Open(id uint64, worldRanks []int, paths []Path, failure func() *fault.Error) *Comm {
	c := &Comm{
		recorder: r, id: strconv.FormatUint(id, 16), worldRanks: worldRanks,
		created: time.Since(r.began), failure: failure,
	}
	if slices.Max(paths) == SHM {
		paths = nil
	}
	profiled := r.profile != nil
	for _, s := range c.stats() {
		s.comm = c
		s.paths = paths
		s.TimeAllWaits = profiled
		s.tracing = profiled || r.Log.InfoEnabled(s.subsystem())
	}
	c.Collectives.totals, c.Collectives.worldRanks = r.awaited, worldRanks
	r.mu.Lock()
	r.comms = append(r.comms, c)
	r.mu.Unlock()
	if profiled {
		c.SetName("")
	}
	return c
}

func (c *Comm) stats() []*CallStats { return []*CallStats{&c.Collectives, &c.P2P} }

// ID returns the communicator's id, which is the same on all its ranks.
func (c *Comm) ID() string { return c.id }

// SetName labels the communicator in reports and profiles.
func (c *Comm) SetName(name string) {
	name = sanitize(name)
	c.recorder.mu.Lock()
	c.name = name
	c.recorder.mu.Unlock()
	c.recorder.profile.add(instant("communicator", name, object{"comm": c.id, "ranks": fault.RankList(c.worldRanks)}))
}

// Close ends the record, after the communicator's last call. Its counters stay in the rank's totals.
func (c *Comm) Close() {
	r := c.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	r.comms = slices.DeleteFunc(r.comms, func(other *Comm) bool { return other == c })
	c.addTo(&r.closed)
}

func (c *Comm) addTo(totals *counters) {
	totals.add(&c.Collectives.kinds)
	totals.add(&c.P2P.kinds)
}

// Counters returns a counter for each collective that has been called.
func (c *Comm) Counters() []status.Counter {
	totals := new(counters)
	c.addTo(totals)
	return totals.export()
}

// RecordPhase records that a recovery has entered a phase. last says that this phase ends the recovery.
func (c *Comm) RecordPhase(step status.Recovery, last bool) {
	r := c.recorder
	step.Time = time.Now()
	step.Comm = c.id
	step.Cause = sanitize(step.Cause)

	r.mu.Lock()
	previous := c.phase
	c.phase = &step
	if last {
		c.phase = nil
	}
	r.recoveries = appendBounded(r.recoveries, step, maxRecoverySteps)
	r.mu.Unlock()

	if previous != nil {
		r.profile.add(phaseEvent(previous, &step, step.Time))
	}
	if last {
		r.profile.add(phaseEvent(&step, &step, step.Time))
	}
	r.Log.Infof(logs.Init, "communicator %s: recovery phase %s after %v, lost [%s]: %s", c.id, step.Phase, step.Elapsed, fault.RankList(step.Lost), step.Cause)
}

// phaseEvent describes a recovery phase that lasted until end, with the lost ranks and the cause that the step latest has.
func phaseEvent(phase, latest *status.Recovery, end time.Time) event {
	args := object{"comm": latest.Comm, "lost": fault.RankList(latest.Lost), "cause": latest.Cause}
	return event{note: &note{"recovery", phase.Phase, args}, began: wallTime(phase.Time), end: wallTime(end)}
}

// worldRank returns the world rank of a rank of the communicator, or -1 if there is no such rank.
func (c *Comm) worldRank(rank int) int {
	if rank < 0 || rank >= len(c.worldRanks) {
		return -1
	}
	return c.worldRanks[rank]
}

// describe returns the public form of an entry whose call has ended.
func (c *Comm) describe(e *Entry) status.Call {
	sig, kind := e.signature(), e.kind()
	call := status.Call{Collective: kind.String(), State: status.Done, Bytes: int64(e.Bytes), Peer: -1}
	if e.failed {
		call.State = status.Failed
	}
	if e.isP2P() {
		call.Type = sig.Type().String()
		call.Peer = c.worldRank(sig.Root())
		call.Tag = int(int32(sig.Seq()))
		return call
	}
	call.Number = sig.Seq()
	if kind != tuning.Barrier && kind != tuning.Split {
		call.Type = sig.Type().String()
		call.Algorithm = sig.Algorithm().String()
		call.Protocol = sig.Protocol().String()
	}
	if kind.Reduces() {
		call.Op = sig.OpName()
	}
	return call
}

// calls describes the calls in a flight recorder: first those that have ended, then those that are running.
func (c *Comm) calls(s *CallStats) (calls []status.Call) {
	ended, running := s.snapshot()
	for _, e := range ended {
		calls = append(calls, c.describe(&e))
	}
	for _, r := range running {
		call := c.describe(&r.Entry)
		call.State = status.Running
		call.Waited, call.Background = r.waited, r.background
		call.Peer = c.worldRank(r.awaited)
		calls = append(calls, call)
	}
	return calls
}

// mayBeWaiting is a cheap test of whether the communicator has a running call or a full buffer.
//
//go:norace
func (c *Comm) mayBeWaiting() bool {
	return c.Collectives.running || c.P2P.isBlocked || c.P2P.pending.Load() != nil || c.P2P.fullBuffer.Load()
}

// report describes the communicator. It is active if it is in a call or a recovery, has a full buffer, or has
// failed. The caller must hold the recorder's lock.
func (c *Comm) report() (report status.Comm, active bool) {
	report = status.Comm{ID: c.id, Name: c.name, Ranks: fault.RankList(c.worldRanks), Made: c.created}
	report.Calls = c.calls(&c.Collectives)
	if n := len(report.Calls); n > 0 {
		report.Entered = report.Calls[n-1].Number
	}
	report.Calls = append(report.Calls, c.calls(&c.P2P)...)
	active = slices.ContainsFunc(report.Calls, func(call status.Call) bool { return call.State == status.Running })
	c.addUnreceived(&report)
	active = active || report.BufferFull
	if c.phase != nil {
		active = true
		report.Phase = c.phase.Phase
	}
	if err := c.failure(); err != nil {
		active = true
		report.Failure = sanitize(err.Message)
		for _, rank := range err.Ranks {
			report.Blamed = append(report.Blamed, c.worldRank(rank))
		}
	}
	return report, active
}
