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

// Outcome is how a traced call has ended.
type Outcome struct {
	Failed bool
	// Cancelled says that a failed receive was given up by its own context or by Close, and has harmed nothing.
	Cancelled bool
	// Awaited is the rank that sends and receives waited for last, or AnyPeer.
	Awaited int
}

// Trace logs and profiles a span that has ended. If the span is a batch, e describes all of it.
func (s *CallStats) Trace(span *Span, e *Entry, took time.Duration, outcome Outcome) {
	traced := event{stats: s, entry: *e, calls: 1, began: span.began, end: span.began + took, took: took}
	traced.entry.failed, traced.cancelled = outcome.Failed, outcome.Cancelled
	traced.addGrowth(&span.before, &s.linkTotals)
	traced.background = min(span.background, took-traced.waited)
	traced.awaited, traced.longestWait = s.comm.worldRank(outcome.Awaited), traced.waited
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
