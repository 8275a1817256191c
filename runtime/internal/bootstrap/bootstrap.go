// Package bootstrap brings the ranks of a communicator together.
//
// Ranks meet at a rendezvous, in stages. Identity: each proves the secret and
// claims a rank. Capabilities: the rendezvous compares all ranks', and tells each
// what follows. Addresses, if any need TCP: each opens a port, and all get the
// table of where everybody is. Resources: each attaches its
// neighbours' pools, and reaches a few other ranks. The rendezvous then gives one verdict.
package bootstrap

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/observe/statusserver"
	"github.com/goccl/goccl/runtime/internal/stopwatch"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// verdictGrace is how long a rank that gives up waits to hear who is to blame.
const verdictGrace = 2 * time.Second

// Request is one rank's wish to join.
type Request struct {
	Place                 Place
	Rank, Size            int
	Capabilities          Capabilities
	Network               Network
	BuffSize, BuffSizeMax int64
	Segments              int                  // how many of BuffSize to reserve at once
	Timeout               time.Duration        // 0 means none
	Desk                  *statusserver.Server // takes the inquiries at the rank's door
	// IgnoreAliases is called, on Meet's goroutine, if the ranks agree on some parameters only
	// without their aliases. It returns the BuffSize and the Segments that then apply.
	IgnoreAliases func(keys []string) (buffSize int64, segments int, err error)

	pool     *shm.Pool
	shortage error // why there is no pool
}

func (r *Request) reservePool() {
	r.pool, r.shortage = shm.NewPool(max(r.Segments, 1), r.BuffSize, r.BuffSizeMax)
}

// Crowding says what a waiting rank's peers may be short of.
type Crowding struct {
	Cores   bool // There are more ranks than cores.
	Threads bool // This process has more ranks than Go runs at once.
}

// World is what a rank has once all have met.
type World struct {
	Group     *membership.Group // of all ranks; the caller must close it
	HostNames []string          // by host
	Sites     []Site            // by rank
	Protocols []tuning.Protocol // that every rank can run
	Sharers   int               // the most ranks that take turns on a core
	Crowding  Crowding          // this rank's own
	// Bandwidth is what the slowest host's NICs carry, in bytes per second, or 0 if unknown.
	Bandwidth int64
	NICs      int // how many those are

	Tag   string        // names the job
	Began time.Duration // by observe.Now where they met
	// The rest is zero if all ranks are neighbours. NIC is also empty if all are on one machine.
	Network     *membership.Network
	NIC, WhyNIC string
	Inquire     func(rank int) statusserver.DialFunc
}

// Meet returns once all ranks have succeeded, or all that came have been told why not.
func Meet(ctx context.Context, r Request) (_ *World, err error) {
	if r.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = stopwatch.WithTimeout(ctx, r.Timeout,
			fault.New(errcode.Timeout, "%s of %v ran out", param.ConnectTimeout, r.Timeout))
		defer cancel()
	}
	// Ranks that come early have this behind them when the last arrives. All are told of a shortage.
	r.reservePool()
	defer func() {
		if err != nil && r.pool != nil {
			r.pool.Close()
		}
		if err != nil {
			err = fault.From(err).BlameIfSystem(r.Rank)
		}
	}()
	if r.Size == 1 && r.Place.Name == "" {
		alone := &roster{Tag: newTag(), Began: observe.Now(), Protocols: r.Capabilities.Protocols, Sharers: 1}
		return connect(ctx, &r, alone, &table{HostNames: []string{r.Capabilities.Name}, Sites: []Site{{Node: r.Capabilities.Node}}}, nil, nil)
	}

	door := "goccl/rank/" + randomName()
	listener, err := control.Listen(door)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	s := seeker{
		place: r.Place, key: control.Key{Secret: r.Place.Secret, TLS: r.Network.TLS},
		me: join{Wire: wireVersion, Rank: r.Rank, Size: r.Size, Job: r.Place.job, Process: process, Where: where(), Door: door, Capabilities: r.Capabilities},
	}
	defer func() {
		// This process may exit as soon as it has the result.
		if s.server != nil {
			s.server.Wait(ctx)
		}
	}()
	g, err := s.seek(ctx)
	if err != nil {
		return nil, err
	}
	defer g.conn.Close()
	return g.attend(ctx, &r, listener)
}

// guest is a rank that the rendezvous has taken in.
type guest struct {
	conn    *control.Conn
	server  atomic.Int64 // the serving rank, or noRank; listen writes it
	rosters chan *roster
	tables  chan *table
}

