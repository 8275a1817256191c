package observe

import (
	"fmt"
	"strings"
	"time"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/observe/logs"
)

// SendRecv stands in the algorithm field of an Entry that describes a batch with both sends and receives.
const SendRecv tuning.Algorithm = 1

// name returns the name of an entry's call in logs and profiles.
func (e *Entry) name() string {
	if e.isP2P() && e.signature().Algorithm() == SendRecv {
		return "send-recv"
	}
	return e.kind().String()
}

// Tracing reports whether calls are logged or profiled. If so, Trace must follow each StopSpan.
func (s *CallStats) Tracing() bool { return s.tracing }

// Trace logs and profiles a span that has ended.
func (s *CallStats) Trace(span *Span, e *Entry, took time.Duration, failed bool) {
	s.TraceBatch(span, e, took, failed, AnyPeer)
}

// TraceBatch is Trace for sends and receives, all of which e describes. awaited is the rank that they waited for last, or AnyPeer.
func (s *CallStats) TraceBatch(span *Span, e *Entry, took time.Duration, failed bool, awaited int) {
	traced := event{stats: s, entry: *e, calls: 1, began: span.began, end: span.began + took, took: took}
	traced.entry.failed = failed
	traced.addGrowth(&span.before, &s.linkTotals)
	traced.background = min(span.background, took-traced.waited)
	traced.awaited, traced.longestWait = s.comm.worldRank(awaited), traced.waited
	s.comm.recorder.profile.add(traced)

	log, subsystem := s.comm.recorder.Log, s.subsystem()
	if !log.InfoEnabled(subsystem) {
		return
	}
	call := s.comm.describe(&traced.entry)
	call.Collective = e.name()
	// Fields drops the details that the call does not have.
	details := strings.Fields(fmt.Sprintln(call.Bytes, "B", call.Type, call.Op, call.Algorithm, call.Protocol))
	text := fmt.Sprintf("communicator %s: %s %s: %s", s.comm.id, call, call.State, strings.Join(details, " "))
	if log.TraceEnabled(subsystem) {
		log.Tracef(subsystem, "%s, in %v of which %v waiting", text, took, traced.waited)
	} else {
		log.Infof(subsystem, "%s", text)
	}
}

func (s *CallStats) isP2P() bool { return s == &s.comm.P2P }

func (s *CallStats) subsystem() logs.Subsystem {
	if s.isP2P() {
		return logs.P2P
	}
	return logs.Coll
}
