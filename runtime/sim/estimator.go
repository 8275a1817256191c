package sim

import (
	"context"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// effort says how much to simulate. Its unit is one use of a route, by a step on a segment.
type effort struct {
	// quick is the effort of a run above which an approximation is worth using.
	quick int
	// filling is the most effort that a run may spend on filling a plan's pipeline.
	filling int
	// sweep is the budget of all runs together. Beyond it, only the chosen algorithms are simulated.
	sweep int
}

var defaultEffort = effort{quick: 1 << 18, filling: 1 << 20, sweep: 14 << 20}

const (
	// driftSegments is how long Pairwise slows down, as its ranks fall out of step and meet at NICs.
	driftSegments = 4
	// A dense program is run on a full segment and on one that is this many times shorter.
	// The sizes between the two are interpolated.
	shortDivisor = 64
	// closeEnough is the ratio of two bounds on a time at which a run is not needed.
	closeEnough = 1.1
)

// estimator times one algorithm at any size. It approximates in two ways: it runs only one
// host if all do the same, and it extrapolates from a few segments if a call has many.
type estimator struct {
	*model
	collective tuning.Collective
	algorithm  tuning.Algorithm

	first          *plan.Plan // rank 0's, for what all plans share
	guess          int        // the whole program's uses, as estimated from a few ranks
	whole, oneHost *program   // whole is made on first use, and oneHost only if there is a symmetry
	runs           map[call]outcome
}

// call holds all that decides a call's time.
type call struct{ bytes, capacity int }

func (m *model) newEstimator(ctx context.Context, c tuning.Collective, a tuning.Algorithm) (e *estimator, err error) {
	e = &estimator{model: m, collective: c, algorithm: a, runs: map[call]outcome{}}
	e.first = e.plan(0)
	e.guess = len(m.hosts) * min(usesOf(e.first), usesOf(e.plan(len(m.hosts)/3)), usesOf(e.plan(len(m.hosts)-1)))
	if by := e.findSymmetry(); by != nil && !e.plain {
		e.oneHost, err = e.compile(ctx, by)
	}
	return e, err
}

func (e *estimator) plan(rank int) *plan.Plan {
	return algo.Build(algo.Request{Collective: e.collective, Algorithm: e.algorithm, Rank: rank, Hosts: e.hosts, Nodes: e.nodes})
}

// uses returns the effort of one segment, as far as it is known.
func (e *estimator) uses() int {
	if e.oneHost != nil {
		return e.oneHost.uses
	}
	return e.guess
}

// time returns the nanoseconds of a call on a buffer, or on blocks, of the given size.
// It returns ErrSlow if that would take more effort than allowed.
func (e *estimator) time(ctx context.Context, bytes, allowed int) (float64, error) {
	if e.first.MessageChunks > e.settings.MaxMessageChunks {
		return 0, errNoRoom
	}
	c := e.call(bytes)
	p, err := e.program(ctx, c, allowed)
	if err != nil {
		return 0, err
	}
	full := e.fullSegment(e.call(maxBytes))
	if e.isDense(p) && e.segments(c) == 1 && bytes > full.bytes/shortDivisor && bytes < full.bytes {
		// The time is at most on the line between two sizes, and at least the busiest part's share.
		short := call{full.bytes / shortDivisor, full.capacity}
		o, err := e.run(ctx, p, []call{short, full}, allowed)
		if err != nil {
			return 0, err
		}
		most := o[0].end + (o[1].end-o[0].end)*float64(bytes-short.bytes)/float64(full.bytes-short.bytes)
		if least := max(o[0].end, o[1].busiest*float64(bytes)/float64(full.bytes)); most <= closeEnough*least {
			return most, nil
		}
	}
	calls, combine := e.method(p, c)
	outcomes, err := e.run(ctx, p, calls, allowed)
	if err != nil {
		return 0, err
	}
	return combine(outcomes), nil
}

// run returns each call's outcome. It simulates those that it has not seen before, if the allowed effort covers them all.
func (e *estimator) run(ctx context.Context, p *program, calls []call, allowed int) (_ []outcome, err error) {
	cost := 0
	for i, c := range calls {
		if e.first.MessageChunks == 1 && c.bytes <= c.capacity {
			c.capacity = max(c.bytes, 1) // More capacity would change nothing, so such calls share a run.
			calls[i] = c
		}
		if _, ok := e.runs[c]; !ok {
			cost += p.cost(e.segments(c))
		}
	}
	if cost > allowed {
		return nil, ErrSlow
	}
	e.spent += cost
	outcomes := make([]outcome, len(calls))
	for i, c := range calls {
		if _, ok := e.runs[c]; !ok {
			if outcomes[i], err = newMachine(e.model, p, e.segmenter(c)).run(ctx); err != nil {
				return nil, err
			}
			e.runs[c] = outcomes[i]
		}
		outcomes[i] = e.runs[c]
	}
	return outcomes, nil
}

// program returns the one to run for a call: the one-host program, unless the whole one is quick.
func (e *estimator) program(ctx context.Context, c call, allowed int) (_ *program, err error) {
	switch {
	case e.oneHost != nil && e.oneHost.uses*len(e.byHost) > e.effort.quick/e.segments(c):
		return e.oneHost, nil
	case e.whole != nil:
		return e.whole, nil
	case e.guess > maxUses:
		return nil, errTooLarge
	case e.guess > allowed/3: // It has to be compiled, and run at least once.
		return nil, ErrSlow
	}
	if e.whole, err = e.compile(ctx, nil); err != nil {
		e.guess = maxUses + 1
		return nil, err
	}
	e.spent += e.whole.cost(1)
	return e.whole, nil
}

// method returns the calls to run in place of one, and how their outcomes give its time.
func (e *estimator) method(p *program, c call) ([]call, func([]outcome) float64) {
	segmenter := e.segmenter(c)
	segments := segmenter.NumSegments()
	uses := max(p.uses, 1)
	// This many segments fill the stages, and keep all of a host's ranks busy unless that takes long.
	warm := 2*p.stages + min(max(e.effort.quick/uses, 1), max(e.settings.Placement.MaxLocal, 16))
	warm = min(warm, max(e.effort.filling/uses, 1))
	if e.algorithm == tuning.Pairwise {
		warm = max(warm, driftSegments)
	}
	var full, last plan.Segment
	segmenter.Segment(&full, 0)
	segmenter.Segment(&last, segments-1)
	switch {
	case e.plain || segments == 1:
	case e.isDense(p):
		// Its segments hardly overlap.
		return []call{{full.Length, c.capacity}, {max(last.Length, full.Length/shortDivisor), c.capacity}}, func(o []outcome) float64 {
			return float64(segments-1)*o[0].end + o[1].end
		}
	case segments > 2*warm:
		times := float64(c.bytes) / float64(warm*full.Length)
		return []call{{warm * full.Length, c.capacity}, {2 * warm * full.Length, c.capacity}}, func(o []outcome) float64 {
			// Until the stages are full, latency can hide the work that more segments add.
			return max(o[0].end+(o[1].end-o[0].end)*(times-1), o[1].busiest*times/2)
		}
	}
	return []call{c}, func(o []outcome) float64 { return o[0].end }
}

// isDense reports whether one segment takes long to run, and has all ranks wait for each other.
func (e *estimator) isDense(p *program) bool {
	return !e.plain && 2*p.uses > e.effort.filling && p.uses >= len(e.hosts)*(len(e.hosts)-1) &&
		p.stages == 0 && !e.collective.IsOneWay() && e.algorithm != tuning.Pairwise
}

// fullSegment returns a call as long as the first segment of c.
func (e *estimator) fullSegment(c call) call {
	var first plan.Segment
	segmenter := e.segmenter(c)
	segmenter.Segment(&first, 0)
	return call{first.Length, c.capacity}
}

func (e *estimator) call(bytes int) call {
	capacity := e.capacity(e.tuner.Protocol(e.collective, int64(bytes)), e.first.AllPingPong)
	remotePair := len(e.hosts) == 2 && (e.settings.Placement.Hosts == 2 || e.settings.LocalTCP)
	return call{bytes, e.first.Capacity(e.collective, bytes, capacity, remotePair)}
}

func (e *estimator) segmenter(c call) plan.Segmenter {
	return e.first.Segmenter(plan.IsPartitioned(e.collective), c.bytes, c.capacity)
}

func (e *estimator) segments(c call) int {
	segmenter := e.segmenter(c)
	return segmenter.NumSegments()
}
