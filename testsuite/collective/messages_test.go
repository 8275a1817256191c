package collective

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// eager is the most int32s that are sent before their receive.
const eager = int(tuning.EagerLimit) / 4

func sendAll(ctx context.Context, c *ccl.Comm, messages, count, peer, tag int) (err error) {
	for i := 0; i < messages && err == nil; i++ {
		err = ccl.SendTagged(ctx, c, message(i%100, count), peer, tag)
	}
	return err
}

func expectAll(ctx context.Context, c *ccl.Comm, messages, count, peer, tag int) (err error) {
	for i := 0; i < messages && err == nil; i++ {
		err = expect(ctx, c, i%100, count, peer, tag)
	}
	return err
}

func startRecv(ctx context.Context, c *ccl.Comm, buf []int32, peer, tag int) *ccl.Work {
	return c.Start(ctx, func(g *ccl.Comm) error { return ccl.RecvTagged(ctx, g, buf, peer, tag, nil) })
}

// The long messages are more than any socket holds.
func TestManySendsComeBeforeAnyReceive(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		on.job(3).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			other, err := c.Split(ctx, 0, 0)
			if err != nil {
				return err
			}
			defer other.Close()
			next, previous := (c.Rank()+1)%3, (c.Rank()+2)%3
			for _, between := range []func(context.Context) error{context.Context.Err, c.Barrier, other.Barrier} {
				for _, size := range [][2]int{{5, 2}, {3000, 2}, {80, eager}} {
					messages, count := size[0], size[1]
					if err := errors.Join(sendAll(ctx, c, messages, count, next, 0), between(ctx), expectAll(ctx, c, messages, count, previous, 0)); err != nil {
						return err
					}
				}
			}
			return nil
		})
	})
}

func TestSendsDoNotNeedTheirReceiverToBeInACall(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 2)
		check(t, sendAll(t.Context(), comms[0], 1000, 2, 1, 0), sendAll(t.Context(), comms[0], 80, eager, 1, 1))
		check(t, expectAll(t.Context(), comms[1], 80, eager, 0, 1), expectAll(t.Context(), comms[1], 1000, 2, 0, 0))
	})
}

// It is not parallel, since it measures the process's allocations.
func TestLongMessagesWaitAtTheirSender(t *testing.T) {
	const messages, count = 64, 1 << 20
	for _, on := range []layout{oneHost, "ab"} {
		ctx, comms := t.Context(), on.comms(t, 2)
		data, got := message(7, count), make([]int32, count)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		var sends []*ccl.Work
		for range messages {
			sends = append(sends, startSend(ctx, comms[0], data, 1, 1))
		}
		check(t, ccl.SendTagged(ctx, comms[0], []byte{1}, 1, 2), ccl.RecvTagged(ctx, comms[1], []byte{0}, 0, 2, nil))
		runtime.ReadMemStats(&after)
		if bytes := after.TotalAlloc - before.TotalAlloc; bytes >= 4*count || slices.ContainsFunc(sends, (*ccl.Work).Test) {
			t.Errorf("%s: %d bytes were allocated, or a send has ended before its receive", on, bytes)
		}
		for range messages {
			clear(got)
			check(t, ccl.RecvTagged(ctx, comms[1], got, 0, 1, nil), oracle.Same("message", got, data))
		}
		check(t, waitAll(sends...))
	}
}

