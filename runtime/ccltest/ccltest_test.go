package ccltest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
)

// recorder is a test that notes how it was ended.
type recorder struct {
	testing.TB
	fatal   string
	skipped atomic.Bool
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.fatal = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func (r *recorder) SkipNow() {
	r.skipped.Store(true)
	runtime.Goexit()
}

func (r *recorder) Skipped() bool { return r.skipped.Load() }

// run returns once the job has ended the test or returned, and checks that it closed every rank.
func (r *recorder) run(job ccltest.Job, f func(context.Context, *ccl.Comm) error) {
	r.Helper()
	comms, done := make(chan *ccl.Comm, 16), make(chan struct{})
	go func() {
		defer close(done)
		job.Run(r, func(ctx context.Context, c *ccl.Comm) error {
			comms <- c
			return f(ctx, c)
		})
	}()
	<-done
	close(comms)
	for c := range comms {
		if err := c.Barrier(r.Context()); !errors.Is(err, errcode.InvalidUsage) {
			r.Errorf("rank %d is not closed: %v", c.Rank(), err)
		}
	}
}

func (r *recorder) want(phrases ...string) {
	r.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(r.fatal, phrase) {
			r.Errorf("%q lacks %q", r.fatal, phrase)
		}
	}
}

func TestEveryRankRuns(t *testing.T) {
	got := make([]int32, 3)
	ccltest.Run(t, len(got), func(ctx context.Context, c *ccl.Comm) error {
		return ccl.AllReduce(ctx, c, got[c.Rank():c.Rank()+1], []int32{1 << c.Rank()}, ccl.Sum)
	})
	if !slices.Equal(got, []int32{7, 7, 7}) {
		t.Errorf("got %v", got)
	}
}

// A mesh keeps its innermost axis on one host, which shows where the ranks are.
func TestRanksAreOnTheirHosts(t *testing.T) {
	ccltest.Job{Hosts: []string{"a", "b", "a", "b"}}.Run(t, func(ctx context.Context, c *ccl.Comm) error {
		mesh, err := ccl.NewMesh(ctx, c, ccl.Axis{Name: "across", Size: 2}, ccl.Axis{Name: "within", Size: 2})
		if err != nil {
			return err
		}
		defer mesh.Close()
		within, err := mesh.Comm("within")
		if err != nil {
			return err
		}
		got := make([]int8, 2)
		err = ccl.AllGather(ctx, within, got, []int8{int8(c.Rank())})
		if first := int8(c.Rank() % 2); !slices.Equal(got, []int8{first, first + 2}) {
			t.Errorf("rank %d shares a host with %v", c.Rank(), got)
		}
		return err
	})
}

func TestFirstFailureIsReported(t *testing.T) {
	for phrase, fail := range map[string]func(context.Context, *ccl.Comm) error{
		"wrong result": func(context.Context, *ccl.Comm) error { return errors.New("wrong result") },
		"panic: oops":  func(context.Context, *ccl.Comm) error { panic("oops") },
		"ended early":  func(context.Context, *ccl.Comm) error { runtime.Goexit(); return nil },
		"closed first": func(ctx context.Context, c *ccl.Comm) error {
			err := c.Close()
			<-ctx.Done() // another rank has ended
			return errors.Join(errors.New("closed first"), err)
		},
		"invalid-argument": func(ctx context.Context, c *ccl.Comm) error {
			err := ccl.AllReduce(ctx, c, []int8{1}, nil, ccl.Sum)
			<-ctx.Done()
			return err
		},
	} {
		t.Run(phrase, func(t *testing.T) {
			r := &recorder{TB: t}
			r.run(ccltest.Job{Size: 4}, func(ctx context.Context, c *ccl.Comm) error {
				switch c.Rank() {
				case 2:
					return fail(ctx, c)
				case 3:
					<-ctx.Done()
					return ctx.Err()
				}
				return c.Barrier(context.Background())
			})
			r.want("ccltest: rank 2: ", phrase)
		})
	}
}

func TestFailureStopsCallsOnOtherCommunicators(t *testing.T) {
	r := &recorder{TB: t}
	r.run(ccltest.Job{Size: 3}, func(ctx context.Context, c *ccl.Comm) error {
		sub, err := c.Split(ctx, 0, 0)
		if err != nil {
			return err
		}
		t.Cleanup(func() { _ = sub.Close() })
		if c.Rank() == 1 {
			return errors.New("wrong result")
		}
		return sub.Barrier(ctx)
	})
	r.want("rank 1: wrong result")
}

func TestRankThatReturnsEarlyIsNamed(t *testing.T) {
	r := &recorder{TB: t}
	r.run(ccltest.Job{Size: 2}, func(ctx context.Context, c *ccl.Comm) error {
		if c.Rank() == 1 {
			return nil
		}
		return c.Barrier(ctx)
	})
	r.want("ccltest: rank 0: ", "rank 1 closed")
}

func TestRankMaySkip(t *testing.T) {
	r := &recorder{TB: t}
	r.run(ccltest.Job{Size: 2}, func(ctx context.Context, c *ccl.Comm) error {
		if c.Rank() == 1 {
			r.SkipNow()
		}
		return c.Barrier(ctx)
	})
	if r.fatal != "" || !r.Skipped() {
		t.Errorf("the test ended with %q", r.fatal)
	}
}

func TestBadJobRunsNothing(t *testing.T) {
	two := []string{"a", "b"}
	for phrase, job := range map[string]ccltest.Job{
		"at least 1":     {},
		"size 3":         {Size: 3, Hosts: two},
		"GOCCL_PROTO":    {Size: 2, Options: []ccl.Option{ccl.WithParam("GOCCL_PROTO", "fast")}},
		"GOCCL_ALGO":     {Hosts: two, Options: []ccl.Option{ccl.WithParam("GOCCL_ALGO", "fast")}},
		"GOCCL_BUFFSIZE": {Hosts: slices.Repeat(two, 5), Options: []ccl.Option{ccl.WithParam("GOCCL_BUFFSIZE", "8K")}},
	} {
		r := &recorder{TB: t}
		r.run(job, func(context.Context, *ccl.Comm) error {
			t.Errorf("%s: a rank ran", phrase)
			return nil
		})
		r.want(phrase)
	}
}
