// Package ccl is goccl's public API: communicators and the collectives on them.
//
// Every rank of a communicator makes the same calls in the same order. A call
// that cannot succeed returns an [*Error] that names the ranks at fault, and
// the communicator is then failed on all ranks: close it, or get one of the
// survivors from [Comm.Shrink]. After an error, the contents of dst are undefined.
// With GOCCL_RECOVERY_ENABLE, a communicator instead goes on without dead ranks.
package ccl

import (
	"context"
	"time"

	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/comm"
)

// Comm is one rank's communicator. One goroutine at a time may call into
// it, and a second is refused. Separate communicators progress independently.
type Comm struct {
	inner    *comm.Comm
	recorder call.Recorder // is set only in the g of a record function
	// spare holds the g of later record functions, which are allocated many at a time.
	// None is used twice, so a g that a program has kept cannot reach a later group.
	spare []Comm
}

func (c *Comm) unwrap() *comm.Comm {
	if c == nil {
		return nil
	}
	return c.inner
}

func init() {
	comm.Bridge.PublicError = public
	comm.Bridge.Unwrap = func(c any) (*comm.Comm, error) {
		if c.(*Comm).recording() {
			return nil, notInGroup("this call")
		}
		return c.(*Comm).unwrap(), nil
	}
}

// do makes a call, or records it.
func (c *Comm) do(ctx context.Context, args *call.Args) error {
	if c.recording() {
		return public(c.recorder.Record(ctx, args), "")
	}
	return public(c.unwrap().Do(ctx, args), "")
}

// wrap makes the result of an init public.
func wrap(inner *comm.Comm, err error) (*Comm, error) {
	if err != nil {
		return nil, public(err, "init")
	}
	return &Comm{inner: inner}, nil
}

// An Option adjusts one communicator, and those that are made from it.
type Option struct{ apply func(*comm.Options) }

// WithParam overrides a parameter, such as "GOCCL_ALGO", with a value written
// as it would be in the environment. Of two options for one key, the last wins.
func WithParam(key, value string) Option {
	return Option{func(o *comm.Options) { o.Params[key] = value }}
}

func collect(opts []Option) comm.Options {
	options := comm.Options{Params: map[string]string{}}
	for _, o := range opts {
		if o.apply != nil {
			o.apply(&options)
		}
	}
	return options
}

// Init joins the job that the launcher's environment describes, and returns once
// all its ranks have. Without a launcher it gives a communicator of size 1.
// Calling it again on all ranks, after it has returned, gives another
// communicator. ctx bounds only the construction.
func Init(ctx context.Context, opts ...Option) (*Comm, error) {
	return wrap(comm.Init(ctx, collect(opts)))
}

// InitRank joins a communicator of n ranks that meet by id, and returns once all have joined.
func InitRank(ctx context.Context, n int, id UniqueID, rank int, opts ...Option) (*Comm, error) {
	return wrap(comm.InitRank(ctx, n, comm.ID(id), rank, collect(opts)))
}

// InitAll makes n ranks in this process. Each needs a goroutine of its own for its calls.
func InitAll(ctx context.Context, n int, opts ...Option) ([]*Comm, error) {
	inner, err := comm.InitAll(ctx, n, collect(opts))
	if err != nil {
		return nil, public(err, "init")
	}
	comms := make([]*Comm, n)
	for rank := range comms {
		comms[rank] = &Comm{inner: inner[rank]}
	}
	return comms, nil
}

// Rank returns this rank's number, from 0. It is safe from any goroutine.
func (c *Comm) Rank() int { return c.unwrap().Rank() }

// Size returns the number of ranks. It is safe from any goroutine.
func (c *Comm) Size() int { return c.unwrap().Size() }

// Live returns the ranks that took part in the last completed collective, in
// ascending order. Without recovery, those are always all the ranks. It is safe
// from any goroutine.
func (c *Comm) Live() []int { return c.unwrap().Live() }

// Hosts returns each rank's host. Hosts are numbered from 0, in the order of
// their lowest ranks. It is safe from any goroutine.
func (c *Comm) Hosts() []int { return c.unwrap().Hosts() }

// JobRanks returns the number that each rank was given by its init or Grow, before any
// Split or Shrink renumbered it. It is safe from any goroutine.
func (c *Comm) JobRanks() []int { return c.unwrap().WorldRanks() }

// RoundTrip returns the shortest of a few round trips of a small message to a
// rank, which answers whatever its program is doing. It is a local call and is
// safe from any goroutine. An error does not fail the communicator.
func (c *Comm) RoundTrip(ctx context.Context, peer int) (time.Duration, error) {
	trip, err := c.unwrap().RoundTrip(ctx, peer)
	return trip, public(err, "round trip")
}

// Abort fails the communicator on all ranks, and interrupts a call in progress.
// It is safe from any goroutine. Close must still be called.
func (c *Comm) Abort() { c.unwrap().Abort() }

// Close frees this rank's communicator. Other ranks' calls fail only if they
// still need this rank. Closing twice does nothing.
//
// Close first waits for this rank's started calls, which may in turn wait for
// other ranks, and it is refused while another goroutine is in a call. To give
// up on either, call Abort first.
func (c *Comm) Close() error {
	if c.recording() {
		return public(notInGroup("Close"), "")
	}
	return public(c.unwrap().Close(), "close")
}
