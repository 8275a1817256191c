// Command solver solves Poisson's equation on a square by conjugate gradients. Each rank
// holds a strip of the grid, and exchanges the strip's edge rows with its neighbours:
//
//	go build -o /tmp/solver ./docs/examples/solver
//	go run ./tools/goccl run -n 4 -- /tmp/solver
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"slices"

	"github.com/goccl/goccl/runtime/ccl"
)

const tolerance = 1e-10 // of the residual, relative to the first

var width = flag.Int("width", 200, "the points along each side of the grid")

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	c, err := ccl.Init(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if *width < c.Size() {
		return fmt.Errorf("%d ranks cannot share %d rows", c.Size(), *width)
	}
	s := newStrip(c, *width)

	// The right-hand side is made from a known solution, so that the answer can be checked.
	exact, b := s.vector(), s.vector()
	for i := range s.own(exact) {
		s.own(exact)[i] = math.Sin(float64(s.firstRow*s.width + i))
	}
	if err := s.multiply(ctx, b, exact); err != nil {
		return err
	}
	x, iterations, err := s.solve(ctx, b)
	if err != nil {
		return err
	}

	worst := []float64{0}
	for i, value := range s.own(x) {
		worst[0] = max(worst[0], math.Abs(value-s.own(exact)[i]))
	}
	if err := ccl.Reduce(ctx, c, worst, worst, ccl.Max, 0); err != nil {
		return err
	}
	if c.Rank() == 0 {
		fmt.Printf("solved in %d iterations; the largest error is %.1e\n", iterations, worst[0])
	}
	return nil
}

// strip is one rank's rows of the grid. Its vectors have a halo row above and below those.
type strip struct {
	c                     *ccl.Comm
	width, firstRow, rows int
	above, below          int // the neighbouring ranks
}

func newStrip(c *ccl.Comm, width int) *strip {
	first, end := width*c.Rank()/c.Size(), width*(c.Rank()+1)/c.Size()
	s := &strip{c: c, width: width, firstRow: first, rows: end - first, above: c.Rank() - 1, below: c.Rank() + 1}
	// At the edges of the grid the halo stays 0, which is the boundary condition.
	if first == 0 {
		s.above = ccl.NoPeer
	}
	if end == width {
		s.below = ccl.NoPeer
	}
	return s
}

func (s *strip) vector() []float64                { return make([]float64, (s.rows+2)*s.width) }
func (s *strip) row(v []float64, i int) []float64 { return v[i*s.width:][:s.width] }
func (s *strip) own(v []float64) []float64        { return v[s.width:][:s.rows*s.width] }

// multiply applies the five-point Laplacian to v, after filling v's halo.
func (s *strip) multiply(ctx context.Context, product, v []float64) error {
	if err := ccl.SendRecv(ctx, s.c, s.row(v, 1), s.above, s.row(v, s.rows+1), s.below); err != nil {
		return err
	}
	if err := ccl.SendRecv(ctx, s.c, s.row(v, s.rows), s.below, s.row(v, 0), s.above); err != nil {
		return err
	}
	for i := s.width; i < (s.rows+1)*s.width; i++ {
		product[i] = 4*v[i] - v[i-s.width] - v[i+s.width]
		if i%s.width > 0 {
			product[i] -= v[i-1]
		}
		if i%s.width < s.width-1 {
			product[i] -= v[i+1]
		}
	}
	return nil
}

// dot returns the dot product over the whole grid. All ranks get the same bits, so they all stop at the same iteration.
func (s *strip) dot(ctx context.Context, u, v []float64) (float64, error) {
	sum := []float64{0}
	for i, value := range s.own(u) {
		sum[0] += value * s.own(v)[i]
	}
	err := ccl.AllReduce(ctx, s.c, sum, sum, ccl.Sum)
	return sum[0], err
}

func (s *strip) solve(ctx context.Context, b []float64) (x []float64, iterations int, err error) {
	x, residual, direction, product := s.vector(), slices.Clone(b), slices.Clone(b), s.vector()
	first, err := s.dot(ctx, residual, residual)
	if err != nil {
		return nil, 0, err
	}
	for squared := first; squared > first*tolerance*tolerance; iterations++ {
		if err := s.multiply(ctx, product, direction); err != nil {
			return nil, 0, err
		}
		curvature, err := s.dot(ctx, direction, product)
		if err != nil {
			return nil, 0, err
		}
		for i := range x {
			x[i] += squared / curvature * direction[i]
			residual[i] -= squared / curvature * product[i]
		}
		next, err := s.dot(ctx, residual, residual)
		if err != nil {
			return nil, 0, err
		}
		for i := range direction {
			direction[i] = residual[i] + next/squared*direction[i]
		}
		squared = next
	}
	return x, iterations, nil
}
