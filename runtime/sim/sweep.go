package sim

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/plan"
)

const (
	element = dtype.F32
	// maxBytes leaves room for arithmetic in an int.
	maxBytes = min(1<<40, math.MaxInt>>2)
)

// Besides ErrSlow, these are why an algorithm is skipped.
var (
	errNoRoom   = errors.New("does not fit " + string(param.BuffSize))
	errTooLarge = errors.New("has too many messages for the simulator to hold")
)

// sweep spends its effort on the chosen algorithms, and then on the others from the cheapest up.
func (m *model) sweep(ctx context.Context, s Sweep) ([]Result, error) {
	results, err := m.rows(s)
	if err != nil {
		return nil, err
	}
	var estimators []*estimator
	for _, a := range s.Collective.Algorithms() {
		e, err := m.newEstimator(ctx, s.Collective, a)
		if err != nil {
			return nil, err
		}
		estimators = append(estimators, e)
	}
	slices.SortStableFunc(estimators, func(x, y *estimator) int { return cmp.Compare(x.uses(), y.uses()) })
	for _, chosen := range []bool{true, false} {
		for _, e := range estimators {
			for i := range results {
				if r := &results[i]; r.Algorithm == e.algorithm && r.Chosen == chosen {
					if err := e.fill(ctx, r, chosen || s.Slow); err != nil {
						return nil, err
					}
				}
			}
			if !chosen {
				e.whole = nil // This frees its memory for the next algorithm.
			}
		}
	}
	return results, nil
}

// rows returns a sweep's results without their times.
func (m *model) rows(s Sweep) (results []Result, err error) {
	c := s.Collective
	if len(c.Algorithms()) == 0 {
		return nil, fault.Invalidf("%v has no algorithms to simulate", c)
	}
	for _, size := range s.Sizes {
		if size < 0 || size > maxBytes {
			return nil, fault.Invalidf("a size is %d bytes, but must be from 0 to %d", size, int64(maxBytes))
		}
		size -= size % (m.blocks(c) * int64(element.Size()))
		if len(results) > 0 && results[len(results)-1].Bytes == size {
			continue
		}
		chosen := m.tuner.Algorithm(c, size/m.blocks(c), element, dtype.Sum)
		for _, a := range c.Algorithms() {
			results = append(results, Result{Bytes: size, Algorithm: a, Chosen: a == chosen})
		}
	}
	return results, nil
}

// blocks returns how many blocks make up a Result's size.
func (m *model) blocks(c tuning.Collective) int64 {
	if plan.IsPartitioned(c) {
		return 1
	}
	return int64(len(m.hosts))
}

// fill gives a result its time, or the reason why it has none.
func (e *estimator) fill(ctx context.Context, r *Result, slow bool) error {
	allowed := math.MaxInt
	if !slow {
		allowed = max(e.effort.sweep-e.spent, e.effort.quick)
	}
	nanoseconds, err := e.time(ctx, int(r.Bytes/e.blocks(e.collective)), allowed)
	skipped := errors.Is(err, ErrSlow) || errors.Is(err, errNoRoom) || errors.Is(err, errTooLarge)
	switch {
	case skipped && r.Chosen:
		return fault.Invalidf("%v of %d bytes on %d ranks goes by %v, which %w", e.collective, r.Bytes, len(e.hosts), r.Algorithm, err)
	case skipped:
		r.Skipped = err
	case err != nil:
		return err
	case nanoseconds >= math.MaxInt64:
		return fault.Invalidf("%v of %d bytes by %v would take centuries on this cluster", e.collective, r.Bytes, r.Algorithm)
	default:
		r.Time = time.Duration(math.Round(max(nanoseconds, 1)))
		r.BusBandwidth = float64(r.Bytes) * busFactor(e.collective, float64(len(e.hosts))) / r.Time.Seconds()
	}
	return nil
}

func busFactor(c tuning.Collective, ranks float64) float64 {
	switch {
	case c == tuning.AllReduce:
		return 2 * (ranks - 1) / ranks
	case plan.IsPartitioned(c):
		return 1
	}
	return (ranks - 1) / ranks
}
