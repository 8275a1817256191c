package sim

import (
	"context"
	"slices"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// quickUses is how many uses of routes a run may have before it is worth a short cut.
const quickUses = 1 << 18

// estimator times one algorithm at any size. It has two short cuts: where all
// hosts do the same it runs one, and of many segments it runs a few.
type estimator struct {
	*model
	collective tuning.Collective
	algorithm  tuning.Algorithm

	first         *plan.Plan // rank 0's, for what all plans share
	whole, folded *program   // made on first use; folded stays nil without a symmetry
	times         map[call]float64
}

// call is what decides a time.
type call struct{ bytes, capacity int }

func (m *model) newEstimator(c tuning.Collective, a tuning.Algorithm) *estimator {
	return &estimator{model: m, collective: c, algorithm: a, times: map[call]float64{}}
}

func (e *estimator) plan(rank int) *plan.Plan {
	return algo.Build(algo.Request{Collective: e.collective, Algorithm: e.algorithm, Rank: rank, Hosts: e.hosts, Nodes: e.nodes})
}

func (e *estimator) prepare(ctx context.Context) (err error) {
	if e.first = e.plan(0); e.first.Span > e.settings.MaxSpan {
		return errTooLarge
	}
	if by := e.findSymmetry(); by != nil && !e.plain {
		e.folded, err = e.compile(ctx, by)
	}
	return err
}

// time is for a buffer, or blocks, of the given size.
func (e *estimator) time(ctx context.Context, bytes int) (_ float64, err error) {
	if e.first == nil {
		if err := e.prepare(ctx); err != nil {
			return 0, err
		}
	}
	c := e.call(bytes)
	cutter := e.cutter(c)

	p := e.folded
	if p == nil || p.uses*len(e.byHost) <= quickUses/cutter.Segments() {
		if e.whole == nil {
			if e.whole, err = e.compile(ctx, nil); err != nil {
				return 0, err
			}
		}
		p = e.whole
	}
	// So many segments fill the stages, and keep all of a host's ranks busy unless that takes long.
	warm := 2*p.stages + min(max(quickUses/max(p.uses, 1), 1), max(e.settings.Shape.Most, 16))
	if e.plain || cutter.Segments() <= 2*warm {
		return e.run(ctx, p, c)
	}
	var full plan.Segment
	cutter.Cut(&full, 0)
	short, err := e.run(ctx, p, call{warm * full.Length, c.capacity})
	if err != nil {
		return 0, err
	}
	long, err := e.run(ctx, p, call{2 * warm * full.Length, c.capacity})
	return short + (long-short)*(float64(bytes)/float64(warm*full.Length)-1), err
}

func (e *estimator) call(bytes int) call {
	capacity := e.capacity(e.tuner.Protocol(e.collective, int64(bytes)), e.first.Swapped)
	return call{bytes, e.first.Capacity(e.collective, bytes, capacity)}
}

func (e *estimator) cutter(c call) plan.Cutter {
	return e.first.Cutter(plan.IsCut(e.collective), c.bytes, c.capacity)
}

func (e *estimator) run(ctx context.Context, p *program, c call) (t float64, err error) {
	t, ok := e.times[c]
	if !ok {
		if t, err = newMachine(e.model, p, e.cutter(c)).run(ctx); err == nil {
			e.times[c] = t
		}
	}
	return t, err
}

// A symmetry gives the offset from one of so many hosts to another. Plans have it
// if each host does the same with the host at each offset.
type symmetry func(from, to, hosts int) int

func rotation(from, to, hosts int) int { return (to - from + hosts) % hosts }
func reflection(from, to, _ int) int   { return from ^ to }

// findSymmetry compares the first host's plans with those of the second, the middle and the last.
func (e *estimator) findSymmetry() symmetry {
	hosts := len(e.byHost)
	if s := e.settings.Shape; hosts == 1 || s.Most != s.Fewest {
		return nil
	}
	candidates := []symmetry{rotation}
	if hosts&(hosts-1) == 0 {
		candidates = append(candidates, reflection)
	}
	for index, rank := range e.byHost[0] {
		own := e.plan(rank)
		for _, host := range []int{1, hosts / 2, hosts - 1} {
			other := e.plan(e.byHost[host][index])
			if candidates = slices.DeleteFunc(candidates, func(by symmetry) bool {
				return e.digest(own, 0, by) != e.digest(other, host, by)
			}); len(candidates) == 0 {
				return nil
			}
		}
	}
	return candidates[0]
}

// digest sums up a plan as its host sees it. The order of a step's sources does not count.
func (m *model) digest(p *plan.Plan, host int, by symmetry) (digest uint64) {
	word := func(o plan.Operand) uint64 {
		return uint64(by(host, m.hosts[o.Rank], len(m.byHost)))<<32 | uint64(m.seats[o.Rank].index)
	}
	for i := range p.Steps {
		s := &p.Steps[i]
		sum := uint64(s.Stage)<<32 | uint64(s.Count)
		for _, o := range s.Srcs {
			sum += plan.Digest(0, word(o))
		}
		digest = plan.Digest(digest, sum)
		for _, o := range s.Dsts {
			digest = plan.Digest(digest, word(o))
		}
	}
	return digest
}
