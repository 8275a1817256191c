package ccl_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
)

type call func(ctx context.Context, c *ccl.Comm) error

// wantBoth has rank i of two make calls[i], and checks that each gets an error with the given code and text.
func wantBoth(t *testing.T, calls [2]call, code errcode.Code, text string) {
	t.Helper()
	comms, err := ccl.InitAll(t.Context(), len(calls))
	if err != nil {
		t.Fatal(err)
	}
	var errs [len(calls)]error
	var ranks sync.WaitGroup
	for rank, c := range comms {
		ranks.Go(func() { errs[rank] = calls[rank](t.Context(), c) })
	}
	ranks.Wait()
	for rank, err := range errs {
		if !errors.Is(err, code) || !strings.Contains(err.Error(), text) {
			t.Errorf("rank %d got %v, want %q", rank, err, text)
		}
		if err := comms[rank].Close(); err != nil {
			t.Error(err)
		}
	}
}

func allToAll[T ccl.Element](count int) call {
	return func(ctx context.Context, c *ccl.Comm) error {
		return ccl.AllToAll(ctx, c, make([]T, 2*count), make([]T, 2*count))
	}
}

func allToAllV[T ccl.Element](count int) call {
	return func(ctx context.Context, c *ccl.Comm) error {
		counts := []int{count, count}
		return ccl.AllToAllV(ctx, c, make([]T, 2*count), make([]T, 2*count), counts, counts)
	}
}

func TestMismatchTellsVVariantsApart(t *testing.T) {
	allGather := func(ctx context.Context, c *ccl.Comm) error {
		return ccl.AllGather(ctx, c, make([]int32, 8), make([]int32, 4))
	}
	allGatherV := func(ctx context.Context, c *ccl.Comm) error {
		return ccl.AllGatherV(ctx, c, make([]int32, 8), make([]int32, 4), []int{4, 4})
	}
	for text, calls := range map[string][2]call{
		"all-to-all #1: rank 0 passed 4 × int32, rank 1 passed uneven blocks of int32":                  {allToAll[int32](4), allToAllV[int32](4)},
		"all-to-all #1: rank 0 passed 0 × int32, rank 1 passed uneven blocks of int32":                  {allToAll[int32](0), allToAllV[int32](0)},
		"all-to-all #1: rank 0 passed uneven blocks of float32, rank 1 passed uneven blocks of int32":   {allToAllV[float32](4), allToAllV[int32](4)},
		"all-gather #1: rank 0 passed 4 × int32, rank 1 passed 8 × int32 in uneven blocks":              {allGather, allGatherV},
		"rank 0 called all-gather with 4 × int32, rank 1 called all-to-all with uneven blocks of int32": {allGather, allToAllV[int32](4)},
	} {
		wantBoth(t, calls, errcode.Mismatch, text)
	}
}
