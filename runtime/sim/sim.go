// Package sim runs goccl's plans in virtual time on a described cluster, to say
// what a collective would cost there and which algorithm goccl would choose.
// Nothing that it returns is measured. Its manual is docs/simulator.md.
package sim

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/topo"
)

// Cluster describes hosts that are alike, on a switch that is never the limit.
// All fields but Hosts may be zero.
type Cluster struct {
	// Hosts gives each rank's host, by any number that the ranks of one host share.
	Hosts []int
	// Hardware has each host's NUMA nodes and NICs. Without it there is one of each.
	Hardware *topo.Host
	// Speed is each NIC's, in bits per second each way. It overrides Hardware's.
	// Without either, it is that of tuning.TCP, as is Latency.
	Speed int64
	// Latency is one way between two hosts.
	Latency time.Duration
	// MTU sets how many packets a message takes. It overrides Hardware's. Without either, it is 1500.
	MTU int
	// Efficiency is the share of Speed that TCP's payload gets, in place of what follows from MTU.
	Efficiency float64
}

// Result is the simulated outcome of one call by one algorithm.
type Result struct {
	// Bytes is the size of the buffer, or of all ranks' blocks together.
	Bytes     int64
	Algorithm tuning.Algorithm
	// Chosen marks the algorithm that goccl would use at this size.
	Chosen bool
	// Time runs from when all ranks start until the last has finished. It is 0 if
	// the algorithm does not fit GOCCL_BUFFSIZE, or has too many steps to simulate.
	Time time.Duration
	// BusBandwidth is in bytes per second, as nccl-tests define it.
	BusBandwidth float64
}

const (
	element = dtype.F32
	// mostBytes leaves room for arithmetic in an int.
	mostBytes = min(1<<40, math.MaxInt>>2)
)

// Run simulates a collective of float32 with root 0, and returns a Result for
// each size and, within it, each of collective.Algorithms. A size is rounded down
// to whole elements or blocks, and left out if that makes it equal to the one before.
//
// The parameters of this process hold, as they would in a job. An error about
// them or the arguments matches errcode.InvalidArgument by errors.Is.
func Run(ctx context.Context, c Cluster, collective tuning.Collective, sizes []int64) ([]Result, error) {
	if ctx == nil {
		return nil, invalid("the context is nil")
	}
	values, err := config.Load(nil)
	if err != nil {
		return nil, invalid("%w", err)
	}
	m, err := newModel(c, values)
	if err != nil {
		return nil, err
	}
	return m.sweep(ctx, collective, sizes)
}

// argumentError also matches errcode.InvalidArgument.
type argumentError struct{ error }

func (e argumentError) Unwrap() []error { return []error{errcode.InvalidArgument, e.error} }

func invalid(format string, args ...any) error { return argumentError{fmt.Errorf(format, args...)} }

func (m *model) sweep(ctx context.Context, c tuning.Collective, sizes []int64) ([]Result, error) {
	algorithms := c.Algorithms()
	if len(algorithms) == 0 {
		return nil, invalid("%v has no algorithms to simulate", c)
	}
	blocks := int64(1)
	if !plan.IsCut(c) {
		blocks = int64(len(m.hosts))
	}
	var results []Result
	for _, size := range sizes {
		if size < 0 || size > mostBytes {
			return nil, invalid("a size is %d bytes, but must be from 0 to %d", size, int64(mostBytes))
		}
		if size -= size % (blocks * int64(element.Size())); len(results) > 0 && results[len(results)-1].Bytes == size {
			continue
		}
		for _, a := range algorithms {
			results = append(results, Result{Bytes: size, Algorithm: a, Chosen: a == m.tuner.Algorithm(c, size/blocks, element)})
		}
	}
	// One algorithm at a time, so that only its plans are held.
	for first, a := range algorithms {
		e := m.newEstimator(c, a)
		for i := first; i < len(results); i += len(algorithms) {
			r := &results[i]
			nanoseconds, err := e.time(ctx, int(r.Bytes/blocks))
			if errors.Is(err, errTooLarge) {
				break
			} else if err != nil {
				return nil, err
			}
			nanoseconds = min(max(nanoseconds, 1), math.MaxInt64/2)
			r.Time = time.Duration(math.Round(nanoseconds))
			r.BusBandwidth = float64(r.Bytes) * busFactor(c, float64(len(m.hosts))) / r.Time.Seconds()
		}
	}
	return results, nil
}

func busFactor(c tuning.Collective, ranks float64) float64 {
	switch {
	case c == tuning.AllReduce:
		return 2 * (ranks - 1) / ranks
	case plan.IsCut(c):
		return 1
	}
	return (ranks - 1) / ranks
}
