package membership

import (
	"cmp"
	"context"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/diagnose"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership/consensus"
	"github.com/goccl/goccl/runtime/internal/membership/reconfig"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
)

// Round is what one rank brings to a recovery round.
type Round struct {
	// Shrink asks for a communicator whose ranks are renumbered, and otherwise for a view, whose ranks keep their numbers.
	Shrink bool
	State  reconfig.CallState
	// Prepare is called with the members' world ranks once those are known, and
	// again if they change. It returns the argument for Endpoints.Reserve.
	Prepare func(members []int) (maxLocal int, err error)
}

// View is what a recovery round gives.
type View struct {
	reconfig.View
	Group *Group // attached
}

// Next runs a recovery round, which uses only the control connections. It returns once all ranks that are
// left have called it. An error that another round could not mend is the same on all of them.
func (v *Views) Next(ctx context.Context, round Round) (View, error) {
	r := roundDriver{Round: round, ctx: ctx, session: v.group.session, base: v.group, rounds: v.rounds}
	r.input(func() { r.node.Start(round.Shrink, round.State) })
	view, err := r.run()
	if err != nil {
		var out reconfig.Output
		r.input(func() { out = r.node.Abandon() })
		r.carryOut(out)
	}
	return view, err
}

// roundDriver carries out what reconfig asks for during one round.
type roundDriver struct {
	Round
	*rounds
	ctx     context.Context
	session *Session
	base    *Group // the communicator

	opened *Group
	offers map[int][]byte // of idle connections, for the opened group
}

// input runs f, which uses the node, under the session's lock.
func (r *roundDriver) input(f func()) {
	r.session.mu.Lock()
	defer r.session.mu.Unlock()
	f()
}

func (r *roundDriver) run() (View, error) {
	s := r.session
	for {
		s.mu.Lock()
		if s.exclusion != nil {
			defer s.mu.Unlock()
			return View{}, s.exclusion(r.base)
		}
		out, changed := r.node.Advance(s.now(), s.membership), s.changed
		s.mu.Unlock()
		r.carryOut(out)

		var err error
		switch {
		case out.Open != nil:
			r.open(out.Open)
		case out.Attach != nil:
			err = r.attach(out.Attach)
		case out.Done != nil:
			r.opened.Endpoints.adoptIdle(r.offers)
			return View{*out.Done, r.opened}, nil
		case out.Failed != nil:
			err = out.Failed
		default:
			err = r.await(changed, out.Wake)
		}
		if err != nil {
			return View{}, err
		}
	}
}

// carryOut does the part of an output that needs no answer.
func (r *roundDriver) carryOut(out reconfig.Output) {
	s := r.session
	s.sendRound(out.Send)
	if out.RequestVote {
		s.voter.do((*consensus.Node).RequestVote)
	}
	for _, peer := range out.Probe {
		s.heartbeat.Watch(peer)
	}
	if out.Discard {
		if r.Shrink {
			_ = r.opened.Fail(unfinishedShrink(r.opened))
		}
		r.opened.Close()
		r.opened = nil
	}
}

func (r *roundDriver) open(view *reconfig.View) {
	base := r.base
	config := groupConfig{id: view.ID, comm: r.comm, worldRanks: view.Members, timing: base.Timeouts.Timing()}
	if !r.Shrink {
		config.worldRanks, config.viewMembers, config.viewTiming = base.worldRanks, view.Members, base.Timeouts.timing
	}
	r.opened = r.session.open(config)
	endpoints := &r.opened.Endpoints

	var own reconfig.Endpoint
	maxLocal, err := r.Prepare(view.Members)
	if err == nil {
		own.Address, err = endpoints.Reserve(maxLocal)
	}
	var failure *fault.Error
	if err != nil {
		failure = fault.From(err).In("rank %d got no buffers", base.rank).Blaming(base.rank)
	} else {
		endpoints.statusPages().OwnStatus().Complete(uint32(view.Complete))
	}
	own.Offers = endpoints.offerIdle()
	r.input(func() { r.node.Opened(own, failure) })
}

func (r *roundDriver) attach(peers *reconfig.Peers) error {
	r.offers = peers.Offers
	err := r.opened.Endpoints.Attach(r.ctx, func(rank int) []byte { return peers.Addresses[r.opened.worldRanks[rank]] })
	switch {
	case err == nil:
		r.input(r.node.Attached)
	case r.ctx.Err() == nil && fault.From(err).Code == errcode.RankFailed:
		r.input(r.node.Retry)
	default:
		return err
	}
	return nil
}

// await waits until the node may have something to do. Shrink goes on although the communicator has failed.
func (r *roundDriver) await(changed <-chan struct{}, wake time.Duration) error {
	var failed <-chan struct{}
	if !r.Shrink {
		failed = r.base.asyncSet
	}
	var due <-chan time.Time
	if wake != 0 {
		due = time.After(wake - r.session.now())
	}
	select {
	case <-changed:
	case <-due:
	case <-failed:
		// An input that has come at the same time may still end the round.
		select {
		case <-changed:
		default:
			return r.base.AsyncError()
		}
	case <-r.ctx.Done():
		return r.contextError()
	}
	return nil
}

// contextError blames the ranks that the round is waiting for or, if it answers, those that the coordinator is waiting for.
func (r *roundDriver) contextError() error {
	var awaited []int
	var follows bool
	r.input(func() { awaited, follows = r.node.Awaited(), r.node.AwaitsCoordinator() })
	if follows && diagnose.TimedOut(r.ctx) {
		pinger, coordinator := &r.session.pinger, awaited[0]
		pongOf := pinger.ask(coordinator)
		stopwatch.Poll(pinger.replyTime(), func() bool { return pongOf(coordinator) != nil })
		if answer := pongOf(coordinator); answer != nil && answer.RoundsAwait[r.comm] != nil {
			awaited = answer.RoundsAwait[r.comm]
		}
	}
	blame := diagnose.Blame{Omission: diagnose.NoAnswer}
	for _, peer := range awaited {
		if rank := r.base.rankOf(peer); rank >= 0 {
			blame.Ranks = append(blame.Ranks, rank)
		}
	}
	return blame.ContextError(r.ctx, r.base.rank)
}

// unfinishedShrink is the error of a communicator that this rank gives up while Shrink makes it.
// It names the members whose loss is the reason, or else the rank that gave it up first.
func unfinishedShrink(g *Group) *fault.Error {
	if lost := g.Lost(); len(lost) > 0 {
		return fault.New(errcode.RankFailed, "the Shrink that made the communicator lost %s", fault.FormatRanks(lost)).Blaming(lost...)
	}
	return cmp.Or(g.AsyncError(), fault.New(errcode.RankFailed, "rank %d did not finish the Shrink that made the communicator", g.rank).Blaming(g.rank))
}
