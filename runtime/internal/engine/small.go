package engine

import (
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// FitsOneMessage reports whether Small can run a call.
func (e *Engine) FitsOneMessage(c *Call) bool {
	return len(e.peers) > 0 && c.Factor == nil && c.Bytes <= e.layout.Capacity(transport.Collectives, transport.Way{Protocol: c.Protocol, Swap: true})
}

// Copies runs a plan that only copies single chunks, for a call on equal blocks
// or one chunk that fits one small message. It reports false for any other.
func (e *Engine) Copies(p *plan.Plan, c *Call) (ran bool, err error) {
	if !p.OnlyCopies || e.Plain || c.Src.Edges != nil || c.Bytes == 0 || c.Bytes > e.layout.Capacity(transport.Collectives, transport.Way{}) {
		return false, nil
	}
	at := func(b *Buffer, chunk int32) unsafe.Pointer {
		if b.Single {
			return b.Base
		}
		return unsafe.Add(b.Base, int(chunk)*c.Bytes)
	}
	for i := range p.Steps {
		s := &p.Steps[i]
		from := s.Srcs[0]
		var src unsafe.Pointer
		if !from.Place.IsMessage() {
			src = at(c.side(from.Place), from.Chunk)
		} else if src, err = e.links[from.Rank].Peek(&c.Signature, c.way(from.Place), c.Bytes); err != nil {
			return true, err
		}
		for _, to := range s.Dsts {
			if to.Place.IsMessage() {
				if err := e.links[to.Rank].Put(&c.Signature, c.way(to.Place), src, c.Bytes); err != nil {
					return true, err
				}
			}
		}
		for _, to := range s.Dsts {
			if !to.Place.IsMessage() {
				shm.Copy(at(&c.Dst, to.Chunk), src, c.Bytes)
			}
		}
		if from.Place.IsMessage() {
			e.links[from.Rank].Release(c.way(from.Place))
		}
	}
	return true, nil
}

// Small is the one-shot all-reduce plan written out for a call that fits one
// message. It sends the same messages as the plan, so peers may use either.
func (e *Engine) Small(c *Call) (err error) {
	way := transport.Way{Protocol: c.Protocol, Swap: true}
	for _, l := range e.peers {
		if err := l.Put(&c.Signature, way, c.Src.Base, c.Bytes); err != nil {
			return err
		}
	}
	// Done before the wait, while the messages are on their way.
	e.srcs[e.rank], e.dsts[0] = c.Src.Base, c.Dst.Base
	a := &e.args
	a.Srcs, a.Dsts, a.Count = e.srcs[:len(e.links)], e.dsts[:1], c.Signature.Count()
	a.Stream, a.Weight, a.Divisor, a.Prefetch = 0, 0, 0, prefetches(c.Bytes)
	for rank, l := range e.links {
		if l != nil && err == nil {
			e.srcs[rank], err = l.Peek(&c.Signature, way, c.Bytes)
		}
	}
	if err == nil {
		c.Reduce.Run(a)
		for _, l := range e.peers {
			l.Release(way)
		}
	}
	e.srcs[e.rank], e.dsts[0] = nil, nil
	return err
}
