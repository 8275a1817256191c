package collective

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

var messageCounts = []int{0, 1, 5000, large}

func startSend(ctx context.Context, c *ccl.Comm, buf []int32, peer, tag int) *ccl.Work {
	return c.Start(ctx, func(g *ccl.Comm) error { return ccl.SendTagged(ctx, g, buf, peer, tag) })
}

// expect receives the message with this label.
func expect(ctx context.Context, c *ccl.Comm, label, count, peer, tag int) error {
	got := make([]int32, count)
	if err := ccl.RecvTagged(ctx, c, got, peer, tag, nil); err != nil {
		return err
	}
	return oracle.Same(fmt.Sprint("message ", label), got, message(label, count))
}

func waitAll(works ...*ccl.Work) (err error) {
	for _, w := range works {
		err = errors.Join(err, w.Wait())
	}
	return err
}

// With one rank, it sends to itself.
func TestStartSendThenRecvOnBothSides(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for n := 1; n <= 3; n++ {
			on.job(n).Run(t, func(ctx context.Context, c *ccl.Comm) error {
				next, previous := (c.Rank()+1)%n, (c.Rank()+n-1)%n
				for _, count := range messageCounts {
					work := startSend(ctx, c, message(c.Rank(), count), next, 0)
					if err := errors.Join(expect(ctx, c, previous, count, previous, 0), work.Wait()); err != nil {
						return err
					}
				}
				return nil
			})
		}
	})
}

func TestStartRecvThenSendOnBothSides(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for n := 1; n <= 2; n++ {
			on.job(n).Run(t, func(ctx context.Context, c *ccl.Comm) error {
				peer, got := n-1-c.Rank(), make([]int32, large)
				work := c.Start(ctx, func(g *ccl.Comm) error { return ccl.Recv(ctx, g, got, peer) })
				return errors.Join(ccl.Send(ctx, c, message(c.Rank(), large), peer), work.Wait(), oracle.Same("got", got, message(peer, large)))
			})
		}
	})
}

func TestTagsAreReceivedOutOfOrder(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		tags := []int{0, 7, math.MaxInt32}
		for n := 1; n <= 2; n++ {
			for _, count := range sampleIfShort(on, messageCounts) {
				on.job(n).Run(t, func(ctx context.Context, c *ccl.Comm) error {
					// Two messages for each tag, which keep their order.
					peer := n - 1 - c.Rank()
					var works []*ccl.Work
					for label := range 2 * len(tags) {
						works = append(works, startSend(ctx, c, message(label, count), peer, tags[label%len(tags)]))
					}
					for i, tag := range slices.Backward(tags) {
						if err := errors.Join(expect(ctx, c, i, count, peer, tag), expect(ctx, c, i+len(tags), count, peer, tag)); err != nil {
							return err
						}
					}
					return waitAll(works...)
				})
			}
		}
	})
}

func TestReceiveOvertakesManyMessages(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		const messages = 500
		on.job(2).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			if c.Rank() == 0 {
				return c.Group(ctx, func(g *ccl.Comm) (err error) {
					for tag := range messages {
						err = errors.Join(err, ccl.SendTagged(ctx, g, message(tag, tag), 1, tag))
					}
					return err
				})
			}
			for tag := messages - 1; tag >= 0; tag-- {
				if err := expect(ctx, c, tag, tag, 0, tag); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func TestAnySourceAndAnyTag(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		const n, each = 4, 3
		for _, count := range []int{1, 100_000} {
			on.job(n).Run(t, func(ctx context.Context, c *ccl.Comm) error {
				var works []*ccl.Work
				for tag := range each {
					works = append(works, startSend(ctx, c, message(c.Rank()*each+tag, count), 0, tag))
				}
				nextTag, got := make([]int, n), make([]int32, count)
				for i := 0; c.Rank() == 0 && i < n*each; i++ {
					var from ccl.Envelope
					if err := ccl.RecvTagged(ctx, c, got, ccl.AnySource, ccl.AnyTag, &from); err != nil {
						return err
					}
					if from.Tag != nextTag[from.Rank] {
						return fmt.Errorf("got %+v, want tag %d from that rank", from, nextTag[from.Rank])
					}
					nextTag[from.Rank]++
					if err := oracle.Same(fmt.Sprintf("%+v", from), got, message(from.Rank*each+from.Tag, count)); err != nil {
						return err
					}
				}
				return waitAll(works...)
			})
		}
	})
}

