package ccl

import (
	"context"
	"time"

	"github.com/goccl/goccl/runtime/foreign"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/comm"
)

// Comm is one rank's handle on a communicator. Any goroutine may send and receive on it at any
// time. Only one at a time may make a collective, a split or a group with a collective; a second gets an error.
// Separate communicators never wait for each other.
type Comm struct {
	inner    *comm.Comm
	recorder call.Recorder // is set only in the g of a record function
	groups   slab[Comm]
	works    slab[Work]
}

func (c *Comm) unwrap() *comm.Comm {
	if c == nil {
		return nil
	}
	return c.inner
}

func init() {
	foreign.WorkOf = func(w any) foreign.Work { return w.(*Work).unwrap() }
	foreign.HasPendingCollectives = func(c any) bool { return c.(*Comm).unwrap().HasPendingCollectives() }
	foreign.OnBlocks = onBlocks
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
	if args.VVariant && args.Layout != 0 {
		defer args.CountsToBytes().Release()
	}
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

// Init joins the job that the launcher's environment variables describe, and returns once all
// ranks have joined. Without a launcher, the communicator has one rank. A second Init on all
// ranks, after the first has returned, gives another communicator.
//
// ctx and GOCCL_CONNECT_TIMEOUT limit the wait. ctx has no effect once Init has returned.
func Init(ctx context.Context, opts ...Option) (*Comm, error) {
	return wrap(comm.Init(ctx, collect(opts)))
}

// InitRank joins a communicator of n ranks without a launcher, like ncclCommInitRank. All
// ranks pass the same id from [NewUniqueID]. It returns once all have joined.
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

// Live returns the ranks whose data is in the last completed collective, in ascending order.
// Unless GOCCL_RECOVERY_ENABLE is set, those are all ranks. It is safe from any goroutine.
func (c *Comm) Live() []int { return c.unwrap().Live() }

// Hosts returns each rank's host. Hosts are numbered from 0, in the order of
// their lowest ranks. It is safe from any goroutine.
func (c *Comm) Hosts() []int { return c.unwrap().Hosts() }

// JobRanks returns, for each rank of c, its number in the whole job: the one that it got from
// Init or Grow, before any Split or Shrink. It is safe from any goroutine.
func (c *Comm) JobRanks() []int { return c.unwrap().WorldRanks() }

// RoundTrip pings peer a few times, and returns the shortest round trip. The peer makes no
// call, since its library answers. RoundTrip is safe from any goroutine, and an error does not
// fail the communicator.
func (c *Comm) RoundTrip(ctx context.Context, peer int) (time.Duration, error) {
	trip, err := c.unwrap().RoundTrip(ctx, peer)
	return trip, public(err, "round trip")
}

// Abort fails the communicator on all ranks, and interrupts a call in progress.
// It is safe from any goroutine. Close must still be called.
func (c *Comm) Abort() { c.unwrap().Abort() }

// Close frees this rank's communicator. Other ranks' calls fail only if they still need this
// rank. Closing twice does nothing.
//
// Close first waits for the collectives from [Comm.Start] and for all pending sends, which may in
// turn wait for other ranks. It then cancels the receives that have no message yet, also those of other
// goroutines. It returns an error while another goroutine is in a collective. To give up on
// such calls, call [Comm.Abort] first.
//
// Close also waits, through a network outage too, until peers on other hosts have this rank's
// last messages. If a rank exits without Close, those messages are lost when a packet is
// dropped or its container ends, and their receivers get RankFailed.
func (c *Comm) Close() error {
	if c.recording() {
		return public(notInGroup("Close"), "")
	}
	return public(c.unwrap().Close(), "close")
}
