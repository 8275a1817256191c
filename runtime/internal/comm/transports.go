package comm

import (
	"context"
	"fmt"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
	"github.com/goccl/goccl/runtime/internal/transport/tcp"
)

// newTransports lists a rank's transports. Data to a peer takes the first that reaches it.
// values returns the parameters, which change if the ranks agree to ignore an alias.
func newTransports(values func() *config.Values, size int) transport.Transports {
	return transport.Transports{
		shm.New(func() shm.PoolSize { return poolSize(values(), size) }),
		tcp.New(int(config.Get(values(), param.SocketsPerPeer))),
	}
}

func poolSize(values *config.Values, ranks int) shm.PoolSize {
	size := shm.PoolSize{Step: config.Get(values, param.BuffSize), InitialSteps: 1, Max: config.Get(values, param.BuffSizeMax)}
	if config.Get(values, param.RecoveryEnable) && ranks > 1 {
		size.InitialSteps = 3 // For the communicator, its view and the next view, so that a recovery need not wait for memory.
	}
	return size
}

// Wrappers put a test between a rank and its peers, where it can inject faults. Any of them may be nil.
type Wrappers struct {
	Conn      func(peer int, c control.MessageConn) control.MessageConn
	Network   func(control.Network) control.Network
	Transport func(transport.Transport) transport.Transport
}

type wrappersKey struct{}

// WithWrappers returns a context that gives each rank of an init its wrappers.
func WithWrappers(ctx context.Context, of func(worldRank int) Wrappers) context.Context {
	return context.WithValue(ctx, wrappersKey{}, of)
}

// wiring connects one rank to the others during init: its control connections, its transports and its membership.
type wiring struct {
	rank       int
	retries    int
	wrappers   Wrappers
	transports transport.Transports

	// connect sets these, as far as it gets.
	mesh  *control.Mesh
	group *membership.Group
}

func newWiring(ctx context.Context, values func() *config.Values, rank, size int) *wiring {
	w := &wiring{rank: rank, retries: int(config.Get(values(), param.RetryCount)), transports: newTransports(values, size)}
	if wrappersOf, ok := ctx.Value(wrappersKey{}).(func(int) Wrappers); ok {
		w.wrappers = wrappersOf(rank)
	}
	if wrap := w.wrappers.Transport; wrap != nil {
		for i, t := range w.transports {
			w.transports[i] = wrap(t)
		}
	}
	return w
}

// describe adds the transports to what a rank tells the rendezvous.
func (w *wiring) describe(c *bootstrap.Capabilities) {
	var names []string
	for _, t := range w.transports {
		names = append(names, t.Class().String())
	}
	c.Agreed["the list of transports"] = fmt.Sprint(names)
	c.Descriptors = w.transports.Descriptors()
}

// connect is this rank's setup for bootstrap.Meet. It leaves the group of all ranks attached.
func (w *wiring) connect(ctx context.Context, world *bootstrap.World) error {
	if err := w.connectControl(ctx, world); err != nil {
		return err
	}
	descriptorsOf := func(rank int) [][]byte { return world.Descriptors[rank] }
	if err := w.transports.Start(w.mesh, descriptorsOf); err != nil {
		return err
	}
	w.group = membership.Start(w.mesh, w.transports)
	world.ServePeers(w.mesh.Accept)
	if _, err := w.group.Endpoints.Reserve(bootstrap.MaxLocal(world.Sites)); err != nil {
		return err
	}
	if err := w.group.Endpoints.AttachWorld(ctx); err != nil {
		if fault.From(err).Code == errcode.RankFailed {
			bootstrap.AwaitVerdict(ctx)
		}
		return err
	}
	if world.Network == nil {
		return nil
	}
	return bootstrap.DialRemote(ctx, w.rank, w.group.Endpoints.AwaitOverlay)
}

func (w *wiring) connectControl(ctx context.Context, world *bootstrap.World) error {
	local, err := world.LocalPeers.Connect(ctx)
	if control.NotListening(err) {
		bootstrap.AwaitVerdict(ctx)
	}
	if err != nil {
		return err
	}
	config := control.MeshConfig{Rank: w.rank, Local: local, Retries: w.retries, Wrap: w.wrappers.Conn}
	if world.Network != nil {
		config.Network = world.Network
		if w.wrappers.Network != nil {
			config.Network = w.wrappers.Network(world.Network)
		}
	}
	w.mesh = control.NewMesh(config)
	return nil
}

// close is for an init that has failed.
func (w *wiring) close() {
	if w.group != nil {
		w.group.Close() // The session ends with it, and closes the rest.
		return
	}
	if w.mesh != nil {
		w.mesh.Close()
	}
	w.transports.Close()
}
