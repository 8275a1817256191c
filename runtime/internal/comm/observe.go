package comm

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/backoff"
	"github.com/goccl/goccl/runtime/internal/bootstrap"
	"github.com/goccl/goccl/runtime/internal/membership"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/observe/linkhealth"
	"github.com/goccl/goccl/runtime/internal/observe/logs"
	"github.com/goccl/goccl/runtime/internal/observe/statusserver"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/status"
)

// observer is the flight recorder, the status server and the link health of one rank. It lives from
// the start of its init until its last communicator closes.
type observer struct {
	*observe.Recorder
	statusServer *statusserver.Server
	// session is stored by joined, after health.
	session atomic.Pointer[membership.Session]
	health  linkhealth.Tracker

	running context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

func newObserver(log *logs.Log, r *bootstrap.Request) *observer {
	program, _ := os.Executable()
	o := &observer{Recorder: observe.NewRecorder(log, status.Report{
		Job: r.Place.Tag(), Name: filepath.Base(program), Rank: r.Rank, Size: r.Size, Host: r.Capabilities.Name, PID: os.Getpid(),
	})}
	o.running, o.stop = context.WithCancel(context.Background())
	o.statusServer = statusserver.New(r.Rank, o.report)
	if r.Size > 1 {
		_ = o.statusServer.Register(r.Place.Tag(), r.Size, nil) // Init itself reports a rank that has come twice.
	}
	return o
}

func (o *observer) report() status.Report {
	report := o.Report()
	if s := o.session.Load(); s != nil {
		report.Heard, report.Lost, report.Links = s.Heard(), s.Lost(), o.health.Links()
	}
	return report
}

// joined comes once the ranks have met, before their first communicator is built.
func (o *observer) joined(values *config.Values, r *bootstrap.Request, world *bootstrap.World, w *wiring, hosts []string) {
	o.health.Rank, o.health.Hosts, o.health.Warn = r.Rank, hosts, o.Warn
	o.session.Store(w.group.Session())
	o.Joined(world.Tag)
	if err := o.statusServer.Register(world.Tag, r.Size, world.StatusDialer()); err != nil {
		o.Warn(fmt.Sprintf("goccl monitor will not find rank %d: %v", r.Rank, err))
	}
	if address := config.Get(values, param.MonitorAddr); address != "" {
		warn := func(err error) { o.Warn(fmt.Sprintf("nobody answers at %s=%s: %v", param.MonitorAddr, address, err)) }
		if secret, err := values.Secret(); len(secret) > 0 {
			o.statusServer.Listen(address, statusserver.MonitorKey(secret, r.Network.TLS), warn)
		} else {
			warn(cmp.Or(err, fmt.Errorf("it needs a secret: set %s", param.Token)))
		}
	}
	if dir := config.Get(values, param.ProfileDir); dir != "" {
		p := observe.ProfileConfig{Dir: dir, MaxBytes: config.Get(values, param.ProfileMax), JobStart: world.Began}
		if n := world.Network; n != nil && n.OnOtherMachine(0) {
			p.CompareClocks = func(ctx context.Context) (offset, doubt time.Duration, err error) {
				return statusserver.CompareClocks(ctx, world.StatusDialer()(0))
			}
		}
		o.StartProfile(p)
	}
	if sockets, ok := transport.Ability[transport.SocketReader](w.transports); ok && world.Network != nil {
		o.workers.Go(func() { o.watchLinks(sockets, world.NIC) })
	}
}

// watchLinks samples the sockets and the NIC with each heartbeat, but not so often that a sample shows only noise.
func (o *observer) watchLinks(sockets transport.SocketReader, nic string) {
	const shortest = 100 * time.Millisecond
	s := o.session.Load()
	last := time.Now()
	for backoff.Sleep(o.running, min(max(s.Heartbeat(), shortest), time.Minute)) {
		now := time.Now()
		o.health.SampleSockets(sockets.ReadSockets(), now.Sub(last))
		if nic != "" {
			o.health.SampleNIC(nic, linkhealth.ReadNIC("/", nic))
		}
		last = now
	}
}

func (o *observer) close() {
	o.stop()
	o.workers.Wait()
	o.statusServer.Close()
	o.Close()
}

// Counters is safe from any goroutine, as are Report, SetName and Mark.
func (c *Comm) Counters() []status.Counter {
	if c == nil {
		return nil
	}
	return c.record.Counters()
}

// Report returns what a monitor would be told.
func (c *Comm) Report() status.Report {
	if c == nil {
		return status.Report{}
	}
	return c.observer.report()
}

// SetName labels the communicator.
func (c *Comm) SetName(name string) {
	if c != nil {
		c.record.SetName(name)
	}
}

// Mark labels this moment in the profile.
func (c *Comm) Mark(label string) {
	if c != nil {
		c.observer.Mark(label)
	}
}
