package recovery

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/procs"
)

// serveAnySource has rank 0 print what each receive from any rank gives, until rank 1's message. The other
// ranks send one message, or none, and close when they are released. Rank 0 also keeps a receive open that it never looks at.
func serveAnySource(ctx context.Context, c *ccl.Comm) error {
	fmt.Println("running")
	if c.Rank() != 0 {
		var sends bool
		if _, err := fmt.Scan(&sends); err == nil {
			fmt.Println(ccl.Send(ctx, c, []int{c.Rank()}, 0))
			procs.Hold()
		}
		return c.Close()
	}
	c.Start(ctx, func(g *ccl.Comm) error { return ccl.RecvTagged[int](ctx, g, nil, ccl.AnySource, 9, nil) })
	for sender := []int{0}; sender[0] != 1; {
		err := ccl.Recv(ctx, c, sender, ccl.AnySource)
		if e, ok := errors.AsType[*ccl.Error](err); ok && e.Code == errcode.RankFailed {
			fmt.Println("dead", e.Ranks)
		} else if err != nil {
			return err
		} else {
			fmt.Println("from", sender[0])
		}
	}
	return c.Close()
}

// On eight hosts, rank 0 has no connection to some of the ranks that die.
func TestReceiveFromAnyRankNamesEachDeadRankOnce(t *testing.T) {
	for _, layout := range []string{"aaaaaaaa", "abcdefgh"} {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			all := procs.Pretending(t, layout, recovering, "GOCCL_TIMEOUT=job=1m").Running("any source")
			send := func(rank int) {
				all[rank].Tell(true)
				all[rank].Await("<nil>")
			}
			send(2)
			all[2].Signal(syscall.SIGKILL)
			all[0].Await("from 2")
			all[0].Await("dead [2]")
			for _, rank := range []int{3, 5} {
				all[rank].Signal(syscall.SIGKILL)
				all[0].Await(fmt.Sprintf("dead [%d]", rank))
			}
			// A rank that closes is not dead.
			for _, rank := range []int{4, 6, 7, 1} {
				send(rank)
				all[0].Await(fmt.Sprint("from ", rank))
				procs.Succeed(all[rank])
			}
			procs.Succeed(all[0])
		})
	}
}

const (
	shortMessages = 200
	// longMessage is a number of bytes that waits for its receive.
	longMessage = 300 << 10
)

// dieWhileSending has rank 1 start three long messages, complete many short ones, and wait to be killed.
// Rank 0 then receives from any rank, or first tries to receive the long messages, and prints what it has got.
func dieWhileSending(ctx context.Context, c *ccl.Comm) (err error) {
	fmt.Println("running")
	long := func(g *ccl.Comm) (err error) {
		for range 3 {
			if c.Rank() == 1 {
				err = errors.Join(err, ccl.Send(ctx, g, make([]byte, longMessage), 0))
			} else {
				err = errors.Join(err, ccl.Recv(ctx, g, make([]byte, longMessage), 1))
			}
		}
		return err
	}
	if c.Rank() == 1 {
		c.Start(ctx, long)
		for range shortMessages {
			err = errors.Join(err, ccl.SendTagged(ctx, c, []byte{1}, 0, 1))
		}
		fmt.Println(err)
	}
	var longFirst bool
	if _, ended := fmt.Scan(&longFirst); ended != nil {
		return ccl.Send(ctx, c, []byte{1}, 0)
	}
	if longFirst && !errors.Is(c.Group(ctx, long), errcode.RankFailed) {
		return errors.New("the long messages have not failed")
	}
	var status ccl.Status
	buf := make([]byte, longMessage)
	for got := 0; status.Rank != 2; got++ {
		if err := ccl.RecvUpTo(ctx, c, buf, ccl.AnySource, ccl.AnyTag, &status); errors.Is(err, errcode.RankFailed) {
			fmt.Println("dead after", got)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func TestWholeMessagesComeBeforeTheirSendersDeath(t *testing.T) {
	for _, layout := range []string{"aaa", "abc"} {
		for _, longFirst := range []bool{false, true} {
			t.Run(fmt.Sprint(layout, " ", longFirst), func(t *testing.T) {
				t.Parallel()
				all := procs.Pretending(t, layout, recovering, "GOCCL_TIMEOUT=job=1m").Running("die while sending")
				all[1].Await("<nil>")
				all[1].Signal(syscall.SIGKILL)
				_, _ = all[1].Cmd.Process.Wait()
				all[0].Tell(longFirst)
				all[0].Await(fmt.Sprint("dead after ", shortMessages))
				procs.Succeed(all[2], all[0])
			})
		}
	}
}
