package membership

import (
	"fmt"
	"slices"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// firstDifference finds the earliest remembered call that another rank made otherwise.
func (g *Group) firstDifference() (seq uint32, found bool) {
	known := make([]standing, 0, len(g.members))
	for _, rank := range g.members {
		if s := g.standing(rank); s != (*report)(nil) {
			known = append(known, s)
		}
	}
	for back := uint32(transport.RememberedCalls); back > 0; back-- {
		seq := g.sig.Seq() + 1 - back
		own, ok := g.own.Call(seq)
		for i := 0; ok && i < len(known); i++ {
			if theirs, ok := known[i].Call(seq); ok && theirs != own {
				return seq, true
			}
		}
	}
	return 0, false
}

// explain gives the other ranks a moment to arrive, so as to blame the minority.
func (g *Group) explain(m *transport.Mismatch) *fault.Error {
	if err := g.census(true); err != nil {
		return err
	}
	seq, found := g.firstDifference()
	if found {
		await(time.Duration(tuning.CompareTime.Value()), func() bool {
			g.survey(g.late(seq)...)
			return len(g.late(seq)) == 0 || g.Failure() != nil
		})
		if err := g.AsyncError(); err != nil && g.spread {
			return err // the standings are not all in
		}
		if err := g.dispute(seq); err != nil {
			return err
		}
	}
	if m.Got.Call == m.Want.Call && m.Got.History == m.Want.History && m.Got.Data != m.Want.Data {
		return fault.New(errcode.Mismatch, "rank %d passed %s for rank %d, which expected %s",
			m.Peer, m.Got.Elements(), g.rank, m.Want.Elements()).InCall(g.sig.Name()).Blaming(m.Peer, g.rank)
	}
	return fault.New(errcode.Mismatch, "ranks %d and %d differed in this call or one before", g.rank, m.Peer).InCall(g.sig.Name()).Blaming(m.Peer, g.rank)
}

// dispute shows how the ranks' calls number seq differ, in the fewest words that tell them apart.
func (g *Group) dispute(seq uint32) *fault.Error {
	var ranks []int
	var calls []plan.Signature
	for rank := range g.peers {
		if sig, ok := g.standing(rank).Call(seq); ok {
			ranks, calls = append(ranks, rank), append(calls, sig)
		}
	}
	compare := func(describe func(*plan.Signature) string) *fault.Error {
		claims := make([]fault.RankValue, len(calls))
		for i := range calls {
			claims[i] = fault.RankValue{Rank: ranks[i], Text: describe(&calls[i])}
		}
		return fault.MismatchReport(claims)
	}
	varies := func(field func(*plan.Signature) int) bool {
		return slices.ContainsFunc(calls, func(s plan.Signature) bool { return field(&s) != field(&calls[0]) })
	}

	if varies(func(s *plan.Signature) int { return int(s.Collective()) }) {
		return compare(func(s *plan.Signature) string {
			if c := s.Collective(); c == tuning.Barrier || c == tuning.Split {
				return "called " + c.String()
			}
			return fmt.Sprintf("called %v with %s", s.Collective(), arguments(s, false, false))
		}).InCall(fmt.Sprint("call #", seq))
	}
	op, root := varies(func(s *plan.Signature) int { return int(s.Op()) }), varies((*plan.Signature).Root)
	for _, describe := range []func(*plan.Signature) string{
		func(s *plan.Signature) string { return "passed " + arguments(s, op, root) },
		func(s *plan.Signature) string {
			return fmt.Sprintf("passed %s with digest %06x", unsigned(s), s.History>>40)
		},
	} {
		if err := compare(describe); err != nil {
			return err.InCall(calls[0].Name())
		}
	}
	return nil
}

func arguments(s *plan.Signature, op, root bool) string {
	text := s.Elements()
	if s.IsVVariant() && s.Collective() == tuning.AllToAll {
		text = "uneven blocks of " + s.Type().String()
	} else if s.IsVVariant() {
		text += " in uneven blocks"
	}
	if op {
		text += " with op " + s.Op().String()
	}
	switch {
	case s.Collective() == tuning.AllReduce && s.Root() > 0:
		text += fmt.Sprintf(" in a group of %d calls", s.Root())
	case root && s.Collective().HasRoot():
		text += fmt.Sprint(" with root ", s.Root())
	}
	return text
}

// unsigned names what a call has that shows only in its digest.
func unsigned(s *plan.Signature) string {
	if s.Collective() == tuning.Split {
		return "mesh axes"
	}
	if s.Collective().Reduces() && s.Type().IsNarrowFloat() {
		return "counts or scaling"
	}
	return "counts"
}
