package comm

import (
	"context"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/p2p"
)

// batch is a recorded group, with its sends and receives in the form that the endpoint takes.
type batch struct {
	call.Batch
	transfers p2p.Batch
}

// record fills an empty batch. After an error, none of its calls may be made.
func (b *batch) record(ctx context.Context, record func(call.Recorder) error) error {
	if err := b.Record(ctx, record); err != nil {
		return err
	}
	b.transfers.Context = b.Context()
	for i := range b.PointToPoint {
		b.transfers.Ops = append(b.transfers.Ops, p2p.Op{})
		setOp(&b.transfers.Ops[i], &b.PointToPoint[i])
	}
	return nil
}

// setOp writes a checked send or receive to op.
func setOp(op *p2p.Op, a *call.Args) {
	op.Send, op.Peer, op.Tag, op.From = a.Collective == tuning.Send, a.Peer, a.Tag, (*p2p.Envelope)(a.From)
	op.Type, op.Data, op.Count = a.Type, a.Src.Data, a.Src.Count
}

// empty makes a batch whose calls have ended ready to be recorded again.
func (b *batch) empty() {
	b.Reset()
	clear(b.transfers.Ops)
	b.transfers.Ops, b.transfers.Context, b.transfers.Awaited = b.transfers.Ops[:0], nil, nil
}

// Group records calls and makes them on this goroutine, as far as they allow.
func (c *Comm) Group(ctx context.Context, record func(call.Recorder) error) (err error) {
	if err := c.acquire(); err != nil {
		return err
	}
	defer c.release()
	b := &c.grouped
	if err := b.record(ctx, record); err != nil {
		return err
	}
	switch collectives, transfers := len(b.Collectives) > 0, len(b.transfers.Ops) > 0; {
	case collectives == transfers:
		err = c.start(b).Wait()
	case transfers:
		err = c.endpoint.Run(&b.transfers)
	default:
		if err = c.takeTurn(b.Context(), b.Collectives[0].Collective); err == nil {
			err = c.runAll(b.Context(), b.Collectives)
		}
	}
	b.empty()
	return err
}

// Start records calls and has other goroutines make them.
func (c *Comm) Start(ctx context.Context, record func(call.Recorder) error) *Work {
	if err := c.acquire(); err != nil {
		return Failed(err)
	}
	defer c.release()
	b := &batch{Batch: call.Batch{Owner: &c.owner}}
	if err := b.record(ctx, record); err != nil {
		return Failed(err)
	}
	return c.start(b)
}
