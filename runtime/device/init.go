package device

import (
	"context"
	"fmt"
	"slices"
	"unsafe"

	"github.com/goccl/goccl/generated/backend"
	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/device/internal/abi"
	"github.com/goccl/goccl/runtime/device/internal/native"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/comm"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// NewComm is a collective on c that gives its ranks a communicator of d's backend. All
// need the same kind of device, and most vendors refuse two ranks on one. ctx bounds only
// the construction.
//
// The new communicator starts with c's timeouts, and outlives c. If the vendor's
// library is missing or fails on one rank, all get that error, and c stays usable.
func NewComm(ctx context.Context, c *ccl.Comm, d *Device) (*Comm, error) {
	return newComm(ctx, c, d, false)
}

// NewStagedComm is NewComm for CUDA devices without NCCL, or for ranks that share one. Its calls
// copy their buffers through pinned host memory and goccl's own transports, with all of
// goccl's types and ops. They wait for their stream, and return when the result is there.
func NewStagedComm(ctx context.Context, c *ccl.Comm, d *Device) (*Comm, error) {
	return newComm(ctx, c, d, true)
}

const initName = "device init"

func newComm(ctx context.Context, parent *ccl.Comm, d *Device, stages bool) (*Comm, error) {
	inner, err := comm.Front.Unwrap(parent)
	if err != nil {
		return nil, public(err, initName)
	}
	host, err := duplicate(ctx, inner)
	if err != nil {
		return nil, public(err, initName)
	}
	c := &communicator{host: host, sentry: &sentry{vigil: host.Vigil(), rank: host.Rank(), pending: new(pendingTransfers)}}
	if err := c.init(ctx, d, stages); err != nil {
		err = c.sentry.vigil.Fail(fault.From(err))
		_ = c.close() // the failure says more
		return nil, public(err, "")
	}
	return &Comm{communicator: c}, nil
}

// duplicate is a collective that returns a new communicator of all of c's ranks.
func duplicate(ctx context.Context, c *comm.Comm) (*comm.Comm, error) {
	made, err := c.Split(ctx, 0, 0)
	if err != nil {
		return nil, err
	}
	if made.Size() < c.Size() {
		_ = made.Close() // nobody else has it
		return nil, missing(c.WorldRanks(), made.WorldRanks())
	}
	return made, nil
}

// missing is the error for the ranks of all, by place, that are not among those left.
func missing(all, left []int) error {
	var lost []int
	for rank, number := range all {
		if !slices.Contains(left, number) {
			lost = append(lost, rank)
		}
	}
	return fault.New(errcode.RankFailed, "%s left, and a device communicator needs all its ranks: make one after Shrink", fault.FormatRanks(lost)).Blaming(lost...)
}

func (c *communicator) init(ctx context.Context, d *Device, stages bool) (err error) {
	if c.device, err = d.unwrap(); err != nil {
		return c.sentry.refuse(errNilDevice, initName)
	}
	if err := c.agree(ctx, wish{c.device.Kind, stages}); err != nil {
		return err
	}
	if stages {
		err = c.initStaged()
	} else {
		err = c.initDirect(ctx)
	}
	if err != nil {
		return err
	}
	return c.host.Do(ctx, &call.Args{Collective: tuning.Barrier})
}

// wish is what a rank has asked for.
type wish struct {
	kind   backend.Device
	stages bool
}

func (w wish) String() string {
	if w.stages {
		return "staged " + w.kind.String()
	}
	return w.kind.String()
}

func bufferOf[T any](s []T) call.Buffer {
	return call.Buffer{Data: unsafe.Pointer(&s[0]), Count: len(bytesOf(s))}
}

func (c *communicator) agree(ctx context.Context, mine wish) error {
	all := make([]wish, c.host.Size())
	if err := c.host.Do(ctx, &call.Args{Collective: tuning.AllGather, Type: dtype.U8, Dst: bufferOf(all), Src: bufferOf([]wish{mine})}); err != nil {
		return err
	}
	var others []int
	for rank, w := range all {
		if w != all[0] {
			others = append(others, rank)
		}
	}
	if len(others) == 0 {
		return nil
	}
	return fault.New(errcode.Mismatch, "%s: rank 0 has %v and rank %d has %v", initName, all[0], others[0], all[others[0]]).Blaming(others...)
}

func (c *communicator) initStaged() error {
	if err := c.device.Offers(abi.AllocPinned); err != nil {
		return c.sentry.refuse(fault.New(errcode.Unsupported, "staging is for %v, not %v: use NewComm", backend.CUDA, c.device.Kind), initName)
	}
	c.carrier = c.stagedOn(c.host)
	c.sentry.post(c.carrier, func() {})
	return nil
}

func (c *communicator) stagedOn(host *comm.Comm) *staged {
	return &staged{host: host, device: c.device, sentry: c.sentry, ranks: host.Live()}
}

func (c *communicator) initDirect(ctx context.Context) error {
	b, err := native.LoadBackend(c.device.Kind.Backend())
	if err != nil {
		return c.sentry.refuse(fault.From(c.orStage(err)), initName)
	}
	d := &direct{backend: b, sentry: c.sentry, leaveHost: c.leaveHost, abandoned: make(chan struct{})}
	canStage := c.device.Offers(abi.AllocPinned) == nil
	if canStage || b.ClosesTogether() {
		d.second, err = duplicate(ctx, c.host)
		if err != nil {
			return fault.From(err).In(initName)
		}
		d.secondVigil = d.second.Vigil()
	}
	if canStage {
		d.means = c.stagedOn(d.second)
	}
	c.carrier = d
	c.sentry.post(d, d.failed)
	id, rank, size := b.BlankID(), c.host.Rank(), c.host.Size()
	if rank == 0 {
		if err := c.sentry.attend(ctx, initName, func() error { return b.FillID(c.device, id) }); err != nil {
			return err
		}
	}
	if err := c.host.Do(ctx, &call.Args{Collective: tuning.Broadcast, Type: dtype.U8, Dst: bufferOf(id), Src: bufferOf(id)}); err != nil {
		return err
	}
	return c.sentry.attend(ctx, initName, func() error { return c.orStage(d.join(c.device, id, rank, size)) })
}

// orStage adds the way round an error of the backend's, if there is one.
func (c *communicator) orStage(err error) error {
	if err == nil || c.device.Offers(abi.AllocPinned) != nil {
		return err
	}
	hinted := *fault.From(err)
	hinted.Message += fmt.Sprintf("; a staged communicator needs no %v, and lets ranks share a device", c.device.Kind.Backend())
	return &hinted
}
