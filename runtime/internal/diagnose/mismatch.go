package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// FirstDifference returns the earliest call that another rank made differently from this one.
// It looks at so many calls, ending with number last.
func (r Ranks) FirstDifference(last, calls uint32) (seq uint32, found bool) {
	known := make([]Status, 0, len(r.Members))
	for _, rank := range r.Members {
		if s := r.Status(rank); s != nil {
			known = append(known, s)
		}
	}
	self := r.Status(r.Self)
	for seq := last + 1 - calls; seq != last+1; seq++ {
		own, ok := self.Call(seq)
		if !ok {
			continue
		}
		for _, s := range known {
			if theirs, ok := s.Call(seq); ok && theirs != own {
				return seq, true
			}
		}
	}
	return 0, false
}

// Mismatch shows how the ranks' calls number seq differ, in the fewest words that tell them apart, and blames
// the minority. It returns nil if no difference can be put into words.
func (r Ranks) Mismatch(seq uint32) *fault.Error {
	var ranks []int
	var calls []plan.Signature
	for _, rank := range r.Members {
		if s := r.Status(rank); s != nil {
			if sig, ok := s.Call(seq); ok {
				ranks, calls = append(ranks, rank), append(calls, sig)
			}
		}
	}
	compare := func(describe func(*plan.Signature) string) *fault.Error {
		values := make([]fault.RankValue, len(calls))
		for i := range calls {
			values[i] = fault.RankValue{Rank: ranks[i], Text: describe(&calls[i])}
		}
		return fault.MismatchReport(values)
	}
	if varies(calls, (*plan.Signature).Collective) {
		return compare(describeCall).InCall(fmt.Sprint("call #", seq))
	}
	showOp, showRoot := varies(calls, (*plan.Signature).Op), varies(calls, (*plan.Signature).Root)
	err := compare(func(s *plan.Signature) string { return "passed " + arguments(s, showOp, showRoot) })
	if err == nil {
		err = compare(describeDigest)
	}
	if err == nil {
		return nil
	}
	return err.InCall(calls[0].Name())
}

// MessageMismatch is the error of a rank that has got a peer's message of a different call, when Mismatch cannot say more.
// layout is that of the rank's call.
func MessageMismatch(rank, peer int, got, want plan.Signature, layout plan.Layout) *fault.Error {
	if got.Call == want.Call && got.History == want.History && got.Data != want.Data {
		_, passed := plan.Elements(got.Data, layout)
		_, expected := plan.Elements(want.Data, layout)
		return fault.New(errcode.Mismatch, "rank %d passed %s for rank %d, which expected %s", peer, passed, rank, expected).Blaming(peer, rank)
	}
	return fault.New(errcode.Mismatch, "ranks %d and %d differed in this call or an earlier one: all ranks must make the same calls in the same order", rank, peer).Blaming(peer, rank)
}

func varies[T comparable](calls []plan.Signature, field func(*plan.Signature) T) bool {
	return slices.ContainsFunc(calls, func(s plan.Signature) bool { return field(&s) != field(&calls[0]) })
}

func describeCall(s *plan.Signature) string {
	if c := s.Collective(); c == tuning.Barrier || c == tuning.Split {
		return "called " + c.String()
	}
	return fmt.Sprintf("called %v with %s", s.Collective(), arguments(s, false, false))
}

func arguments(s *plan.Signature, showOp, showRoot bool) string {
	text := s.Elements()
	if s.IsVVariant() && plan.HasPairCounts(s.Collective()) {
		text = "uneven blocks of " + s.Layout().TypeName(s.Type())
	} else if s.IsVVariant() {
		text += " in uneven blocks"
	}
	if showOp {
		text += " with op " + s.OpName()
	}
	switch {
	case s.Collective() == tuning.AllReduce && s.Root() > 0:
		// A fused all-reduce has its number of calls in place of a root.
		text += fmt.Sprintf(" in a group of %d calls", s.Root())
	case showRoot && s.Collective().HasRoot():
		text += fmt.Sprint(" with root ", s.Root())
	}
	return text
}

// describeDigest names the arguments of a call that its signature shows only through the digest.
func describeDigest(s *plan.Signature) string {
	what := "counts"
	if s.Collective() == tuning.Split {
		what = "mesh axes"
	} else if s.Op() == plan.FuncOp {
		what = aWidth
	} else if s.Collective().Reduces() && s.Type().IsNarrowFloat() {
		what = "counts or scaling"
	}
	return fmt.Sprintf("passed %s with digest %06x", what, s.History>>40)
}

// aWidth is what a mismatch calls the width of a reduction by the caller's function.
const aWidth = "a width"

// WithOwnWidth adds the width of this rank's call to a mismatch of that call's widths, since no signature holds one.
// It returns any other failure as it is.
func WithOwnWidth(failure *fault.Error, own *plan.Signature, width int) *fault.Error {
	if failure.Code != errcode.Mismatch || !failure.IsAbout(own.Name()) || !strings.Contains(failure.Message, aWidth) {
		return failure
	}
	extended := *failure
	extended.Message += fmt.Sprint("; this rank's width is ", width)
	return &extended
}

// SendMismatch returns the error of a message whose count or type is not that of its receive. Each is given as plan.Elements words it.
func SendMismatch(from, to int, sent, expected string) *fault.Error {
	return fault.New(errcode.Mismatch, "rank %d sent %s, rank %d expected %s", from, sent, to, expected).Blaming(from, to)
}
