package observe

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe/logs"
	"github.com/goccl/goccl/runtime/status"
)

// Comm is the record of one communicator. Its methods are safe from any goroutine.
type Comm struct {
	Collectives, P2P CallStats

	recorder *Recorder
	id       string
	peers    []int // by rank
	ranks    string
	made     time.Duration
	trouble  func() *fault.Error

	// The recorder's lock guards these.
	name  string
	phase *status.Recovery // in progress
}

// runs writes ranks as "0-3,6".
func runs(ranks []int) string {
	if len(ranks) == 0 {
		return ""
	}
	_, list, _ := strings.Cut(fault.FormatRanks(slices.Sorted(slices.Values(ranks))), " ")
	return list
}

// Open starts a communicator's record. paths and peers are by rank, and are kept. trouble returns its failure.
func (r *Recorder) Open(id uint64, peers []int, paths []Path, trouble func() *fault.Error) *Comm {
	c := &Comm{recorder: r, id: fmt.Sprintf("%x", id), peers: peers, ranks: runs(peers), made: time.Since(r.began), trouble: trouble}
	if slices.Max(paths) == SHM {
		paths = nil
	}
	for subsystem, m := range map[logs.Subsystem]*CallStats{logs.Coll: &c.Collectives, logs.P2P: &c.P2P} {
		m.comm, m.paths, m.TimeAllWaits, m.loud = c, paths, r.profile != nil, r.profile != nil || r.Log.InfoEnabled(subsystem)
	}
	r.mu.Lock()
	r.comms = append(r.comms, c)
	r.mu.Unlock()
	c.announce("")
	return c
}

// ID is the same on all the communicator's ranks.
func (c *Comm) ID() string { return c.id }

// SetName labels the communicator in reports and profiles.
func (c *Comm) SetName(name string) {
	name = clip(name)
	c.recorder.mu.Lock()
	c.name = name
	c.recorder.mu.Unlock()
	c.announce(name)
}

func (c *Comm) announce(name string) {
	c.recorder.profile.note("communicator", name, object{"comm": c.id, "ranks": c.ranks})
}

// Close follows the communicator's last call.
func (c *Comm) Close() {
	r := c.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	r.comms = slices.DeleteFunc(r.comms, func(other *Comm) bool { return other == c })
	c.addTo(&r.closed)
}

func (c *Comm) addTo(totals *counters) {
	c.Collectives.addTo(totals)
	c.P2P.addTo(totals)
}

// Counters returns one for each collective that has been called.
func (c *Comm) Counters() []status.Counter {
	totals := new(counters)
	c.addTo(totals)
	return totals.public()
}

// RecordPhase records the entry into a phase. last says that it ends the recovery.
func (c *Comm) RecordPhase(step status.Recovery, last bool) {
	r := c.recorder
	step.Time, step.Comm, step.Cause = time.Now(), c.id, clip(step.Cause)
	r.mu.Lock()
	before := c.phase
	if c.phase = &step; last {
		c.phase = nil
	}
	r.recoveries = keep(r.recoveries, step, 64)
	r.mu.Unlock()

	if before != nil {
		r.profile.interval(phaseNote(before.Phase, &step), at(before.Time), at(step.Time))
	}
	if last {
		r.profile.interval(phaseNote(step.Phase, &step), at(step.Time), at(step.Time))
	}
	r.Log.Infof(logs.Init, "communicator %s: recovery phase %s after %v, lost [%s]: %s", c.id, step.Phase, step.Elapsed, runs(step.Lost), step.Cause)
}

// phaseNote has what was known at a step.
func phaseNote(phase string, step *status.Recovery) *note {
	return &note{"recovery", phase, object{"comm": step.Comm, "lost": runs(step.Lost), "cause": step.Cause}}
}

// peer turns a rank of the communicator into one of the init, or -1.
func (c *Comm) peer(rank int) int {
	if rank < 0 || rank >= len(c.peers) {
		return -1
	}
	return c.peers[rank]
}

func isTransfer(kind tuning.Collective) bool { return kind == tuning.Send || kind == tuning.Recv }

func (c *Comm) describe(e *Entry) status.Call {
	sig, kind := e.signature(), e.kind()
	call := status.Call{Collective: kind.String(), State: status.Done, Bytes: int64(e.Bytes), Peer: -1}
	if e.failed {
		call.State = status.Failed
	}
	hasData := kind != tuning.Barrier && kind != tuning.Split
	if hasData {
		call.Type = sig.Type().String()
	}
	if isTransfer(kind) {
		call.Peer = c.peer(sig.Root())
		return call
	}
	if call.Number = sig.Seq(); hasData {
		call.Algorithm, call.Protocol = sig.Algorithm().String(), sig.Protocol().String()
	}
	if kind.Reduces() {
		call.Op = sig.Op().String()
	}
	return call
}

// report needs the recorder's lock.
func (c *Comm) report() (report status.Comm, busy bool) {
	report = status.Comm{ID: c.id, Name: c.name, Ranks: c.ranks, Made: c.made}
	for _, m := range []*CallStats{&c.Collectives, &c.P2P} {
		v := m.view()
		for i := range v.entries {
			report.Calls = append(report.Calls, c.describe(&v.entries[i]))
		}
		if v.current != nil {
			call := c.describe(v.current)
			call.State, call.Waited, call.Peer = status.Running, v.waited, c.peer(v.awaited)
			report.Calls, busy = append(report.Calls, call), true
		}
		if n := len(report.Calls); m == &c.Collectives && n > 0 {
			report.Entered = report.Calls[n-1].Number
		}
		for i := range v.pending {
			call := c.describe(&v.pending[i].Entry)
			call.State, call.Waited = status.Running, Now()-v.pending[i].Since
			report.Calls, busy = append(report.Calls, call), true
		}
	}
	if c.phase != nil {
		report.Phase, busy = c.phase.Phase, true
	}
	if err := c.trouble(); err != nil {
		report.Failure, busy = clip(err.Message), true
		for _, rank := range err.Ranks {
			report.Blamed = append(report.Blamed, c.peer(rank))
		}
	}
	return report, busy
}

// SendRecv is the algorithm in the Entry that Tell is given for a batch with sends and receives.
const SendRecv tuning.Algorithm = 1

// Trace logs and profiles a span that has ended. For a batch, e stands for all of it.
func (m *CallStats) Trace(s *Span, e *Entry, took time.Duration, failed bool) {
	c := m.comm
	if p := c.recorder.profile; p != nil {
		p.add(m, s, e, took, failed)
	}
	subsystem, log := logs.Coll, c.recorder.Log
	if m == &c.P2P {
		subsystem = logs.P2P
	}
	if !log.InfoEnabled(subsystem) {
		return
	}
	call := c.describe(e)
	call.Collective = nameOf(e)
	text := fmt.Sprintf("communicator %s: %s %s: %s", c.id, call, call.State, strings.Join(strings.Fields(fmt.Sprint(call.Bytes, " B ", call.Type, " ", call.Op, " ", call.Algorithm, " ", call.Protocol)), " "))
	if log.TraceEnabled(subsystem) {
		log.Tracef(subsystem, "%s, in %v of which %v waiting", text, took, m.waited-s.before.waited)
	} else {
		log.Infof(subsystem, "%s", text)
	}
}

func nameOf(e *Entry) string {
	if isTransfer(e.kind()) && e.signature().Algorithm() == SendRecv {
		return "send-recv"
	}
	return e.kind().String()
}