// attend goes through the stages after the first.
func (g *guest) attend(ctx context.Context, r *Request, listener *control.Listener) (*World, error) {
	g.rosters, g.tables = make(chan *roster, 1), make(chan *table, 1)
	verdicts := make(chan *fault.Error, 1)
	working, interrupt := context.WithCancel(ctx)
	defer interrupt()
	go func() {
		verdicts <- g.listen()
		interrupt()
	}()

	var own *fault.Error
	world, err := g.prepare(working, r, listener)
	if err == nil {
		_ = g.conn.Send(report{}) // a lost rendezvous shows in the verdict
	} else if working.Err() == nil {
		if own = fault.From(err); len(own.Ranks) == 0 {
			own = own.In("rank %d", r.Rank).Blaming(r.Rank)
		}
		_ = g.conn.Send(report{Failed: own})
	}

	var verdict *fault.Error
	select {
	case verdict = <-verdicts:
	case <-ctx.Done():
		if own == nil {
			own = gaveUp(ctx, r.Rank)
			_ = g.conn.Send(report{Failed: own, GaveUp: true})
		}
		grace, cancel := stopwatch.WithTimeout(context.WithoutCancel(ctx), verdictGrace, nil)
		defer cancel()
		select {
		case verdict = <-verdicts:
		case <-grace.Done():
			verdict = serverIsSilent(own, int(g.server.Load()))
		}
	}
	if verdict == nil && err == nil {
		return world, nil
	}
	if world != nil {
		world.Group.Close()
	}
	if verdict == nil {
		verdict = fault.New(errcode.Internal, "the rendezvous ended before rank %d was ready", r.Rank)
	}
	if own != nil && own.Code == verdict.Code {
		verdict.Cause = own.Cause
	}
	return nil, verdict
}

// prepare does this rank's part of each stage. Like connect, it may return a world with an error.
func (g *guest) prepare(ctx context.Context, r *Request, listener *control.Listener) (world *World, err error) {
	var all *roster
	select {
	case all = <-g.rosters:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := r.ignoreAliases(all.IgnoredAliases); err != nil {
		return nil, err
	}
	var p *porter
	var relayed chan *table
	if all.Nonce != nil {
		var own *post
		if p, own, err = openDoor(r, all); err != nil {
			return nil, err
		}
		defer func() {
			if world == nil {
				p.Door.Close()
			}
		}()
		relayed = p.tables
		_ = g.conn.Send(report{Post: own}) // a lost rendezvous ends ctx
	}
	var t *table
	select {
	case t = <-g.tables:
	case t = <-relayed:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return connect(ctx, r, all, t, listener, p)
}

// listen passes on the roster and the table, and returns the verdict: nil for success.
func (g *guest) listen() *fault.Error {
	for rosters, tables := g.rosters, g.tables; ; {
		var a answer
		switch err := g.conn.Receive(&a); {
		case err != nil:
			server := int(g.server.Load())
			return blameServer(fault.New(errcode.RankFailed, "%s exited", serverName(server)), server)
		case a.Poll:
			g.server.Store(int64(a.Server))
			g.conn.Post(report{Present: true})
		case a.Roster != nil && rosters != nil:
			rosters <- a.Roster
			rosters = nil
		case a.Table != nil && tables != nil:
			tables <- a.Table
			tables = nil
		default:
			return a.Failed
		}
	}
}

func serverName(rank int) string {
	if rank == noRank {
		return "the process that made the unique id"
	}
	return fault.FormatRanks([]int{rank}) + ", which serves the rendezvous,"
}

// blameServer blames nobody if the serving process is not known to be a rank.
func blameServer(err *fault.Error, rank int) *fault.Error {
	if rank == noRank {
		return err.Blaming()
	}
	return err.Blaming(rank)
}

// serverIsSilent is the verdict of a rank that has had none from the rendezvous. If all
// that happened to this rank is that its time ran out, the server is at fault.
func serverIsSilent(own *fault.Error, server int) *fault.Error {
	err := own.In("%s does not answer", serverName(server))
	if own.Code == errcode.Timeout {
		return blameServer(err, server)
	}
	return err
}

func gaveUp(ctx context.Context, rank int) *fault.Error {
	err := fault.New(fault.From(ctx.Err()).Code, "rank %d gave up: %v", rank, context.Cause(ctx))
	err.Cause = ctx.Err()
	return err.Blaming(rank)
}
