package p2p

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/progress"
	"github.com/goccl/goccl/runtime/internal/team"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/transporttest"
)

// A link of the tests carries capacity bytes at a time.
const (
	capacity      = 64
	eagerLimit    = 4 * capacity
	unexpectedMax = 1 << 20
)

// fakeGroup is a membership that all ranks share, and that has no timeouts.
type fakeGroup struct {
	recovers bool
	failure  *fault.Error
	exits    map[int]*fault.Error
	closed   map[int]bool // The exits that are no deaths.
}

func (g *fakeGroup) ErrorFlag() bool                   { return g.failure != nil || len(g.exits) > 0 }
func (g *fakeGroup) AsyncError() *fault.Error          { return g.failure }
func (g *fakeGroup) PeerExit(rank int) *fault.Error    { return g.exits[rank] }
func (g *fakeGroup) Recovers() bool                    { return g.recovers }
func (g *fakeGroup) Exits() int                        { return len(g.exits) }
func (*fakeGroup) SetAwaited(transport.Channel, []int) {}
func (*fakeGroup) ConnectAll()                         {}
func (*fakeGroup) AskToDrain(int)                      {}

func (g *fakeGroup) PeerDeath(rank int) *fault.Error {
	if g.closed[rank] {
		return nil
	}
	return g.exits[rank]
}

// fakeCommunicator has the links of one rank.
type fakeCommunicator struct{ links transport.Links }

func (c fakeCommunicator) OpenLinks() transport.Set        { return transport.Set{c.links} }
func (fakeCommunicator) Protocol(int, int) tuning.Protocol { return tuning.Simple }
func (fakeCommunicator) CallsEnded() uint64                { return 0 }

func (*fakeGroup) Remaining(ctx context.Context, _ *membership.Timer) time.Duration {
	if ctx.Err() != nil {
		return 0
	}
	return time.Hour
}

func (*fakeGroup) Check(ctx context.Context, _ *membership.Timer, c membership.Call) *fault.Error {
	return fault.From(ctx.Err()).InCall(c.Name).Blaming(c.Blame(true).Ranks...)
}

func (g *fakeGroup) Fail(err *fault.Error) *fault.Error {
	g.failure = cmp.Or(g.failure, err)
	return g.failure
}

func (g *fakeGroup) ExplainLoss(l *transport.Lost, name any) *fault.Error {
	return cmp.Or(g.exits[l.Peer], fault.New(errcode.Remote, "%v", l)).InCall(name)
}

// world is ranks that one goroutine advances.
type world struct {
	*testing.T
	fakeGroup
	fabric   *transporttest.Fabric
	matchers []*Matcher
}

func eachKindOfLink(t *testing.T, size int, test func(w *world)) {
	for _, connections := range []bool{false, true} {
		t.Run(fmt.Sprint("connections ", connections), func(t *testing.T) {
			w := &world{T: t, fakeGroup: fakeGroup{exits: map[int]*fault.Error{}, closed: map[int]bool{}}}
			w.fabric = transporttest.NewFabric(transporttest.Options{Capacity: capacity, Depth: plan.MinDepth, Connections: connections})
			for rank := range size {
				m := new(Matcher)
				m.Init(Config{
					Leader: new(team.Leader), Relax: func() time.Duration { return 0 }, Rank: rank, Size: size, Communicator: fakeCommunicator{w.fabric.Links(rank)}, Group: &w.fakeGroup, Timeouts: &w.fakeGroup, Status: &w.fakeGroup,
					EagerLimit: eagerLimit, UnexpectedMax: unexpectedMax, Stats: new(observe.CallStats),
				})
				m.open()
				w.matchers = append(w.matchers, m)
			}
			test(w)
		})
	}
}

// settle advances and checks the live ranks until nothing changes any more.
func (w *world) settle() {
	for changed := true; changed; {
		changed = false
		for rank, m := range w.matchers {
			if w.exits[rank] != nil {
				continue
			}
			wasPending := len(m.batches) > 0
			switch status := m.Advance(0); status {
			case progress.Idle:
				changed = changed || wasPending
			case progress.Moved:
				changed = true
			case progress.Blocked, progress.NeedsCheck:
				// A check that was asked for may follow a move.
				changed = m.Check() == 0 || status == progress.NeedsCheck || changed
			}
		}
	}
}

func (w *world) exit(rank int) {
	w.exits[rank] = fault.New(errcode.RankFailed, "rank %d exited", rank).Blaming(rank)
	w.fabric.Links(rank).Close()
}

// result is a started batch.
type result struct {
	Batch
	ended    bool
	err      error
	interest progress.Interest
}

func (r *result) BatchEnded(err error)        { r.ended, r.err = true, err }
func (r *result) Interest() progress.Interest { return r.interest }

func (w *world) start(ctx context.Context, rank int, calls ...call.Args) *result {
	r := &result{interest: progress.Awaited}
	r.Submitter, r.Context = r, ctx
	for i := range calls {
		r.Add(&calls[i])
	}
	w.matchers[rank].Admit(&r.Batch)
	return r
}

func args(kind tuning.Collective, data []byte, peer, tag int) call.Args {
	return call.Args{Collective: kind, Type: dtype.U8, Peer: peer, Tag: tag, Src: call.Buffer{Data: unsafe.Pointer(unsafe.SliceData(data)), Count: len(data)}}
}

func (w *world) send(from, to, tag int, data []byte) *result {
	return w.start(w.Context(), from, args(tuning.Send, data, to, tag))
}

func (w *world) recv(at, from, tag int, data []byte) *result {
	return w.start(w.Context(), at, args(tuning.Recv, data, from, tag))
}

func (w *world) wantSuccess(results ...*result) {
	w.Helper()
	w.settle()
	for i, r := range results {
		if !r.ended || r.err != nil {
			w.Fatalf("batch %d: ended is %t, with %v", i, r.ended, r.err)
		}
	}
}

func (w *world) wantError(r *result, code errcode.Code, text string) {
	w.Helper()
	w.settle()
	if r.err == nil || fault.From(r.err).Code != code || !strings.Contains(r.err.Error(), text) {
		w.Fatalf("ended is %t, with %v; want %v and %q", r.ended, r.err, code, text)
	}
}

func noise(seed byte, length int) []byte {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}
