package p2p

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/transport"
)

func TestExchangeOfAnyLength(t *testing.T) {
	eachKindOfLink(t, 2, func(w *world) {
		for _, length := range []int{0, 1, capacity, capacity + 1, eagerLimit, eagerLimit + 1, 100 * capacity} {
			for _, peers := range [][2]int{{1, 0}, {0, 1}} { // With each other, and each with itself.
				sent, got := [2][]byte{noise(0, length), noise(1, length)}, [2][]byte{make([]byte, length), make([]byte, length)}
				var results []*result
				for rank, peer := range peers {
					results = append(results, w.start(w.Context(), rank, args(tuning.Send, sent[rank], peer, 0), args(tuning.Recv, got[rank], peer, 0)))
				}
				w.wantSuccess(results...)
				if !bytes.Equal(got[0], sent[peers[0]]) || !bytes.Equal(got[1], sent[peers[1]]) {
					w.Errorf("%d bytes are wrong", length)
				}
			}
		}
	})
}

func TestTagsOvertakeButEqualOnesKeepTheirOrder(t *testing.T) {
	eachKindOfLink(t, 2, func(w *world) {
		sent, got := [][]byte{noise(0, 1000), noise(1, 1000), noise(2, 1000)}, [][]byte{make([]byte, 1000), make([]byte, 1000), make([]byte, 1000)}
		w.send(0, 1, 5, sent[0])
		w.send(0, 1, 5, sent[1])
		w.send(0, 1, 6, sent[2])
		w.wantSuccess(w.recv(1, 0, 6, got[2]))
		w.wantSuccess(w.recv(1, 0, 5, got[0]), w.recv(1, 0, call.AnyTag, got[1]))
		if !bytes.Equal(bytes.Join(got, nil), bytes.Join(sent, nil)) {
			w.Error("the messages are wrong")
		}
	})
}

// The receive is posted after each number of polls, and so also in the middle of a piece.
func TestReceiveTakesOverAnUnexpectedMessage(t *testing.T) {
	for polls := range 12 {
		eachKindOfLink(t, 2, func(w *world) {
			sent, got := noise(0, 4*capacity), make([]byte, 4*capacity)
			w.send(0, 1, 1, sent)
			w.recv(1, 0, 2, nil)
			for range polls {
				w.matchers[0].Advance(0)
				w.matchers[1].Advance(0)
			}
			w.wantSuccess(w.recv(1, 0, 1, got))
			if !bytes.Equal(got, sent) {
				w.Errorf("after %d polls, the message is wrong", polls)
			}
		})
	}
}

func TestAnySourceTakesTurns(t *testing.T) {
	eachKindOfLink(t, 3, func(w *world) {
		for range plan.MinDepth {
			w.wantSuccess(w.send(1, 0, 7, nil), w.send(2, 0, 8, nil))
		}
		senders := map[call.Envelope]int{}
		for range 3 {
			var from call.Envelope
			a := args(tuning.Recv, nil, call.AnySource, call.AnyTag)
			a.From = &from
			w.wantSuccess(w.start(w.Context(), 0, a))
			senders[from]++
		}
		if senders[call.Envelope{Rank: 1, Tag: 7}] == 0 || senders[call.Envelope{Rank: 2, Tag: 8}] == 0 {
			w.Errorf("the messages came from %v", senders)
		}
	})
}

func TestWrongLengthFailsAllThatIsPending(t *testing.T) {
	eachKindOfLink(t, 2, func(w *world) {
		bystander := w.recv(1, 0, 9, nil)
		w.send(0, 1, 0, make([]byte, 3))
		w.wantError(w.recv(1, 0, 0, make([]byte, 4)), errcode.Mismatch, "recv from rank 0: rank 0 sent 3 × uint8, rank 1 expected 4 × uint8")
		w.wantError(bystander, errcode.Mismatch, "recv from rank 0 with tag 9: the communicator has failed: rank 1's recv from rank 0")
	})
}

