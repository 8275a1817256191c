package comm

import (
	"context"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
)

// NewID starts a rendezvous in this process.
func NewID(ctx context.Context, options Options) (ID, error) {
	values, err := load(ctx, options)
	if err != nil {
		return ID{}, err
	}
	network, err := networkOf(values)
	if err != nil {
		return ID{}, err
	}
	id, _, err := bootstrap.ServeID(ctx, &network, config.Get(values, param.ConnectTimeout))
	if err != nil {
		return ID{}, err
	}
	return id, nil
}
