package engine

import (
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// Copies runs a plan that only copies single chunks, for a call on equal blocks
// or one chunk that fits one small message. It reports false for any other.
func (e *Engine) Copies(p *plan.Plan, c *Call) (ran bool, err error) {
	if !p.OnlyCopies || e.Plain || c.Src.Edges != nil || c.Bytes == 0 || c.Bytes > e.layout.Capacity(transport.Collectives, transport.Mode{}) {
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
				memops.Copy(at(&c.Dst, to.Chunk), src, c.Bytes)
			}
		}
		if from.Place.IsMessage() {
			e.links[from.Rank].Release(c.way(from.Place))
		}
	}
	return true, nil
}
