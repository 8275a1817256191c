// Package collective tests behaviour through the public API, with all ranks in
// one process. Package conformance tests the results of every call.
package collective

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// large is a number of int32s that no link can hold, so its sender must wait.
const large = 1<<20 + 3

func rankCounts() []int {
	if testing.Short() {
		return []int{1, 2, 3}
	}
	return []int{1, 2, 3, 4, 5, 6, 7, 8, 9}
}

// lastIfShort keeps only the last case under -short.
func lastIfShort[T any](cases ...T) []T {
	if testing.Short() {
		return cases[len(cases)-1:]
	}
	return cases
}

// A method forces one algorithm, or none.
type method string

// methods lists the runtime's own choice, and then each of a collective's algorithms.
func methods(c tuning.Collective) []method {
	all := []method{""}
	for _, a := range c.Algorithms() {
		all = append(all, method(a.String()))
	}
	return all
}

// smallPool makes init quick, since most of its time goes to reserving the pool.
const smallPool = "GOCCL_BUFFSIZE=256K"

// job returns a job of n ranks that uses the method. They are on one host, except that the hierarchy gets two on each host.
func (m method) job(n int, settings ...string) ccltest.Job {
	hosts := strings.Repeat("a", n)
	if string(m) == tuning.Hierarchy.String() {
		hosts = "aabbccdde"[:n]
	}
	return ranks.Job(hosts, append([]string{smallPool, "GOCCL_ALGO=" + string(m)}, settings...)...)
}

// A layout has a letter for each rank, which names its simulated host. A job of n ranks uses the first n.
type layout string

const oneHost layout = ranks.OneHost

var everywhere = ranks.Everywhere[layout]

// repeatDivisor is the factor by which a test repeats less often on TCP, where each repeat takes longer.
func (on layout) repeatDivisor() int {
	if on == oneHost {
		return 1
	}
	return 5
}

// sampleIfShort keeps every fourth case for TCP under -short, and otherwise all.
func sampleIfShort[T any](on layout, cases []T) (kept []T) {
	for i, c := range cases {
		if on == oneHost || !testing.Short() || i%4 == 2 {
			kept = append(kept, c)
		}
	}
	return kept
}

func (on layout) comms(t *testing.T, n int, settings ...string) []*ccl.Comm {
	t.Helper()
	if on == oneHost {
		return ranks.New(t, n, settings...)
	}
	return ranks.On(t, string(on[:n]), settings...)
}

func (on layout) job(n int, settings ...string) ccltest.Job {
	return ranks.Job(string(on[:n]), settings...)
}

// verify makes a checked all-reduce, to show that c works.
func verify(ctx context.Context, c *ccl.Comm) error {
	return oracle.Call{Form: oracle.Form{Collective: tuning.AllReduce}, Type: dtype.I32, Op: ccl.Sum, Count: 1000}.Run(ctx, c)
}

func sum[T ccl.Element](ctx context.Context, c *ccl.Comm, count int) error {
	return ccl.AllReduce(ctx, c, make([]T, count), make([]T, count), ccl.Sum)
}

// reduce returns an all-reduce's result, after checking that every rank has the same bits.
func reduce[T ccl.Element](t *testing.T, job ccltest.Job, op ccl.Op, inputs [][]T) []T {
	t.Helper()
	results := make([][]T, len(inputs))
	job.Run(t, func(ctx context.Context, c *ccl.Comm) error {
		results[c.Rank()] = make([]T, len(inputs[0]))
		return ccl.AllReduce(ctx, c, results[c.Rank()], inputs[c.Rank()], op)
	})
	for rank, result := range results {
		if err := oracle.Same(fmt.Sprint("rank ", rank), result, results[0]); err != nil {
			t.Fatal(err)
		}
	}
	return results[0]
}

// message returns data that differs with the label.
func message(label, count int) []int32 {
	data := make([]int32, count)
	for i := range data {
		data[i] = int32(label<<24 + i)
	}
	return data
}

func anyBits[T ccl.Element](n, count int) [][]T {
	source := rand.NewChaCha8([32]byte{})
	inputs := make([][]T, n)
	for rank := range inputs {
		inputs[rank] = make([]T, count)
		_, _ = source.Read(oracle.Raw(inputs[rank]))
	}
	return inputs
}

func allAre[T ccl.Element](got []T, want T) error {
	return oracle.Same(dtype.Of[T]().String(), got, slices.Repeat([]T{want}, len(got)))
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Error(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(start) > 20*time.Second {
			t.Fatal("never: " + what)
		}
	}
}
