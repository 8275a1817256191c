package comm

import (
	"context"
	"time"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
)

// NewID starts a rendezvous in this process.
func NewID(ctx context.Context, options Options) (ID, error) {
	network, expiry, err := idSettings(ctx, options)
	if err != nil {
		return ID{}, err
	}
	id, _, err := bootstrap.ServeID(ctx, &network, expiry)
	return id, err
}

// NewLocalID starts a rendezvous in this process that other hosts cannot reach.
func NewLocalID(ctx context.Context, options Options) (ID, error) {
	network, expiry, err := idSettings(ctx, options)
	if err != nil {
		return ID{}, err
	}
	return bootstrap.ServeLocalID(ctx, &network, expiry)
}

// ExposeID lets other hosts reach the rendezvous of a local id.
func ExposeID(ctx context.Context, id ID, options Options) (ID, error) {
	network, _, err := idSettings(ctx, options)
	if err != nil {
		return ID{}, err
	}
	return bootstrap.ExposeID(ctx, &network, id)
}

// idSettings returns how an id's rendezvous uses TCP, and how long it waits for a first rank.
func idSettings(ctx context.Context, options Options) (bootstrap.Network, time.Duration, error) {
	values, err := load(ctx, options)
	if err != nil {
		return bootstrap.Network{}, 0, err
	}
	network, err := networkOf(values)
	return network, config.Get(values, param.ConnectTimeout), err
}
