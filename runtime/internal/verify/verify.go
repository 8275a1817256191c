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
// A plan with stages has several segments under way at once, so it gets further
// runs that check only the order of their messages.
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
	// FoldsInRankOrder demands that each element is reduced from left to right in rank order, in any number of steps.
	FoldsInRankOrder bool
	// VVariant demands that the plans suit blocks of any lengths.
	VVariant bool
	// Compress allows Compressed messages.
	Compress bool
	// Direct allows PeerInput and PeerOutput, and forbids messages.
	Direct bool
	// OutOfPlace says that the plans need not work when Input is Output.
	OutOfPlace bool
	// Depth, unless it is 0, is the number of messages that every queue holds, between hosts too.
	Depth int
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
	// Deadlock requires that all ranks finish when queues hold only plan.MinDepth messages, or Call.Depth.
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

// None is the rank, step or chunk of a violation that concerns no particular one.
const None = -1

// position is a step of a rank.
type position struct{ rank, step int32 }

// violation returns an error such as "form, rank 1, step 0, chunk 2: ...".
func (p position) violation(rule Rule, chunk int, format string, args ...any) error {
	where := ""
	for i, number := range []int{int(p.rank), int(p.step), chunk} {
		if number != None {
			where += fmt.Sprintf(", %s %d", []string{"rank", "step", "chunk"}[i], number)
		}
	}
	return fmt.Errorf("%s%s: %s", rule, where, fmt.Sprintf(format, args...))
}

// anyStep is the position of a violation that concerns a rank's plan as a whole.
func anyStep(rank int) position { return position{int32(rank), None} }

// Check takes each rank's plan, and returns an error for the first broken rule that it finds.
func Check(c Call, plans []*plan.Plan) error {
	if err := checkForm(c, plans); err != nil {
		return err
	}
	if c.Direct {
		if err := checkRaces(c, plans); err != nil {
			return err
		}
	}
	var meaning model
	if c.Collective == tuning.Barrier {
		meaning = newBarrier(len(plans))
	} else {
		meaning = newMemory(c, plans)
	}
	m := newMachine(c, plans)
	if err := m.run(1, meaning); err != nil {
		return err
	}
	if err := meaning.checkResult(); err != nil {
		return err
	}
	if err := m.runOverlapping(); err != nil {
		return err
	}
	for rank, p := range plans {
		if err := checkFusedCopies(rank, p); err != nil {
			return err
		}
	}
	return nil
}

// lastStage returns the highest stage of any rank.
func lastStage(plans []*plan.Plan) (last int) {
	for _, p := range plans {
		last = max(last, p.Stages())
	}
	return last
}

// buffer returns the length of a rank's input or output.
func (c Call) buffer(rank int, place plan.Place) tuning.Blocks {
	if isOutput(place) {
		return c.Collective.DstBlocks(rank == c.Root)
	}
	return c.Collective.SrcBlocks(rank == c.Root)
}

// isOwnBlock reports whether a buffer has only the chunk whose number is its owner's rank.
func (c Call) isOwnBlock(buffer tuning.Blocks) bool {
	return buffer == tuning.OneBlock && !plan.IsPartitioned(c.Collective)
}

// crosses reports whether two ranks are on different hosts.
func (c Call) crosses(from, to int32) bool { return c.Hosts != nil && c.Hosts[from] != c.Hosts[to] }

// lengthsDiffer reports whether two chunks may have different lengths.
func (c Call) lengthsDiffer() bool { return c.VVariant || plan.IsPartitioned(c.Collective) }

// isPerPair reports whether only a block's sender and receiver know its length.
func (c Call) isPerPair() bool { return c.VVariant && plan.HasPairCounts(c.Collective) }

func isInput(p plan.Place) bool  { return p == plan.Input || p == plan.PeerInput }
func isOutput(p plan.Place) bool { return p == plan.Output || p == plan.PeerOutput }

var placeNames = [...]string{
	plan.Input: "Input", plan.Output: "Output", plan.Identity: "Identity", plan.Scratch: "Scratch", plan.PeerInput: "PeerInput",
	plan.PeerOutput: "PeerOutput", plan.Peer: "Peer", plan.PingPong: "PingPong", plan.Compressed: "Compressed",
}
