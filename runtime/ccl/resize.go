package ccl

import (
	"context"

	"github.com/goccl/goccl/runtime/internal/comm"
)

// Shrink is a collective of the survivors, and works on a failed communicator too.
// It gives them a new one, in which they are numbered from 0 in their old order.
// It waits for started collectives, and then fails c on all ranks, which ends the
// calls that they are waiting in. Afterwards c can only be closed.
//
// The survivors must be more than half of the ranks that are not known to have
// exited; the others get NoQuorum. GOCCL_RECOVERY_TIMEOUT bounds the wait for them.
func (c *Comm) Shrink(ctx context.Context) (*Comm, error) {
	return c.resize("Shrink", "", func(c *comm.Comm) (*comm.Comm, error) { return c.Shrink(ctx) })
}

// Grow gives the whole job a new communicator, once each missing rank has been
// replaced by a process that calls [Init]. All the job's other processes call
// Grow, and get back the ranks that Init gave them. c must come from Init, directly or through Split or Shrink.
// It may have failed, and is left as it is. Its options and timeouts carry over.
//
// ctx and GOCCL_CONNECT_TIMEOUT bound the wait for the new processes.
func (c *Comm) Grow(ctx context.Context) (*Comm, error) {
	return c.resize("Grow", "grow", func(c *comm.Comm) (*comm.Comm, error) { return c.Grow(ctx) })
}

// GrowByID is [Comm.Grow] for a communicator of n ranks that meet by a new id.
// The live ranks of c keep their numbers. New processes call [InitRank] with all the
// other numbers: those of the dead ranks, and those from c.Size() up.
func (c *Comm) GrowByID(ctx context.Context, n int, id UniqueID) (*Comm, error) {
	return c.resize("GrowByID", "grow", func(c *comm.Comm) (*comm.Comm, error) { return c.GrowByID(ctx, n, comm.ID(id)) })
}

// resize runs a call that makes a communicator of fewer or more ranks. during is as for public.
func (c *Comm) resize(name, during string, do func(*comm.Comm) (*comm.Comm, error)) (*Comm, error) {
	if c.recording() {
		return nil, public(notInGroup(name), "")
	}
	inner, err := do(c.unwrap())
	if err != nil {
		return nil, public(err, during)
	}
	return &Comm{inner: inner}, nil
}
