// Package comm is the communicator: it checks a call, has tune choose how to
// carry it out, and hands it to the engine or to the endpoint for transfers.
package comm

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/engine"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/observe/logs"
	"github.com/goccl/goccl/runtime/internal/p2p"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
	"github.com/goccl/goccl/runtime/internal/tune"
)

var errNil = call.Invalid("the communicator is nil or did not come from an Init function")

// Comm is one rank's communicator. Its methods accept a nil receiver.
type Comm struct {
	state call.State
	owner call.Owner
	*family
	blueprint
	rank, size int
	group      *membership.Group
	endpoint   *p2p.Endpoint
	record     *observe.Comm
	recovery   *recovery                          // nil if it is off
	live       atomic.Pointer[[]int]              // the runner's owner writes it
	interrupt  atomic.Pointer[context.CancelFunc] // of the last Shrink or Grow; its caller writes it
	shrunk     bool

	runner
	queue queue

	// The caller's own, kept so that blocking calls do not allocate.
	single  p2p.Batch
	grouped batch
}

// blueprint is what follows from where a communicator's ranks are.
type blueprint struct {
	sites []bootstrap.Site // by rank
	// These are by rank. Hosts are numbered in order of appearance.
	hosts, nodes, caches []int
	layout               shm.Layout
	tuner                *tune.Tuner
}

// design gives all ranks the same blueprint, or the same error.
func design(f *family, sites []bootstrap.Site) (blueprint, error) {
	layout, err := shm.NewLayout(bootstrap.MostNeighbours(sites), f.buffSize)
	if err != nil {
		return blueprint{}, err
	}
	return designWithin(f, sites, layout)
}

func designWithin(f *family, sites []bootstrap.Site, layout shm.Layout) (b blueprint, err error) {
	b.sites, b.layout = sites, layout
	hosts, neighbourhoods := bootstrap.Numbering[int]{}, bootstrap.Numbering[int]{}
	for _, s := range sites {
		b.hosts, b.nodes, b.caches = append(b.hosts, hosts.Of(s.Host)), append(b.nodes, s.Node), append(b.caches, s.Cache)
		neighbourhoods.Of(s.Neighbourhood)
	}
	settings := f.settings
	settings.Shape, settings.MaxMessageChunks, settings.LocalTCP = algo.ShapeOf(b.hosts), engine.MaxSpan(&b.layout), len(neighbourhoods) > len(hosts)
	if len(hosts) == 1 {
		settings.Shape.Domains = algo.Domains(b.nodes, b.caches)
	}
	settings.Capacity = b.layout.Capacity(transport.Collectives, transport.Mode{Protocol: tuning.Simple})
	b.tuner, err = tune.New(settings)
	return b, err
}

func (b *blueprint) sitesOf(ranks []int) (sites []bootstrap.Site) {
	for _, rank := range ranks {
		sites = append(sites, b.sites[rank])
	}
	return sites
}

// build makes the communicator of an attached group, which it closes after an error.
func build(ctx context.Context, f *family, b blueprint, rank int, group *membership.Group) (*Comm, error) {
	c := &Comm{family: f, blueprint: b, rank: rank, size: len(b.hosts), group: group}
	c.record = f.observer.Open(group.ID(), group.WorldRanks(), b.paths(rank), group.AsyncError)
	c.meter = &c.record.Collectives
	f.observer.Log.Infof(logs.Init, "communicator %s: rank %d of %d", c.record.ID(), rank, c.size)
	f.observer.Log.Infof(logs.SHM, "communicator %s: %d B of the pool", c.record.ID(), c.layout.Size())
	c.endpoint = p2p.New(rank, &c.layout, group, c.tuner, f.tier, f.crowding, &c.record.P2P)
	c.owner = call.Owner{Rank: rank, Size: c.size, Status: group}
	c.grouped.Owner = &c.owner
	c.single.Ops = make([]p2p.Op, 1)
	c.setLive(group.Members())
	if !group.Recovers() || c.size == 1 {
		c.enlist(group, b)
	} else if err := c.startRecovery(ctx); err != nil {
		_ = c.Close() // nobody else has it
		return nil, err
	}
	return c, nil
}

func (c *Comm) setLive(ranks []int) { c.live.Store(&ranks) }

// Live returns the ranks of the last completed collective. It is safe from any goroutine.
func (c *Comm) Live() []int {
	if c == nil {
		return nil
	}
	return slices.Clone(*c.live.Load())
}

// Rank is -1 for nil.
func (c *Comm) Rank() int {
	if c == nil {
		return -1
	}
	return c.rank
}

// Size is 0 for nil.
func (c *Comm) Size() int {
	if c == nil {
		return 0
	}
	return c.size
}

