// Package platform tests what every system must do. It uses nothing but Go's
// standard library to start processes, so it runs anywhere, and on Linux also with the tag portable.
package platform

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/checkpoint"
)

// The variables that tell a child what to be.
const (
	roleVariable = "PLATFORM_TEST_ROLE"
	idVariable   = "PLATFORM_TEST_ID"
	dirVariable  = "PLATFORM_TEST_DIR"
)

var roles = map[string]func(context.Context, *ccl.Comm) error{
	"exercise": exercise,
	"lose":     loseTheLast,
	"leave":    leaveEarly,
	"rollback": rollBack,
}

func TestMain(m *testing.M) {
	role := roles[os.Getenv(roleVariable)]
	if role == nil {
		os.Exit(m.Run())
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	c, err := join(ctx)
	if err == nil {
		err = errors.Join(role(ctx, c), c.Close())
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func join(ctx context.Context) (*ccl.Comm, error) {
	text := os.Getenv(idVariable)
	if text == "" {
		return ccl.Init(ctx)
	}
	var id ccl.UniqueID
	if err := id.UnmarshalText([]byte(text)); err != nil {
		return nil, err
	}
	rank, _ := strconv.Atoi(os.Getenv("GOCCL_RANK"))
	size, _ := strconv.Atoi(os.Getenv("GOCCL_SIZE"))
	return ccl.InitRank(ctx, size, id, rank)
}

func series(length, factor int) []int64 {
	s := make([]int64, length)
	for i := range s {
		s[i] = int64((i + 1) * factor)
	}
	return s
}

func same(what string, got, want []int64) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s of %d elements is wrong", what, len(want))
	}
	return nil
}

// sum checks an all-reduce in buf among the first ranks.
func sum(ctx context.Context, c *ccl.Comm, buf []int64, ranks int) error {
	copy(buf, series(len(buf), c.Rank()+1))
	if err := ccl.AllReduce(ctx, c, buf, buf, ccl.Sum); err != nil {
		return err
	}
	return same("the sum", buf, series(len(buf), ranks*(ranks+1)/2))
}

// exercise makes collectives, transfers and a split, with messages from none to more than a socket holds.
func exercise(ctx context.Context, c *ccl.Comm) error {
	next, last := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size()
	for _, length := range []int{0, 1, 1000, 1 << 20} {
		mine, got, all := series(length, c.Rank()), make([]int64, length), make([]int64, length*c.Size())
		if err := errors.Join(sum(ctx, c, got, c.Size()), ccl.AllGather(ctx, c, all, mine)); err != nil {
			return err
		}
		sent := c.Start(ctx, func(g *ccl.Comm) error { return ccl.Send(ctx, g, mine, next) })
		if err := errors.Join(ccl.Recv(ctx, c, got, last), sent.Wait(), same("the message", got, series(length, last)),
			same("the gathered block", all[next*length:][:length], series(length, next))); err != nil {
			return err
		}
	}
	half, err := c.Split(ctx, c.Rank()%2, -c.Rank())
	if err != nil {
		return err
	}
	buf, err := ccl.Alloc[int64](c, 1<<18)
	if err != nil {
		return err
	}
	return errors.Join(sum(ctx, half, buf, half.Size()), half.Close(), sum(ctx, c, buf, c.Size()), ccl.Free(buf), c.Barrier(ctx))
}

// loseTheLast has the last rank exit without closing. The others go on, by recovery or else by Shrink.
func loseTheLast(ctx context.Context, c *ccl.Comm) error {
	last, buf := c.Size()-1, make([]int64, 1000)
	if err := sum(ctx, c, buf, c.Size()); err != nil {
		return err
	}
	// The last rank must know that no other still needs it.
	if c.Rank() == last {
		for peer := range last {
			if err := ccl.Recv(ctx, c, buf, peer); err != nil {
				return err
			}
		}
		os.Exit(0)
	}
	err := ccl.Send(ctx, c, buf, last)
	if err == nil || os.Getenv("GOCCL_RECOVERY_ENABLE") != "" {
		err = sum(ctx, c, buf, last)
		if os.Getenv("GOCCL_RECOVERY_ENABLE") != "" {
			return err
		}
	}
	if e, ok := errors.AsType[*ccl.Error](err); !ok || e.Code != errcode.RankFailed || !slices.Equal(e.Ranks, []int{last}) {
		return fmt.Errorf("got %w, want the failure of rank %d", err, last)
	}
	rest, err := c.Shrink(ctx)
	if err != nil {
		return err
	}
	return errors.Join(sum(ctx, rest, buf, last), rest.Close())
}

// leaveEarly has the root close and exit straight after its broadcast.
func leaveEarly(ctx context.Context, c *ccl.Comm) error {
	buf := series(1<<20, 1-c.Rank())
	return errors.Join(ccl.Broadcast(ctx, c, buf, 0), same("the broadcast", buf, series(len(buf), 1)))
}

// rollBack has each rank save one step more than the rank before it.
func rollBack(ctx context.Context, c *ccl.Comm) error {
	store, err := checkpoint.Open(fmt.Sprint(os.Getenv(dirVariable), string(os.PathSeparator), "rank", c.Rank()))
	if err != nil {
		return err
	}
	defer store.Close()
	for step := range 2 + c.Rank() {
		if err := store.Save(ctx, step, checkpoint.Named("w", series(1<<15, step))); err != nil {
			return err
		}
	}
	state := make([]int64, 1<<15)
	_, err = store.Rollback(ctx, c, checkpoint.Named("w", state))
	return errors.Join(err, same("the state", state, series(len(state), 1)), store.Prune(1))
}
