// Package oracle makes calls through the public API, and checks them against
// results that it works out without the runtime. Each rank does so on its own,
// so the ranks may be goroutines or processes.
package oracle

import (
	"context"
	"fmt"
	"slices"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
)

// A Form is one of the API's ways to call a collective.
type Form struct {
	Collective tuning.Collective
	// Uneven picks the v-variant, which has a count for each rank, and Scaled the one with a factor.
	Uneven, Scaled bool
	// ByFunc picks the reduction by a function of the oracle's own, whose result shows any change of order.
	ByFunc bool
	// Tagged makes Send a shift: in one group, each rank sends to the rank that
	// is Root places on, with Seed as the tag. A plain Send goes from Root to every other rank.
	Tagged bool
	// BySendRecv makes that shift with SendRecv, and Probed with a Probe and RecvUpTo.
	BySendRecv, Probed bool
}

// Forms lists every form. A form of Send includes the matching receives.
func Forms() []Form {
	var forms []Form
	for _, c := range tuning.Collectives() {
		if c == tuning.Recv || c == tuning.Split {
			continue
		}
		plain := Form{Collective: c}
		forms = append(forms, plain)
		if c == tuning.AllGather || c == tuning.ReduceScatter || c == tuning.AllToAll || c == tuning.Gather || c == tuning.Scatter {
			forms = append(forms, Form{Collective: c, Uneven: true})
		}
		if plain.Reduces() && !plain.Scans() {
			forms = append(forms, Form{Collective: c, Scaled: true})
		}
		if plain.Reduces() && c != tuning.ReduceScatter {
			forms = append(forms, Form{Collective: c, ByFunc: true})
		}
		if c == tuning.Send {
			forms = append(forms, Form{Collective: c, Tagged: true}, Form{Collective: c, Tagged: true, BySendRecv: true}, Form{Collective: c, Tagged: true, Probed: true})
		}
	}
	return forms
}

// Reduces reports whether the form combines elements. The oracle does not ask the spec, so that it also checks that.
func (f Form) Reduces() bool {
	return f.Collective == tuning.AllReduce || f.Collective == tuning.Reduce || f.Collective == tuning.ReduceScatter || f.Scans()
}

// TakesOp reports whether the form's caller chooses one of the spec's ops.
func (f Form) TakesOp() bool { return f.Reduces() && !f.Scaled && !f.ByFunc }

// Scans reports whether the form reduces only the ranks up to each one.
func (f Form) Scans() bool {
	return f.Collective == tuning.Scan || f.Collective == tuning.ExclusiveScan
}

// Calls returns a call for each type and op that the form takes.
func (f Form) Calls() []Call {
	var calls []Call
	for _, t := range dtype.Types() {
		for _, op := range dtype.Ops() {
			if op == ccl.Sum && (!f.Reduces() || f.ByFunc || op.Accepts(t)) || f.TakesOp() && op.Accepts(t) && (op != ccl.Avg || !f.Scans()) {
				calls = append(calls, Call{Form: f, Type: t, Op: op})
			}
		}
	}
	if !f.Reduces() || f.ByFunc {
		calls = append(calls, Call{Form: f, Type: dtype.C128, Op: ccl.Sum, Struct: true})
	}
	return calls
}

func (f Form) String() string {
	switch {
	case f.Uneven:
		return "uneven " + f.Collective.String()
	case f.Scaled:
		return "scaled " + f.Collective.String()
	case f.ByFunc:
		return f.Collective.String() + " by a function"
	case f.BySendRecv:
		return "send with receive"
	case f.Probed:
		return "probed send"
	case f.Tagged:
		return "tagged " + f.Collective.String()
	}
	return f.Collective.String()
}

// A Call describes one call. It is the same on all ranks.
type Call struct {
	Form
	Type dtype.Type
	Op   ccl.Op
	// Struct passes the data of a complex128 as a struct, in a form that has no op.
	Struct bool
	// Count is the length of a block. A v-variant's blocks hold 0 to 1.5 times as much.
	Count int
	Root  int
	// InPlace overlaps dst and src, if the form allows it. Alloc takes them from ccl.Alloc.
	InPlace, Alloc bool
	// Ordered demands the bits of a reduction in rank order that rounds once.
	// Otherwise floats get inputs whose result does not depend on the order.
	Ordered bool
	// Seed varies the data, the alignment and a v-variant's counts. It is not negative.
	Seed int
}

func (k Call) String() string {
	return fmt.Sprintf("%v of %d × %v (struct %t, %v, root %d, in place %t, alloc %t, ordered %t, seed %d)",
		k.Form, k.Count, k.Type, k.Struct, k.Op, k.Root, k.InPlace, k.Alloc, k.Ordered, k.Seed)
}

// Run makes the call and checks it.
func (k Call) Run(ctx context.Context, c *ccl.Comm) error {
	trial, err := k.Prepare(c)
	if err != nil {
		return err
	}
	return trial.Finish(trial.Issue(ctx, c))
}

// counts returns the length of each block of rank's long buffer, or in an
// all-to-all of its src.
func (k Call) counts(rank, n int) []int {
	counts := slices.Repeat([]int{k.Count}, n)
	if !k.Uneven {
		return counts
	}
	shift := k.Seed
	if k.Collective == tuning.AllToAll {
		shift += rank
		if !k.InPlace {
			shift += rank // so that two ranks send each other different amounts
		}
	}
	for peer := range counts {
		counts[peer] = (k.Count*((peer+shift)%4) + 1) / 2
	}
	return counts
}
