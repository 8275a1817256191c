package comm

import (
	"context"
	"sync"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/member"
)

// ID is a unique id.
type ID = bootstrap.ID

// Options override parameters, by key.
type Options = map[string]string

var errNilContext = fault.New(errcode.InvalidArgument, "the context is nil")

func load(ctx context.Context, options Options) (*config.Values, error) {
	if ctx == nil {
		return nil, errNilContext
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return config.Load(options)
}

// Init joins the job that started this process.
func Init(ctx context.Context, options Options) (*Comm, error) {
	values, err := load(ctx, options)
	if err != nil {
		return nil, err
	}
	job, err := values.Job()
	if err != nil {
		return nil, err
	}
	place, err := bootstrap.JobPlace(ctx, values, job)
	if err != nil {
		return nil, err
	}
	return join(ctx, values, options, place, job.Rank, job.Size)
}

// NewID starts a rendezvous in this process.
func NewID(ctx context.Context, options Options) (ID, error) {
	values, err := load(ctx, options)
	if err != nil {
		return ID{}, err
	}
	id, _, err := bootstrap.ServeID(config.Get(values, param.ConnectTimeout))
	if err != nil {
		return ID{}, err
	}
	return id, nil
}

// InitRank joins the rendezvous of id.
func InitRank(ctx context.Context, size int, id ID, rank int, options Options) (*Comm, error) {
	values, err := load(ctx, options)
	if err != nil {
		return nil, err
	}
	place, err := id.Place()
	if err != nil {
		return nil, err
	}
	return join(ctx, values, options, place, rank, size)
}

// InitAll makes all ranks in this process.
func InitAll(ctx context.Context, size int, options Options) ([]*Comm, error) {
	values, err := load(ctx, options)
	if err != nil {
		return nil, err
	}
	if err := bootstrap.CheckRank(0, size); err != nil {
		return nil, err
	}
	id, server, err := bootstrap.ServeID(0)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	place, err := id.Place()
	if err != nil {
		return nil, err
	}

	// A rank that fails before it reaches the rendezvous must not leave the others waiting.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	comms := make([]*Comm, size)
	var failure error
	var first sync.Once
	var ranks sync.WaitGroup
	for rank := range comms {
		ranks.Go(func() {
			var err error
			if comms[rank], err = join(ctx, values, options, place, rank, size); err != nil {
				first.Do(func() { failure = err })
				cancel()
			}
		})
	}
	ranks.Wait()
	if failure == nil {
		return comms, nil
	}
	for _, c := range comms {
		_ = c.Close() // no call can be in progress
	}
	return nil, failure
}

func join(ctx context.Context, values *config.Values, options Options, place bootstrap.Place, rank, size int) (*Comm, error) {
	if err := bootstrap.CheckRank(rank, size); err != nil {
		return nil, err
	}
	f, values, err := usableFamily(values, options, size)
	if err != nil {
		return nil, err
	}
	world, err := bootstrap.Meet(ctx, bootstrap.Request{
		Place: place, Rank: rank, Size: size,
		Capabilities: bootstrap.Describe(f.tier, config.Get(values, param.HostID), values.Agreed()),
		BuffSize:     f.buffSize,
		BuffSizeMax:  config.Get(values, param.BuffSizeMax),
		Timeout:      config.Get(values, param.ConnectTimeout),
	})
	if err != nil {
		return nil, err
	}
	f.crowding, f.settings.Usable, f.settings.Sharers = world.Crowding, world.Protocols, world.Sharers
	b, err := design(f, world.Hosts)
	if err != nil {
		world.Close()
		return nil, err
	}
	group := member.Start(rank, world.Conns, world.Pool, world.Segments)
	group.JobTimeout = config.Get(values, param.Timeout).Job
	return build(f, b, rank, group), nil
}