func TestUnexpectedMessagesHaveALimit(t *testing.T) {
	const fitting, all, count = 200, 400, 1024 // 1 MiB holds more than the first and fewer than the second.
	everywhere(t, func(t *testing.T, on layout) {
		on.job(2, "GOCCL_UNEXPECTED_MAX=1MiB").Run(t, func(ctx context.Context, c *ccl.Comm) error {
			if c.Rank() == 0 {
				return errors.Join(sendAll(ctx, c, fitting, count, 1, 1), sendAll(ctx, c, 1, 1, 1, 2), sendAll(ctx, c, all, count, 1, 1), sendAll(ctx, c, 1, 1, 1, 2), c.Barrier(ctx))
			}
			check(t, expect(ctx, c, 0, 1, 0, 2), expectAll(ctx, c, fitting, count, 0, 1))
			ranks.Want(t, expect(ctx, c, 0, 1, 0, 2), errcode.OutOfMemory, []int{1}, "GOCCL_UNEXPECTED_MAX", "rank 0 has sent more")
			return errors.Join(expectAll(ctx, c, all, count, 0, 1), expect(ctx, c, 0, 1, 0, 2), c.Barrier(ctx))
		})
	})
}

// Rank 0 sends far more than the limit while rank 1 is waiting for rank 2, whose messages come out of order.
func TestFastSenderWaitsAndHoldsUpNoOther(t *testing.T) {
	const messages, count = 2000, 1024
	everywhere(t, func(t *testing.T, on layout) {
		on.job(3, "GOCCL_UNEXPECTED_MAX=1MiB").Run(t, func(ctx context.Context, c *ccl.Comm) error {
			switch c.Rank() {
			case 0:
				return sendAll(ctx, c, messages, count, 1, 0)
			case 2:
				time.Sleep(100 * time.Millisecond)
				return errors.Join(sendAll(ctx, c, 10, count, 1, 1), sendAll(ctx, c, 1, 1, 1, 2))
			}
			startRecv(ctx, c, nil, ccl.AnySource, 9)
			return errors.Join(expect(ctx, c, 0, 1, 2, 2), expectAll(ctx, c, 10, count, 2, 1), expectAll(ctx, c, messages, count, 0, 0))
		})
	})
}

// Short messages fill more than half of rank 0's buffer. The frames of long messages in both directions come behind them.
func TestLongMessagesPassAHalfFullBuffer(t *testing.T) {
	const short, count = 9, 16 << 10
	everywhere(t, func(t *testing.T, on layout) {
		on.job(2, "GOCCL_UNEXPECTED_MAX=1MiB").Run(t, func(ctx context.Context, c *ccl.Comm) error {
			sent, got := startSend(ctx, c, message(c.Rank(), large), 1-c.Rank(), 1), make([]int32, large)
			if c.Rank() == 1 {
				return errors.Join(sendAll(ctx, c, short, count, 0, 2), expect(ctx, c, 0, large, 0, 1), c.Barrier(ctx), sent.Wait(), c.Barrier(ctx))
			}
			check(t, c.Barrier(ctx))
			received := startRecv(ctx, c, got, 1, 1)
			return errors.Join(c.Barrier(ctx), sent.Wait(), received.Wait(), oracle.Same("message", got, message(1, large)), expectAll(ctx, c, short, count, 1, 2))
		})
	})
}

func TestMatchedMessageBehindAFullBufferNamesTheLimit(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		ctx, comms := t.Context(), on.comms(t, 2, "GOCCL_UNEXPECTED_MAX=1MiB")
		startSend(ctx, comms[1], message(0, large), 0, 1)
		for range 100 {
			startSend(ctx, comms[1], message(0, eager), 0, 2)
		}
		// The first receive fills the buffer, and ends alone.
		ranks.Want(t, expect(ctx, comms[0], 0, 1, 1, 3), errcode.OutOfMemory, []int{0})
		ranks.Want(t, expect(ctx, comms[0], 0, large, 1, 1), errcode.OutOfMemory, []int{0}, "GOCCL_UNEXPECTED_MAX")
	})
}

// Rank 0 is in Close, waiting for rank 2, which waits until rank 1 has sent rank 0 more than a socket holds.
func TestClosingRankStillDrains(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		on.job(3).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			switch c.Rank() {
			case 0:
				sent := startSend(ctx, c, message(0, large), 2, 0)
				return errors.Join(c.Close(), sent.Wait())
			case 1:
				return errors.Join(sendAll(ctx, c, 100, eager, 0, 0), sendAll(ctx, c, 1, 1, 2, 0))
			}
			return errors.Join(expect(ctx, c, 0, 1, 1, 0), expect(ctx, c, 0, large, 0, 0))
		})
	})
}

