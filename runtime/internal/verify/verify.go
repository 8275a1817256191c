// Package verify runs all ranks' plans for one collective on symbols. It checks the
// result, and everything else that the engine assumes about a plan. Only tests use it.
//
// One run covers every real execution, for three reasons:
//
//   - Each queue has one sender and one receiver, so neither the result nor a
//     deadlock depends on timing.
//   - All queues end empty, so a segment has no effect on the next.
//   - No rank needs its input after overwriting it, so a rank sends the same
//     messages in place as out of place, and ranks may mix the two.
//
// A plan with stages has several segments under way at once, so it gets a second
// run that checks only the order of their messages.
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
	// Compress allows Compressed messages.
	Compress bool
	// Direct allows PeerInput and PeerOutput, and forbids messages.
	Direct bool
	// OutOfPlace says that the plans need not work when Input is Output.
	OutOfPlace bool
}

// Rule is a kind of check.
type Rule string

// These are the rules that plans must keep.
const (
	// Form requires that each step is one that the engine can run.
	Form Rule = "form"
	// Header requires that Chunks, MessageChunks, AllPingPong and HasChannels describe the steps, and are the same on all ranks.
	Header Rule = "header"
	// Bounds requires that a rank touches only the chunks that the collective gives it, and writes no Input.
	Bounds Rule = "bounds"
	// Length requires that where chunks may differ in length, data keeps its chunk number within a step and across a message.
	Length Rule = "length"
	// Alternation requires that two ranks take turns with PingPong messages, and send equally many.
	Alternation Rule = "alternation"
	// Race requires that no chunk that one rank writes is touched by another.
	Race Rule = "race"
	// Match requires that each message is received, with the place and the count that it was sent with.
	Match Rule = "match"
	// Deadlock requires that all ranks finish when queues hold only plan.MinDepth messages.
	Deadlock Rule = "deadlock"
	// Stage requires that plan.Step.Stage is used as documented, and that overlapping segments each receive their own messages.
	Stage Rule = "stage"
	// Unwritten requires that nothing is read before it is written.
	Unwritten Rule = "unwritten"
	// InPlace requires that no chunk of Input is read after that chunk of Output has changed.
	InPlace Rule = "in place"
	// Contribution requires that each rank's input arrives exactly once wherever the collective puts it.
	Contribution Rule = "contribution"
	// Order requires that all ranks' results come from the same reductions and roundings, in the order demanded.
	Order Rule = "order"
	// Weight requires that each source of a reduction says how many contributions it holds.
	Weight Rule = "weight"
	// Early requires that no rank leaves a barrier before all have entered it.
	Early Rule = "early"
	// Mark requires that FusedCopy is set only where the engine may act on it.
	Mark Rule = "mark"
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

func (p position) violation(rule Rule, chunk int, format string, args ...any) error {
	return &Error{Rule: rule, Rank: int(p.rank), Step: int(p.step), Chunk: chunk, Detail: fmt.Sprintf(format, args...)}
}

// anyStep is the position of a violation that concerns a rank's plan as a whole.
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
	if err := checkStages(c, plans); err != nil {
		return err
	}
	return checkMarks(plans)
}

// extent is how much of a buffer a rank has.
type extent uint8

const (
	absent   extent = iota
	ownBlock        // only the chunk of the rank's number
	whole
)

// extents returns the buffers that the collective gives a rank, and false if the collective has no plans.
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

// isAllToAllV reports whether the call is the one in which only a block's sender and receiver know its length.
func (c Call) isAllToAllV() bool { return c.VVariant && c.Collective == tuning.AllToAll }

func isInput(p plan.Place) bool  { return p == plan.Input || p == plan.PeerInput }
func isOutput(p plan.Place) bool { return p == plan.Output || p == plan.PeerOutput }

var placeNames = [...]string{
	plan.Input: "Input", plan.Output: "Output", plan.Scratch: "Scratch", plan.PeerInput: "PeerInput",
	plan.PeerOutput: "PeerOutput", plan.Peer: "Peer", plan.PingPong: "PingPong", plan.Compressed: "Compressed",
}
