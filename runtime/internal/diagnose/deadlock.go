package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/goccl/goccl/runtime/status"
)

// MaxCycleShown is how many waits of a deadlock a text lists.
const MaxCycleShown = 8

// Cycle follows next from start until it comes round, and returns the nodes that repeat, in order.
func Cycle[Node comparable](start Node, next func(Node) Node) []Node {
	var path []Node
	position := map[Node]int{}
	for node := start; ; node = next(node) {
		if i, seen := position[node]; seen {
			return path[i:]
		}
		position[node] = len(path)
		path = append(path, node)
	}
}

// Waits is what a rank with a timeout has learned of its own wait and of those that it leads to. Its ranks are world ranks.
type Waits struct {
	Self  int
	Graph WaitGraph // It includes Self.
	// Comms has each rank's communicators that are in a call or hold unreceived messages.
	Comms map[int][]status.Comm
	Name  Namer
}

// Trace is WaitGraph.Trace. It keeps b's own note, which tells of this rank's unreceived messages, and adds w's.
func (w Waits) Trace(b Blame, r Ranks, worldRanks []int) Blame {
	own := b.Note
	b.Note = ""
	// This rank's other awaited ranks are blamed in their own right, and not because a victim waits for this one.
	others := maps.Clone(w.Graph)
	delete(others, w.Self)
	traced := others.Trace(b, r, worldRanks)
	traced.Note += own + w.Note(own)
	return traced
}

// Note is for the end of a timeout's message. It tells of a deadlock, and of a message with the wrong tag and a full
// buffer on any of the ranks. It leaves out what the message has said already.
func (w Waits) Note(said string) string {
	var wrongTag, full string
	for _, rank := range slices.Sorted(maps.Keys(w.Comms)) {
		for i := range w.Comms[rank] {
			comm := &w.Comms[rank][i]
			if wrongTag == "" {
				wrongTag, _ = WrongTag(w.Name, rank, comm)
			}
			if full == "" && comm.BufferFull {
				full = FullBuffer(w.Name, rank, comm.UnreceivedCount)
			}
		}
	}
	var note strings.Builder
	for _, part := range []string{wrongTag, w.deadlock(), full} {
		if !strings.Contains(said, part) {
			note.WriteString("; " + part)
		}
	}
	return note.String()
}

// A hop is one rank's wait for the next in a cycle. comm and call are nil if the rank has not said in which call it waits.
type hop struct {
	rank, awaited int
	comm          *status.Comm
	call          *status.Call
}

// deadlock lists a cycle of waits, if every rank that this one's wait leads to is waiting too. Otherwise it returns "".
func (w Waits) deadlock() string {
	isOpen := func(awaited []int) bool {
		return len(awaited) == 0 || slices.ContainsFunc(awaited, func(rank int) bool { return len(w.Graph[rank]) == 0 })
	}
	for _, awaited := range w.Graph {
		if isOpen(awaited) {
			return ""
		}
	}
	cycle := Cycle(w.Self, func(rank int) int { return w.Graph[rank][0] })
	hops := make([]hop, len(cycle))
	for i, rank := range cycle {
		hops[i] = w.hop(rank, w.Graph[rank][0])
	}
	// A wait without a call is one on a device, which may only be slow.
	if slices.ContainsFunc(hops, func(h hop) bool { return h.call == nil }) || waitsForLink(hops) {
		return ""
	}
	text := "deadlock: " + w.Name(cycle[0])
	for i, h := range hops[:min(len(hops), MaxCycleShown)] {
		if i > 0 {
			text += ", which"
		}
		text += fmt.Sprintf(" waits in %s for %s", h.where(), w.Name(h.awaited))
	}
	if len(hops) > MaxCycleShown {
		text += fmt.Sprintf(", and so on round %d ranks", len(hops))
	}
	return text
}

// hop finds the call in which a rank waits for another. One that names the other is likelier than one that may wait for any.
func (w Waits) hop(rank, awaited int) hop {
	h := hop{rank: rank, awaited: awaited}
	for i := range w.Comms[rank] {
		comm := &w.Comms[rank][i]
		for k := range comm.Calls {
			call := &comm.Calls[k]
			if IsWait(call) && call.Peer == awaited {
				return hop{rank, awaited, comm, call}
			}
			if IsWait(call) && (call.Number > 0 || call.Peer < 0) {
				h.comm, h.call = comm, call
			}
		}
	}
	return h
}

func (h hop) where() string {
	switch {
	case h.call.Number > 0:
		return h.call.String()
	case h.call.Tag > 0:
		return fmt.Sprintf("%s with tag %d", h.call.Collective, h.call.Tag)
	}
	return h.call.Collective
}

// waitsForLink reports whether a cycle is due to data that does not arrive, and not to the program. That is so
// if all its ranks are in one collective, or if one is in the receive for another's send and has room.
func waitsForLink(hops []hop) bool {
	inOneCollective := true
	for i, h := range hops {
		next := hops[(i+1)%len(hops)]
		if h.comm.ID != next.comm.ID {
			inOneCollective = false
			continue
		}
		if AreMatching(h.rank, h.call, next.rank, next.call) && !h.comm.BufferFull && !next.comm.BufferFull {
			return true
		}
		inOneCollective = inOneCollective && h.call.Number > 0 && h.call.Number == next.call.Number
	}
	return inOneCollective
}