func TestEndedContextEndsOnlyItsReceive(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 2)
		bystander := startRecv(t.Context(), comms[1], nil, 0, 1)
		short, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		for range 2 { // The second time, the deadline has passed already.
			err := expect(short, comms[1], 0, 5, 0, 0)
			ranks.WantCode(t, err, errcode.Timeout, "recv from rank 0")
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%v is no deadline", err)
			}
		}
		cancelled, cancel := context.WithCancel(t.Context())
		work := startRecv(cancelled, comms[1], make([]int32, 5), ccl.AnySource, 0)
		cancel()
		check(t, sendAll(t.Context(), comms[0], 1, 5, 1, 0))
		ranks.Want(t, work.Wait(), errcode.Aborted, []int{1}, "recv from any rank")

		check(t, expect(t.Context(), comms[1], 0, 5, 0, 0))
		check(t, sendAll(t.Context(), comms[0], 1, 0, 1, 1), bystander.Wait())
		ranks.Must(t, comms, func(c *ccl.Comm) error { return verify(t.Context(), c) })
	})
}

// Deadlines run out at every stage of a message, and none may be lost or repeated.
func TestPollingWithDeadlinesLosesNoMessage(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		on.job(2).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			random := rand.New(rand.NewPCG(1, uint64(c.Rank())))
			for i := range 90 {
				count, pause := []int{1, eager, 4 * eager}[i%3], time.Duration(random.IntN(1000))*time.Microsecond
				if c.Rank() == 0 {
					time.Sleep(pause)
					check(t, ccl.Send(ctx, c, message(i, count), 1))
					continue
				}
				got, err := make([]int32, count), context.DeadlineExceeded
				for ; errors.Is(err, context.DeadlineExceeded); pause += 50 * time.Microsecond {
					poll, cancel := context.WithTimeout(ctx, pause/2)
					err = ccl.Recv(poll, c, got, 0)
					cancel()
					if failure := c.Report().Comms[0].Failure; failure != "" {
						return errors.New(failure)
					}
				}
				check(t, err, oracle.Same("message", got, message(i, count)))
			}
			return nil
		})
	})
}

func TestOpenReceiveHasNoTimeoutUntilItIsAwaited(t *testing.T) {
	const job = 300 * time.Millisecond
	everywhere(t, func(t *testing.T, on layout) {
		ctx, comms := t.Context(), on.comms(t, 2, fmt.Sprint("GOCCL_TIMEOUT=job=", job))
		ignored, tested := startRecv(ctx, comms[1], nil, 0, 1), startRecv(ctx, comms[1], nil, 0, 2)
		for start := time.Now(); time.Since(start) < 2*job; time.Sleep(time.Millisecond) {
			if tested.Test() {
				t.Fatal(tested.Wait())
			}
		}
		// Selecting on the channel is no wait either while the rank is making other calls.
		selected := startRecv(ctx, comms[1], nil, 0, 3)
		for start := time.Now(); time.Since(start) < 2*job; time.Sleep(time.Millisecond) {
			if done(selected) {
				t.Fatal(selected.Wait())
			}
			check(t, sendAll(ctx, comms[1], 1, 1, 1, 0), expect(ctx, comms[1], 0, 1, 1, 0))
		}
		<-selected.Done()
		ranks.Want(t, selected.Wait(), errcode.Timeout, []int{0}, "the job timeout")
		ranks.Want(t, ignored.Wait(), errcode.Timeout, []int{0})
	})
}

