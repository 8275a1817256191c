// Package verify runs all ranks' plans for one collective on symbols, and checks
// the result and everything else that the engine takes on trust.
//
// One run stands for all. Each queue has one sender and one receiver, so neither
// the result nor a deadlock depends on timing; queues end empty, so a segment
// leaves nothing to the next; and a rank that never needs its input after
// overwriting it sends the same messages in place and out of place, so the ranks
// may mix the two. Plans with stages also run several segments at once.
package verify

import (
	"fmt"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// Call is what the plans must carry out.
type Call struct {
	Collective tuning.Collective
	Root       int
	// Hosts gives each rank's host. If it is nil, all are on one.
	Hosts []int
	// ReducesOnce demands that each element is reduced in one step, in rank order.
	ReducesOnce bool
	// VVariant demands that the plans suit blocks of any lengths.
	VVariant bool
	// Compress allows Lossy messages.
	Compress bool
	// Direct allows PeerInput and PeerOutput, and forbids messages.
	Direct bool
	// OutOfPlace waives the demand that Input may be Output.
	OutOfPlace bool
}

// Rule is a kind of check.
type Rule string

// The rules that plans must keep.
const (
	// Form: each step is one that the engine can run.
	Form Rule = "form"
	// Header: Chunks, Span, Swapped and Lanes are true, and alike on all ranks.
	Header Rule = "header"
	// Bounds: a rank touches only the chunks that the collective gives it, and writes no Input.
	Bounds Rule = "bounds"
	// Length: chunks that may differ in length keep their number, in a step and in a message.
	Length Rule = "length"
	// Alternation: Swap messages go in turns, equally many each way.
	Alternation Rule = "turn"
	// Race: no chunk that one rank writes is touched by another.
	Race Rule = "race"
	// Match: each message is taken, as the kind and count that it was sent as.
	Match Rule = "match"
	// Deadlock: all ranks finish with queues of plan.MinDepth.
	Deadlock Rule = "deadlock"
	// Stage: the stages keep plan.Step's contract, and overlapping segments take their own messages.
	Stage Rule = "stage"
	// Unwritten: nothing is read before it is written.
	Unwritten Rule = "unwritten"
	// InPlace: no chunk of Input is needed after that chunk of Output has changed.
	InPlace Rule = "in place"
	// Contribution: each arrives exactly once where the collective says.
	Contribution Rule = "contribution"
	// Order: all ranks end with the same folds and roundings, in the order demanded.
	Order Rule = "order"
	// Weight: each source of a fold says how many contributions it holds.
	Weight Rule = "weight"
	// Early: no rank ends a barrier before all have begun it.
	Early Rule = "early"
)

// None is the rank, step or chunk of an Error that concerns no particular one.
const None = -1

// Error is a broken rule.
type Error struct {
	Rule              Rule
	Rank, Step, Chunk int
	Detail            string
}

func (e *Error) Error() string {
	where := ""
	for i, number := range []int{e.Rank, e.Step, e.Chunk} {
		if number != None {
			where += fmt.Sprintf(", %s %d", []string{"rank", "step", "chunk"}[i], number)
		}
	}
	return fmt.Sprintf("%s%s: %s", e.Rule, where, e.Detail)
}

// position is a step of a rank.
type position struct{ rank, step int32 }

func (p position) broke(rule Rule, chunk int, format string, args ...any) error {
	return &Error{Rule: rule, Rank: int(p.rank), Step: int(p.step), Chunk: chunk, Detail: fmt.Sprintf(format, args...)}
}

func anyStep(rank int) position { return position{int32(rank), None} }

// Check takes each rank's plan, and returns an *Error for the first broken rule that it finds.
func Check(c Call, plans []*plan.Plan) error {
	if err := checkForm(c, plans); err != nil {
		return err
	}
	if c.Direct {
		if err := checkRaces(c, plans); err != nil {
			return err
		}
	}
	var m model
	if c.Collective == tuning.Barrier {
		m = newBarrier(len(plans))
	} else {
		m = newMemory(c, plans)
	}
	if err := run(c, plans, m); err != nil {
		return err
	}
	if err := m.checkResult(); err != nil {
		return err
	}
	return checkStages(c, plans)
}

// extent is how much of a buffer a rank has.
type extent uint8

const (
	absent   extent = iota
	ownBlock        // only the chunk of the rank's number
	whole
)

// extents returns the buffers that the collective gives a rank, and false if it has no plans.
func (c Call) extents(rank int) (input, output extent, ok bool) {
	atRoot := absent
	if rank == c.Root {
		atRoot = whole
	}
	switch c.Collective {
	case tuning.AllReduce, tuning.Broadcast, tuning.AllToAll:
		return whole, whole, true
	case tuning.Reduce:
		return whole, atRoot, true
	case tuning.AllGather:
		return ownBlock, whole, true
	case tuning.ReduceScatter:
		return whole, ownBlock, true
	case tuning.Gather:
		return ownBlock, atRoot, true
	case tuning.Scatter:
		return atRoot, ownBlock, true
	case tuning.Barrier:
		return absent, absent, true
	case tuning.Send, tuning.Recv, tuning.Split:
	}
	return absent, absent, false
}

// lengthsDiffer reports whether two chunks may have different lengths.
func (c Call) lengthsDiffer() bool { return c.VVariant || plan.IsPartitioned(c.Collective) }

// perPair reports whether only a block's sender and receiver know its length.
func (c Call) perPair() bool { return c.VVariant && c.Collective == tuning.AllToAll }

func isInput(p plan.Place) bool  { return p == plan.Input || p == plan.PeerInput }
func isOutput(p plan.Place) bool { return p == plan.Output || p == plan.PeerOutput }

var placeNames = [...]string{
	plan.Input: "Input", plan.Output: "Output", plan.Scratch: "Scratch", plan.PeerInput: "PeerInput",
	plan.PeerOutput: "PeerOutput", plan.Peer: "Peer", plan.PingPong: "Swap", plan.Compressed: "Lossy",
}
