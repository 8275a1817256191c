package ccltest

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/ccl"
)

// connect returns every rank's communicator, or an error and none.
func (j Job) connect(ctx context.Context) ([]*ccl.Comm, error) {
	n := len(j.Hosts)
	if n == 0 {
		return ccl.InitAll(ctx, j.Size, j.Options...)
	}
	if j.Size != 0 && j.Size != n {
		return nil, fmt.Errorf("the job has size %d, but names hosts for %d ranks", j.Size, n)
	}
	id, err := ccl.NewUniqueID(ctx, append(slices.Clone(j.Options), ccl.WithParam(string(param.SocketIfname), "=lo"))...)
	if err != nil {
		return nil, err
	}

	// A rank that fails before it reaches the rendezvous must not leave the others waiting.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	comms := make([]*ccl.Comm, n)
	var ranks sync.WaitGroup
	for rank, host := range j.Hosts {
		ranks.Go(func() {
			opts := append(slices.Clone(j.Options), ccl.WithParam(string(param.HostID), host))
			var err error
			if comms[rank], err = ccl.InitRank(ctx, n, id, rank, opts...); err != nil {
				cancel(err)
			}
		})
	}
	ranks.Wait()
	if err := context.Cause(ctx); err != nil {
		for _, c := range comms {
			_ = c.Close() // no call can be in progress
		}
		return nil, err
	}
	return comms, nil
}