func TestAnySourceMatchesOnlyItsTag(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms, ctx := on.comms(t, 3), t.Context()
		got, from := make([]int32, 10), ccl.Envelope{}
		other := startSend(ctx, comms[1], message(1, 10), 0, 0)
		work := comms[0].Start(ctx, func(g *ccl.Comm) error { return ccl.RecvTagged(ctx, g, got, ccl.AnySource, 5, &from) })
		check(t, ccl.SendTagged(ctx, comms[2], message(2, 10), 0, 5), work.Wait(), oracle.Same("got", got, message(2, 10)))
		if from != (ccl.Envelope{Rank: 2, Tag: 5}) {
			t.Errorf("the envelope is %+v", from)
		}
		check(t, ccl.Recv(ctx, comms[0], got, ccl.AnySource), other.Wait(), oracle.Same("got", got, message(1, 10)))
	})
}

func TestP2PAndCollectivesDoNotWaitForEachOther(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		on.job(2).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			barrier := func(g *ccl.Comm) error { return g.Barrier(ctx) }
			if c.Rank() == 0 {
				// A send passes a collective that cannot complete yet, and then the other way round.
				first := c.Start(ctx, barrier)
				err := errors.Join(ccl.Send(ctx, c, message(1, large), 1), first.Wait())
				second := startSend(ctx, c, message(2, large), 1, 0)
				return errors.Join(err, verify(ctx, c), second.Wait())
			}
			return errors.Join(expect(ctx, c, 1, large, 0, 0), barrier(c), verify(ctx, c), expect(ctx, c, 2, large, 0, 0))
		})
	})
}

func TestP2PInAGroupRunsBesideItsCollectives(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		on.job(2).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			if c.Rank() == 0 {
				return c.Group(ctx, func(g *ccl.Comm) error {
					return errors.Join(ccl.SendTagged(ctx, g, message(1, large), 1, 1), g.Barrier(ctx), ccl.SendTagged(ctx, g, message(2, large), 1, 2))
				})
			}
			return errors.Join(expect(ctx, c, 2, large, 0, 2), c.Barrier(ctx), expect(ctx, c, 1, large, 0, 1))
		})
	})
}

func TestSenderMayCloseStraightAway(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		for _, count := range messageCounts {
			on.job(2).Run(t, func(ctx context.Context, c *ccl.Comm) error {
				if c.Rank() == 0 {
					return errors.Join(ccl.Send(ctx, c, message(1, count), 1), c.Close())
				}
				return expect(ctx, c, 1, count, 0, 0)
			})
		}
	})
}

func TestClosedPeerFailsOnlyP2PCallsThatNeedIt(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		ctx := t.Context()
		for name, call := range map[string]func(*ccl.Comm) error{
			"recv": func(c *ccl.Comm) error { return ccl.Recv(ctx, c, make([]int32, 1), 2) },
			"send": func(c *ccl.Comm) error { return ccl.Send(ctx, c, make([]int32, large), 2) },
		} {
			t.Run(name, func(t *testing.T) {
				comms := on.comms(t, 3)
				check(t, comms[2].Close())
				for _, source := range []int{0, ccl.AnySource} {
					work := startSend(ctx, comms[0], message(1, large), 1, 0)
					check(t, expect(ctx, comms[1], 1, large, source, 0), work.Wait())
				}
				ranks.Want(t, call(comms[0]), errcode.RankFailed, []int{2}, "rank 2 closed")
			})
		}
	})
}

func TestAnySourceFailsOnceNobodyIsLeft(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 2, "GOCCL_TIMEOUT=job=30s")
		check(t, comms[1].Close())
		ranks.WantCode(t, ccl.Recv(t.Context(), comms[0], []int8{0}, ccl.AnySource), errcode.RankFailed)
	})
}

func TestRecvTimesOutNamingThePeer(t *testing.T) {
	everywhere(t, func(t *testing.T, on layout) {
		comms := on.comms(t, 3, "GOCCL_TIMEOUT=job=100ms")
		ranks.Want(t, ccl.Recv(t.Context(), comms[0], []int8{0}, 2), errcode.Timeout, []int{2}, "GOCCL_TIMEOUT")
	})
}