func TestMessageOutlivesItsSender(t *testing.T) {
	for _, source := range []int{0, call.AnySource} {
		eachKindOfLink(t, 2, func(w *world) {
			sent, got := noise(0, 2*capacity), make([]byte, 2*capacity)
			w.wantSuccess(w.send(0, 1, 0, sent))
			w.exit(0)
			w.wantSuccess(w.recv(1, source, 0, got))
			if !bytes.Equal(got, sent) {
				w.Error("the message is wrong")
			}
			w.wantError(w.recv(1, source, 0, got), errcode.RankFailed, "exited")
		})
	}
}

func TestWithRecoveryAnExitEndsOnlyItsOwnOperations(t *testing.T) {
	eachKindOfLink(t, 3, func(w *world) {
		w.recovers = true
		toDead, fromDead, fromAny := w.send(0, 2, 0, make([]byte, 10*capacity)), w.recv(0, 2, 0, nil), w.recv(0, call.AnySource, 3, nil)
		w.settle()
		w.exit(2)
		w.wantError(toDead, errcode.RankFailed, "rank 2 exited")
		w.wantError(fromDead, errcode.RankFailed, "rank 2 exited")
		w.wantError(fromAny, errcode.RankFailed, "recv from any rank with tag 3: rank 2 exited")
		fromAny = w.recv(0, call.AnySource, 3, nil)
		w.settle()
		w.wantSuccess(w.send(1, 0, 3, nil), fromAny)
	})
}

func TestSenderDiesInTheMiddleOfAMessage(t *testing.T) {
	eachKindOfLink(t, 2, func(w *world) {
		w.recovers = true
		w.send(0, 1, 0, make([]byte, 10*capacity))
		w.settle()
		w.exit(0)
		for range 2 {
			w.wantError(w.recv(1, 0, 0, make([]byte, 10*capacity)), errcode.RankFailed, "recv from rank 0")
		}
		if w.failure != nil {
			w.Errorf("the communicator has failed: %v", w.failure)
		}
	})
}

func TestEndedContextEndsOnlyAReceiveThatHasNoMessage(t *testing.T) {
	eachKindOfLink(t, 3, func(w *world) {
		ctx, cancel := context.WithCancel(w.Context())
		sent, got := noise(0, 1000*capacity), make([]byte, 1000*capacity)
		cancelled, begun := w.start(ctx, 0, args(tuning.Recv, nil, 2, 0)), w.start(ctx, 0, args(tuning.Recv, got, 1, 0))
		w.send(1, 0, 0, sent)
		for range 10 {
			w.matchers[1].Advance(0)
			w.matchers[0].Advance(0)
		}
		cancel()
		w.matchers[0].Check()
		if !cancelled.ended || begun.ended {
			w.Errorf("the receive without a message has ended: %t; the other: %t", cancelled.ended, begun.ended)
		}
		w.wantError(cancelled, errcode.Aborted, "recv from rank 2: rank 0 gave up: context canceled")
		w.wantSuccess(begun, w.send(2, 0, 0, nil), w.recv(0, 2, 0, nil))
		if !bytes.Equal(got, sent) {
			w.Error("the message is wrong")
		}
	})
}