func TestCloseCancelsReceivesAndFailsNobody(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		ctx, comms := t.Context(), on.comms(t, 4)
		blocked := waitIn(t, comms[0], func() error { return expect(ctx, comms[0], 0, 1, ccl.AnySource, 0) })
		open, leftOver := startRecv(ctx, comms[0], nil, 1, 9), startRecv(ctx, comms[1], nil, 0, 9)
		check(t, comms[0].Close())
		ranks.Want(t, open.Wait(), errcode.Aborted, []int{0}, "recv from rank 1 with tag 9: rank 0 closed its communicator")
		ranks.Want(t, <-blocked, errcode.Aborted, []int{0})
		ranks.WantCode(t, expect(ctx, comms[0], 0, 1, 1, 0), errcode.InvalidUsage, "closed")

		eventually(t, "the receive from the closed rank ends", leftOver.Test)
		ranks.Want(t, leftOver.Wait(), errcode.RankFailed, []int{0})
		check(t, sendAll(ctx, comms[1], 1, 1, 2, 0), expect(ctx, comms[2], 0, 1, 1, 0))

		// An exchange that both ends have started still completes.
		ranks.Must(t, comms[2:], func(c *ccl.Comm) error {
			got, peer := make([]int32, large), 5-c.Rank()
			work := c.Start(ctx, func(g *ccl.Comm) error { return ccl.SendRecv(ctx, g, message(c.Rank(), large), peer, got, peer) })
			return errors.Join(c.Close(), work.Wait(), oracle.Same("message", got, message(peer, large)))
		})
	})
}

func TestGoroutinesSendReceiveAndMakeCollectivesAtOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		messages := 500 / on.repeatDivisor()
		on.job(3).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			next, previous := (c.Rank()+1)%3, (c.Rank()+2)%3
			var goroutines sync.WaitGroup
			for tag, count := range []int{1, 100, eager + 1} {
				goroutines.Go(func() { check(t, sendAll(ctx, c, messages, count, next, tag)) })
				goroutines.Go(func() { check(t, expectAll(ctx, c, messages, count, ccl.AnySource, tag)) })
			}
			goroutines.Go(func() {
				for i := range messages {
					got := make([]int32, 3)
					exchange := func(g *ccl.Comm) error {
						return ccl.SendRecvTagged(ctx, g, message(i%100, 3), next, 9, got, previous, 9)
					}
					check(t, c.Start(ctx, exchange).Wait(), c.Group(ctx, exchange), oracle.Same("exchange", got, message(i%100, 3)))
				}
			})
			defer goroutines.Wait()
			for range messages / 5 {
				if err := errors.Join(verify(ctx, c), startSum(ctx, c, nil, nil).Wait()); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func TestMessageOfUnknownLength(t *testing.T) {
	counts := []int{0, 3, eager, large}
	everywhere(t, func(t *testing.T, on layout) {
		on.job(2).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			for tag, count := range counts {
				if c.Rank() == 0 {
					check(t, sendAll(ctx, c, 2, count, 1, tag))
					continue
				}
				want := ccl.Status{Rank: 0, Tag: tag, Count: count, Bytes: 4 * count, Type: dtype.I32}
				var probed, tooLong, received ccl.Status
				check(t, c.Probe(ctx, ccl.AnySource, ccl.AnyTag, &probed), expect(ctx, c, 0, probed.Count, probed.Rank, probed.Tag))
				buf := slices.Repeat([]int32{-1}, count+2)
				if tooLong = want; count > 0 {
					tooLong = ccl.Status{}
					ranks.Want(t, ccl.RecvUpTo(ctx, c, buf[:count-1], 0, tag, &tooLong), errcode.Mismatch, []int{0, 1}, fmt.Sprintf("has room for %d × int32", count-1))
				}
				check(t, ccl.RecvUpTo(ctx, c, buf, 0, ccl.AnyTag, &received), oracle.Same("message", buf, append(message(1, count), -1, -1)))
				if probed != want || tooLong != want || received != want {
					t.Errorf("got %+v, %+v and %+v, want %+v", probed, tooLong, received, want)
				}
			}
			return verify(ctx, c)
		})
	})
}

