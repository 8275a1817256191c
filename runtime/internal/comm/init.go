package comm

import (
	"context"
	"sync"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/job"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/recovery"
)

// ID is a unique id.
type ID = bootstrap.ID

// Options hold for all the communicators that stem from an init. Callbacks may be nil.
type Options struct {
	Params     map[string]string // overrides, by key
	OnTimeout  func(membership.Timeout) membership.Action
	OnRecovery func(recovery.Event)
}

func load(ctx context.Context, options Options) (*config.Values, error) {
	if ctx == nil {
		return nil, call.ErrNilContext
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return config.Load(options.Params)
}

// Init joins the job that started this process.
func Init(ctx context.Context, options Options) (*Comm, error) {
	values, err := load(ctx, options)
	if err != nil {
		return nil, err
	}
	j, err := job.Find(ctx, values)
	if err != nil {
		return nil, err
	}
	if j.IgnoredTable != nil {
		warnIgnored(values, values.Alias(string(param.RankTableFile)), j.IgnoredTable)
	}
	place, err := bootstrap.JobPlace(ctx, values, j)
	if err != nil {
		return nil, err
	}
	c, err := join(ctx, values, options, place, j.Rank, j.Size, j.Host)
	if err == nil {
		c.launched = true
	}
	return c, err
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
	return join(ctx, values, options, place, rank, size, config.Get(values, param.HostID))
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
	id, server, err := bootstrap.ServeID(ctx, nil, 0)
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
			comms[rank], err = join(ctx, values, options, place, rank, size, config.Get(values, param.HostID))
			if err != nil {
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
		_ = c.Close() // No call can be in progress.
	}
	return nil, failure
}