// Each end takes the fast path or the general one, and the fast path must leave alone what it does not finish.
func TestFastPathMatchesTheGeneralOne(t *testing.T) {
	eachKindOfLink(t, 2, func(w *world) {
		for tag, length := range []int{0, 1, 40, capacity, capacity + 1, 5 * capacity} {
			for _, fast := range [][2]bool{{true, true}, {true, false}, {false, true}} {
				sent, got := noise(byte(tag), length), make([]byte, length)
				var from call.Envelope
				calls := []call.Args{args(tuning.Send, sent, 1, tag), args(tuning.Recv, got, 0, call.AnyTag)}
				calls[1].From = &from
				otherTag := []call.Args{args(tuning.Recv, got, 0, tag+1)}
				var results []*result
				for rank, m := range w.matchers {
					if rank == 1 && m.TryAlone(w.Context(), otherTag, 1) == 1 {
						w.Fatal("a receive has taken a message with another tag")
					}
					done := fast[rank] && m.TryAlone(w.Context(), calls[rank:][:1], 1) == 1
					if want := fast[rank] && length <= capacity && !m.hasConnections; done != want {
						w.Errorf("%d bytes on rank %d: the fast path reports %t", length, rank, done)
					}
					if !done {
						results = append(results, w.start(w.Context(), rank, calls[rank]))
						w.settle()
					}
				}
				w.wantSuccess(results...)
				if !bytes.Equal(got, sent) || from != (call.Envelope{Rank: 0, Tag: tag}) {
					w.Errorf("%d bytes, fast %v: the message from %+v is wrong", length, fast, from)
				}
			}
		}
	})
}

// The link between two live ranks breaks while a message is waiting for its receive.
func TestMessageGivenUpHalfwayIsNotJoinedToTheNext(t *testing.T) {
	eachKindOfLink(t, 2, func(w *world) {
		back, is := w.matchers[1].peers[0].link.(transport.Connection)
		if !is {
			w.Skip("only a connection can break")
		}
		w.recovers = true
		const length = 10 * capacity
		torn := w.start(w.Context(), 0, args(tuning.Send, noise(0, length), 1, 0), args(tuning.Recv, nil, 1, 0))
		w.settle()
		back.Break()
		w.wantError(torn, errcode.Remote, "rank 1")
		next, received := w.send(0, 1, 0, noise(1, length)), w.recv(1, 0, 0, make([]byte, length))
		w.wantError(next, errcode.Remote, "send to rank 1: an earlier message between ranks 0 and 1 was lost halfway")
		w.wantError(received, errcode.Remote, "recv from rank 0")
	})
}

func TestOtherTagsDoNotKeepAReceiveFromBeingChecked(t *testing.T) {
	eachKindOfLink(t, 2, func(w *world) {
		w.recv(0, 1, 1, nil)
		for range 100 {
			w.send(1, 0, 2, nil)
			w.matchers[1].Advance(0)
			if w.matchers[0].Advance(0) == progress.NeedsCheck {
				return
			}
		}
		w.Error("no check has come due")
	})
}

func TestDeathGoesToAReceiveThatTheProgramComesBackFor(t *testing.T) {
	eachKindOfLink(t, 4, func(w *world) {
		w.recovers = true
		open := w.recv(0, call.AnySource, 9, nil)
		open.interest = progress.Ignored
		w.wantSuccess(w.send(2, 0, 1, nil))
		w.exit(2)
		w.closed[3] = true
		w.exit(3)
		w.wantSuccess(w.recv(0, call.AnySource, 1, nil))
		w.wantError(w.recv(0, call.AnySource, 1, nil), errcode.RankFailed, "rank 2 exited")
		next := w.recv(0, call.AnySource, 1, nil)
		w.settle()
		w.wantSuccess(w.send(1, 0, 1, nil), next, w.send(1, 0, 9, nil), open)
	})
}

func TestOpenReceiveFromAClosedRankFailsNothingElse(t *testing.T) {
	eachKindOfLink(t, 3, func(w *world) {
		open := w.recv(1, 0, 9, nil)
		open.interest = progress.Ignored
		w.closed[0] = true
		w.exit(0)
		w.wantError(open, errcode.RankFailed, "rank 0 exited")
		w.wantSuccess(w.send(1, 2, 0, nil), w.recv(2, 1, 0, nil))
	})
}