func TestOnlyRecvUpToTakesAShorterMessage(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for phrase, receive := range map[string]func(*ccl.Comm) error{
			"expected 4 × int32":           func(c *ccl.Comm) error { return expect(t.Context(), c, 0, 4, 0, 0) },
			"expected at most 4 × float32": func(c *ccl.Comm) error { return ccl.RecvUpTo(t.Context(), c, make([]float32, 4), 0, 0, nil) },
		} {
			comms := on.comms(t, 2)
			check(t, sendAll(t.Context(), comms[0], 1, 3, 1, 0))
			ranks.Want(t, receive(comms[1]), errcode.Mismatch, []int{0, 1}, "rank 0 sent 3 × int32", phrase)
		}
	})
}

// BenchmarkPendingReceives shows the time that each takes.
func TestHundredThousandReceivesInAnyOrder(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		messages := 100_000 / on.repeatDivisor()
		order := rand.New(rand.NewPCG(1, 2)).Perm(messages)
		on.job(2).Run(t, func(ctx context.Context, c *ccl.Comm) (err error) {
			got := make([]int32, messages)
			// First the receives come before the messages, and then the reverse.
			for _, sendsFirst := range []bool{false, true} {
				if c.Rank() == 0 && !sendsFirst || c.Rank() == 1 && sendsFirst {
					err = errors.Join(err, c.Barrier(ctx))
				}
				var works []*ccl.Work
				for i := 0; i < messages && err == nil; i++ {
					if c.Rank() == 0 {
						err = ccl.SendTagged(ctx, c, []int32{int32(order[i])}, 1, order[i])
					} else {
						works = append(works, startRecv(ctx, c, got[i:][:1], []int{0, ccl.AnySource}[i%2], i))
					}
				}
				if c.Rank() == 1 && !sendsFirst || c.Rank() == 0 && sendsFirst {
					err = errors.Join(err, c.Barrier(ctx))
				}
				if err = errors.Join(err, waitAll(works...)); err == nil && c.Rank() == 1 {
					err = oracle.Same("messages", got, message(0, messages))
				}
				clear(got)
			}
			return err
		})
	})
}

func TestHaloExchange(t *testing.T) {
	const n = 4
	everywhere(t, func(t *testing.T, on layout) {
		on.job(n).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			line := []int{ccl.NoPeer, 0, 1, 2, 3, ccl.NoPeer}
			left, right := line[c.Rank()], line[c.Rank()+2]
			for _, count := range []int{0, 1, 1000, eager, large} {
				for way := range 4 {
					out, in := message(c.Rank(), count), message(c.Rank(), count)
					if way&1 != 0 {
						in = out
					}
					exchange := func(g *ccl.Comm) error { return ccl.SendRecv(ctx, g, out, right, in, left) }
					if way&2 != 0 {
						check(t, c.Group(ctx, exchange))
					} else {
						check(t, exchange(c))
					}
					check(t, oracle.Same("halo", in, message(max(c.Rank()-1, 0), count)))
				}
			}
			status := ccl.Status{Count: 7}
			check(t, ccl.RecvUpTo(ctx, c, []int32{1}, ccl.NoPeer, 0, &status), ccl.SendRecv[int32](ctx, c, nil, ccl.NoPeer, nil, ccl.NoPeer))
			if want := (ccl.Status{Rank: ccl.NoPeer, Tag: ccl.AnyTag, Type: dtype.I32}); status != want {
				t.Errorf("got %+v, want %+v", status, want)
			}
			return nil
		})
	})
}

func TestSendRecvRefusesBuffersThatPartlyOverlap(t *testing.T) {
	buf := make([]int32, 3)
	ranks.Want(t, ccl.SendRecv(t.Context(), ranks.New(t, 1)[0], buf[:2], 0, buf[1:], 0), errcode.InvalidArgument, []int{0}, "overlaps")
}