// Hosts returns each rank's host. It is safe from any goroutine.
func (c *Comm) Hosts() []int {
	if c == nil {
		return nil
	}
	return slices.Clone(c.hosts)
}

// Peers returns each rank's number at init. It is safe from any goroutine.
func (c *Comm) WorldRanks() []int {
	if c == nil {
		return nil
	}
	return slices.Clone(c.group.WorldRanks())
}

// RoundTrip times the control path to a rank. It is safe from any goroutine.
func (c *Comm) RoundTrip(ctx context.Context, peer int) (time.Duration, error) {
	switch err := c.usable(); {
	case err != nil:
		return 0, err
	case ctx == nil:
		return 0, call.ErrNilContext
	case peer < 0 || peer >= c.size:
		return 0, call.Invalid("the peer is %d, not between 0 and %d", peer, c.size-1)
	}
	return c.group.RoundTrip(ctx, peer)
}

// usable is the check of a call that is safe from any goroutine.
func (c *Comm) usable() error {
	switch {
	case c == nil:
		return errNil
	case c.state.IsClosed():
		return call.ErrClosed
	}
	return nil
}

// acquire admits one caller, which must call release.
func (c *Comm) acquire() error {
	if c == nil {
		return errNil
	}
	return c.state.Acquire()
}

func (c *Comm) release() { c.state.Release() }

// Do makes a blocking call.
func (c *Comm) Do(ctx context.Context, r *call.Args) error {
	if err := c.acquire(); err != nil {
		return err
	}
	defer c.release()
	// The runner is the caller's only if nothing is started, and no recovery can replace the crew.
	if ctx == nil || c.recovery != nil || c.queue.pending.Load() != 0 || !c.repeats(r) {
		return c.checkAndRun(ctx, r)
	}
	c.engine.Claim()
	err := c.sign(ctx, r)
	if err == nil {
		err = c.engine.Express(&c.call, r.Dst.Data, r.Src.Data)
	}
	if err = c.team.Leave(err); err == nil && c.meter.TryLeaveFast() {
		return nil
	}
	return c.ended(err, r.Collective, c.seq)
}

func (c *Comm) checkAndRun(ctx context.Context, r *call.Args) error {
	if r.IsPointToPoint() {
		return c.transfer(ctx, r)
	}
	if err := c.takeTurn(ctx, r.Collective); err != nil {
		return err
	}
	if err := r.Check(c.rank, c.size); err != nil {
		return c.owner.Refuse(err, "%v #%d", r.Collective, c.seq+1)
	}
	return c.run(ctx, r)
}

func (c *Comm) transfer(ctx context.Context, r *call.Args) error {
	bad := r.Check(c.rank, c.size)
	if ctx == nil {
		bad = call.ErrNilContext
	}
	if bad != nil {
		return c.owner.Refuse(bad, "%v", r.Collective)
	}
	op := &c.single.Ops[0]
	setOp(op, r)
	c.single.Context = ctx
	err := c.endpoint.Run(&c.single)
	c.single.Context, op.Data, op.From = nil, nil, nil
	return err
}

// takeTurn waits for the collectives that were started earlier. The caller then owns the runner.
// Errors print name for what waited.
func (c *Comm) takeTurn(ctx context.Context, name any) error {
	switch {
	case ctx == nil:
		return c.owner.Refuse(call.ErrNilContext, "%v", name)
	case c.queue.pending.Load() == 0:
		return nil
	}
	c.queue.await(math.MaxUint64)
	select {
	case <-c.queue.last:
		return nil
	case <-ctx.Done():
		return c.group.GiveUp(ctx, fmt.Sprint(name))
	}
}

// Abort fails the communicator on all ranks. It is safe from any goroutine.
func (c *Comm) Abort() {
	if c == nil {
		return
	}
	_ = c.group.Fail(fault.New(errcode.Aborted, "rank %d aborted the communicator", c.rank).Blaming(c.rank))
	if cancel := c.interrupt.Load(); cancel != nil {
		(*cancel)()
	}
}

// Close waits for started calls and frees the communicator. It refuses while
// another goroutine is in a healthy call.
func (c *Comm) Close() error {
	if c == nil {
		return nil
	}
	first, err := c.state.Close(func() bool { return c.group.Failure() != nil }, leaveGrace)
	if !first {
		return err
	}
	c.queue.await(math.MaxUint64)
	c.queue.workers.Wait()
	c.endpoint.Wait()
	if c.recovery != nil {
		c.endRecovery()
	}
	c.record.Close()
	c.observer.Log.Infof(logs.Init, "communicator %s: closed", c.record.ID())
	c.group.Close()
	c.engine, c.endpoint = nil, nil // they point into the segments
	return nil
}

// leaveGrace is how long Close waits for a failed call to return. Only a record
// function, which Close may have been called from, takes longer.
const leaveGrace = 10 * time.Second
