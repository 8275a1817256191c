package ccl

import (
	"cmp"
	"context"
	"slices"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/comm"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// NoColor keeps a rank out of all the communicators of a Split.
const NoColor = comm.NoColor

// Split is a collective that makes a communicator for each color, like MPI_Comm_split. A color
// is 0 or more; a rank that passes NoColor gets nil and no error. The new ranks are ordered by
// key, and then by their rank in c.
//
// The new communicator has c's parameters, but is closed separately and may outlive c. It takes
// a few KiB of each rank's shared-memory pool, and gets buffers and sockets when its calls first need them, up to
// GOCCL_BUFFSIZE. The memory returns once all its ranks have closed it or exited. If a pool cannot grow
// within GOCCL_BUFFSIZE_MAX, all ranks get OutOfMemory. When that happens in Split, for the new
// communicator, c stays usable. When it happens in a later call, that call's communicator fails.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	if c.recording() {
		return nil, public(notInGroup("Split"), "")
	}
	inner, err := c.unwrap().Split(ctx, color, key)
	if inner == nil {
		return nil, public(err, "")
	}
	return &Comm{inner: inner}, nil
}

// Axis is one dimension of a mesh. One axis may have Size -1, and its size is then worked out
// from the others.
type Axis struct {
	Name string
	Size int
}

// Mesh arranges the ranks of a communicator in a grid with named axes.
type Mesh struct {
	names []string
	comms []*Comm
}

// NewMesh is a collective that arranges the ranks in a grid, and makes a communicator along
// each axis. The sizes must multiply to c.Size().
//
// The last axis stays within a host where it can: each host's ranks first form whole rows of
// that axis, and the ranks left over form the remaining rows. On one host, ranks keep their
// order, and the last axis varies fastest.
func NewMesh(ctx context.Context, c *Comm, axes ...Axis) (*Mesh, error) {
	if c.recording() {
		return nil, public(notInGroup("NewMesh"), "")
	}
	m := &Mesh{}
	inner := make([]comm.Axis, len(axes))
	for i, axis := range axes {
		m.names = append(m.names, axis.Name)
		inner[i] = comm.Axis(axis)
	}
	comms, err := c.unwrap().Mesh(ctx, inner)
	if err != nil {
		return nil, public(err, "")
	}
	for _, c := range comms {
		m.comms = append(m.comms, &Comm{inner: c})
	}
	return m, nil
}

// Comm returns the communicator of the ranks that differ from this one only
// along an axis. Its Rank is this rank's coordinate on that axis.
func (m *Mesh) Comm(axis string) (*Comm, error) {
	if m == nil {
		m = &Mesh{}
	}
	if i := slices.Index(m.names, axis); i >= 0 {
		return m.comms[i], nil
	}
	return nil, public(fault.New(errcode.InvalidArgument, "the mesh has no axis %q, only %q", axis, m.names), "")
}

// Close closes the communicator of every axis, and returns the first error.
func (m *Mesh) Close() (err error) {
	if m == nil {
		return nil
	}
	for _, c := range m.comms {
		err = cmp.Or(err, c.Close())
	}
	return err
}
