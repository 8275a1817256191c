// Command farm finds the primes below a million, although a worker is killed on the way. Rank 0
// hands out ranges of numbers, and gives a dead worker's range to another:
//
//	go build -o /tmp/farm ./docs/examples/farm
//	go run ./tools/goccl run -n 4 --grace 1m -- /tmp/farm
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
)

const (
	master    = 0
	limit     = 1_000_000
	taskWidth = 10_000
)

var victim = flag.Int("victim", 2, "the worker that is killed in its first task, or -1 for none")

// A task asks for the primes from From up to, but not including, To. The zero task tells a worker to stop.
type task struct{ From, To int }

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	c, err := ccl.Init(ctx, ccl.WithParam("GOCCL_RECOVERY_ENABLE", "true"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if c.Rank() == master {
		return lead(ctx, c)
	}
	return work(ctx, c)
}

func lead(ctx context.Context, c *ccl.Comm) error {
	var waiting []task
	for from := 0; from < limit; from += taskWidth {
		waiting = append(waiting, task{from, from + taskWidth})
	}
	var idle []int
	for worker := 1; worker < c.Size(); worker++ {
		idle = append(idle, worker)
	}
	assigned := map[int]task{} // by worker
	primes, found := make([]int, taskWidth), 0

	for len(waiting) > 0 || len(assigned) > 0 {
		for ; len(waiting) > 0 && len(idle) > 0; idle = idle[1:] {
			err := ccl.Send(ctx, c, waiting[:1], idle[0])
			if err == nil {
				assigned[idle[0]], waiting = waiting[0], waiting[1:]
			} else if deadRanks(err) == nil {
				return err
			}
		}
		if len(assigned) == 0 {
			return errors.New("no worker is left")
		}
		// The number of primes in a range is not known in advance.
		var result ccl.Status
		err := ccl.RecvUpTo(ctx, c, primes, ccl.AnySource, 0, &result)
		if err == nil {
			found += result.Count
			delete(assigned, result.Rank)
			idle = append(idle, result.Rank)
		} else if deadRanks(err) == nil {
			return err
		}
		for _, worker := range deadRanks(err) {
			if lost, ok := assigned[worker]; ok {
				fmt.Printf("worker %d died, so %d to %d go to another\n", worker, lost.From, lost.To)
				waiting = append(waiting, lost)
				delete(assigned, worker)
			}
		}
	}
	fmt.Printf("there are %d primes below %d\n", found, limit)
	for _, worker := range idle {
		if err := ccl.Send(ctx, c, []task{{}}, worker); err != nil && deadRanks(err) == nil {
			return err
		}
	}
	return nil
}

// deadRanks returns the ranks whose death is the cause of err, if any.
func deadRanks(err error) []int {
	if e, ok := errors.AsType[*ccl.Error](err); ok && e.Code == errcode.RankFailed {
		return e.Ranks
	}
	return nil
}

func work(ctx context.Context, c *ccl.Comm) error {
	for next := make([]task, 1); ; {
		if err := ccl.Recv(ctx, c, next, master); err != nil || next[0] == (task{}) {
			return err
		}
		if c.Rank() == *victim {
			die()
		}
		if err := ccl.Send(ctx, c, next[0].primes(), master); err != nil {
			return err
		}
	}
}

func (t task) primes() (primes []int) {
	for n := max(t.From, 2); n < t.To; n++ {
		divisor := 2
		for divisor*divisor <= n && n%divisor != 0 {
			divisor++
		}
		if divisor*divisor > n {
			primes = append(primes, n)
		}
	}
	return primes
}

// die kills this process, as kill -9 does.
func die() {
	self, err := os.FindProcess(os.Getpid())
	if err == nil {
		err = self.Kill()
	}
	log.Fatal(err)
}
