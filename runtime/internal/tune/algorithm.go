package tune

import (
	"math"
	"slices"
	"sync"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// algorithmChoice chooses the algorithm by size, for one kind of call.
type algorithmChoice struct {
	// table estimates when it is first called, which keeps init and recovery short.
	table func() sizeTable[tuning.Algorithm]
	// measuredBelow is the size below which the choice comes from the user's table.
	measuredBelow int64
	// candidates are the algorithms whose estimates are compared.
	candidates []tuning.Algorithm
}

// algorithmChoices has a choice for each kind of call of one collective.
type algorithmChoices struct {
	usual algorithmChoice
	// oneHop is for reductions of narrow floats, which would round if they passed through a third rank.
	oneHop algorithmChoice
	// perPair is for v-variants whose counts a third rank does not know.
	perPair algorithmChoice
	// byFunc is for reductions by the caller's function, which is applied in rank order.
	byFunc algorithmChoice
	// widened is for reductions whose partial results travel in a wider type.
	// Its key is how many times wider that type is.
	widened map[int]*algorithmChoice
	// largeElements is for reductions of elements of more than plan.MaxRealSize bytes, of which a message holds fewer.
	largeElements algorithmChoice
	// restriction names what narrowed the candidates down, for explanations.
	restriction string
}

// of returns the choice for calls of one type and op.
func (a *algorithmChoices) of(c tuning.Collective, typ dtype.Type, op dtype.Op) *algorithmChoice {
	if !c.Reduces() {
		return &a.usual
	}
	if op == plan.FuncOp {
		return &a.byFunc
	}
	if _, growth := plan.Widening(typ, op); growth > 1 {
		return a.widened[growth]
	}
	if typ.IsNarrowFloat() {
		return &a.oneHop
	}
	if typ.Size() > plan.MaxRealSize {
		return &a.largeElements
	}
	return &a.usual
}

func newAlgorithmChoices(c tuning.Collective, s *Settings) (algorithmChoices, error) {
	var choices algorithmChoices
	if len(c.Algorithms()) == 0 {
		return choices, nil // Nobody asks for the algorithm of such a collective.
	}
	possible, err := possibleAlgorithms(c, s)
	if err != nil {
		return choices, err
	}
	choices.restriction = describeRestriction(c, s)

	// The user's table may name any possible algorithm, even one that is no candidate.
	usual := usualCandidates(c, possible, s)
	choices.usual = newAlgorithmChoice(c, usual, possible, 1, s)

	if c.HasVVariant() && plan.HasPairCounts(c) {
		direct := required(c, possible, func(a tuning.Algorithm) bool { return !algo.Relays(a) })
		choices.perPair = newAlgorithmChoice(c, direct, direct, 1, s)
	}
	if c.Reduces() {
		choices.largeElements = largeElementChoice(c, choices.usual, possible, s)
	}

	if c.Reduces() {
		inOrder := folding(c, possible)
		choices.byFunc = newAlgorithmChoice(c, usualCandidates(c, inOrder, s), inOrder, 1, s)
	}

	choices.oneHop = choices.usual
	oneHop := oneHopCandidates(c, possible, usual, s)
	if !slices.Equal(oneHop, usual) {
		possible = oneHop
		choices.oneHop = newAlgorithmChoice(c, oneHop, possible, 1, s)
	}

	if c.Reduces() {
		choices.widened = map[int]*algorithmChoice{}
		for growth := 2; growth <= plan.MaxRealSize; growth *= 2 {
			choice := newAlgorithmChoice(c, oneHop, possible, growth, s)
			choices.widened[growth] = &choice
		}
	}
	return choices, nil
}

// largeElementChoice narrows the usual choice down to the algorithms whose messages have room for an element of
// any type in each chunk.
func largeElementChoice(c tuning.Collective, usual algorithmChoice, possible []tuning.Algorithm, s *Settings) algorithmChoice {
	fits := func(a tuning.Algorithm) bool {
		chunks := algo.Estimate(c, a, s.Placement).MessageChunks
		return chunks == 1 || chunks*plan.MaxElementSize <= s.MaxMessageChunks*plan.MaxRealSize
	}
	fitting := required(c, possible, fits)
	if slices.Equal(fitting, possible) {
		return usual
	}
	return newAlgorithmChoice(c, usualCandidates(c, fitting, s), fitting, 1, s)
}

// newAlgorithmChoice follows the user's table if it names only possible algorithms.
// At the sizes that the table leaves open, it takes the fastest of the candidates.
func newAlgorithmChoice(c tuning.Collective, candidates, possible []tuning.Algorithm, growth int, s *Settings) algorithmChoice {
	measured, below := measuredEntry(s.AlgorithmTable, c, s, possible)
	table := sync.OnceValue(func() sizeTable[tuning.Algorithm] {
		if below == math.MaxInt64 {
			return measured
		}
		return measured.then(below, fastest(c, candidates, growth, s))
	})
	return algorithmChoice{table, below, candidates}
}

// possibleAlgorithms returns those that the settings allow and whose messages fit. There is at least one.
func possibleAlgorithms(c tuning.Collective, s *Settings) ([]tuning.Algorithm, error) {
	allowed := s.allowedAlgorithms(c)
	if s.Deterministic && c.IsScan() {
		// A chain gives the same bits as one step, except for narrow floats, which oneHopCandidates sees to.
		allowed = folding(c, allowed)
	} else if s.Deterministic && c.Reduces() {
		allowed = filter(allowed, algo.ReducesOnce)
		if len(allowed) == 0 {
			return nil, fault.New(errcode.InvalidArgument, "%s needs %v, which reduce in rank order, but %s allows none of them for %v",
				param.Deterministic, filter(c.Algorithms(), algo.ReducesOnce), param.Algo, c)
		}
	}
	fitting := filter(allowed, func(a tuning.Algorithm) bool { return s.fits(c, a) })
	if len(fitting) == 0 {
		return nil, fault.New(errcode.InvalidArgument, "%s is too small for %v by %v on %d ranks: raise it, or allow another algorithm", param.BuffSize, c, allowed, s.Placement.Ranks)
	}
	return fitting, nil
}

// usualCandidates leaves out the algorithms that open too many connections, or,
// where there are no connections, those whose only purpose is to save them.
func usualCandidates(c tuning.Collective, possible []tuning.Algorithm, s *Settings) []tuning.Algorithm {
	if s.allShareMemory() && !s.restricts(c) {
		return filter(possible, func(a tuning.Algorithm) bool { return !algo.SavesConnections(c, a) })
	}
	few := filter(possible, func(a tuning.Algorithm) bool { return s.hasFewPeers(c, a) })
	if c == tuning.AllToAll || len(few) == 0 {
		return possible
	}
	return few
}

// oneHopCandidates returns the candidates of algorithmChoices.oneHop. A reduction is kept to
// one step only on one host, and only if the user has not chosen its algorithms. A deterministic scan always is.
func oneHopCandidates(c tuning.Collective, possible, usual []tuning.Algorithm, s *Settings) []tuning.Algorithm {
	if c.Reduces() && (s.Placement.Hosts == 1 && !s.restricts(c) || s.Deterministic && c.IsScan()) {
		return required(c, possible, algo.ReducesOnce)
	}
	return usual
}

// folding returns the algorithms that reduce from left to right in rank order, as required does.
func folding(c tuning.Collective, possible []tuning.Algorithm) []tuning.Algorithm {
	return required(c, possible, func(a tuning.Algorithm) bool { return algo.FoldsInRankOrder(c, a) })
}

// required returns the possible algorithms that have a property which a call cannot do without.
// If the user has allowed none that has it, it returns all that do.
func required(c tuning.Collective, possible []tuning.Algorithm, has func(tuning.Algorithm) bool) []tuning.Algorithm {
	if some := filter(possible, has); len(some) > 0 {
		return some
	}
	return filter(c.Algorithms(), has)
}