// Messages of every size and receives with every wildcard are posted and advanced in a random order. Each receive
// must get the message that matching by a plain search would give it.
func TestRandomTrafficKeepsItsOrder(t *testing.T) {
	const messages, tags = 300, 5
	for seed := range uint64(20) {
		eachKindOfLink(t, 2, func(w *world) {
			random := rand.New(rand.NewPCG(seed, 0))
			type planned struct {
				tag  int
				data []byte
			}
			var sends [2][]planned
			var receives [2][]planned // Each has the data that it must get.
			for rank := range sends {
				for i := range messages {
					sends[rank] = append(sends[rank], planned{random.IntN(tags), noise(byte(i), random.IntN(2*eagerLimit))})
				}
				for left := slices.Clone(sends[rank]); len(left) > 0; {
					tag := []int{call.AnyTag, left[random.IntN(len(left))].tag}[min(random.IntN(4), 1)]
					i := slices.IndexFunc(left, func(p planned) bool { return tag == call.AnyTag || p.tag == tag })
					receives[1-rank] = append(receives[1-rank], planned{tag, left[i].data})
					left = slices.Delete(left, i, i+1)
				}
			}
			var results []*result
			var got, want [][]byte
			for len(results) < 4*messages {
				switch rank, action := random.IntN(2), random.IntN(4); {
				case action == 0 && len(sends[rank]) > 0:
					results = append(results, w.send(rank, 1-rank, sends[rank][0].tag, sends[rank][0].data))
					sends[rank] = sends[rank][1:]
				case action == 1 && len(receives[rank]) > 0:
					p := receives[rank][0]
					got, want = append(got, make([]byte, len(p.data))), append(want, p.data)
					results = append(results, w.recv(rank, []int{1 - rank, call.AnySource}[random.IntN(2)], p.tag, got[len(got)-1]))
					receives[rank] = receives[rank][1:]
				default:
					w.matchers[rank].Advance(0)
				}
			}
			w.wantSuccess(results...)
			if !slices.EqualFunc(got, want, bytes.Equal) || w.matchers[0].unexpected.bytes+w.matchers[1].unexpected.bytes != 0 {
				w.Errorf("seed %d: the messages are wrong, or some memory is still counted", seed)
			}
		})
	}
}

// The second receive's context has ended, and its message waits behind the first for longer than the grace.
func TestGraceRunsOnlyWhileTheSenderIsSilent(t *testing.T) {
	for _, silent := range []bool{false, true} {
		eachKindOfLink(t, 2, func(w *world) {
			const length = 1000 * capacity
			ctx, cancel := context.WithCancel(w.Context())
			sender, m := w.matchers[1], w.matchers[0]
			w.send(1, 0, 0, make([]byte, length))
			w.send(1, 0, 0, make([]byte, length))
			w.recv(0, 1, 0, make([]byte, length))
			second := w.start(ctx, 0, args(tuning.Recv, make([]byte, length), 1, 0))
			for range 10 {
				sender.Advance(0)
				m.Advance(0)
			}
			cancel()
			m.Check()
			second.movedAt -= tuning.MatchedGrace.Duration()
			if silent {
				m.peers[1].heardAt -= tuning.MatchedGrace.Duration()
			}
			m.Check()
			if w.settle(); !second.ended || second.err != nil != silent || w.failure != nil != silent {
				w.Errorf("silent %t: the receive gave %v, and the communicator %v", silent, second.err, w.failure)
			}
		})
	}
}

func TestFullBufferDoesNotHideAnExitedRanksMessages(t *testing.T) {
	eachKindOfLink(t, 2, func(w *world) {
		w.matchers[0].UnexpectedMax = 1
		last := w.recv(0, 1, 2, nil)
		w.wantSuccess(w.send(1, 0, 1, nil), w.send(1, 0, 1, nil), w.send(1, 0, 2, nil))
		if last.ended {
			w.Error("the receive has got past a full buffer")
		}
		w.exit(1)
		w.wantSuccess(last, w.recv(0, 1, 1, nil), w.recv(0, 1, 1, nil))
	})
}
