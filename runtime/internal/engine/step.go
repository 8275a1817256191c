package engine

import (
	"unsafe"

	"github.com/goccl/goccl/runtime/internal/compress"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// step runs one step on one segment. A step's chunks in a buffer that is cut are
// one piece; blocks are a piece each, and lie back to back in a message.
func (e *Engine) step(p *plan.Plan, s *plan.Step, c *Call, seg *segment) (err error) {
	pieces, count := int(s.Count), 1
	if c.Cut {
		pieces, count = 1, int(s.Count)
	}
	lead := s.Srcs[0]
	bytes := 0
	for j := range pieces {
		_, n := seg.piece(c, c.side(lead.Place), p.Chunk(s, lead, j), count)
		bytes += n
	}
	sig := &c.Signature
	if c.PerPair {
		own, needed := c.pairSignature(lead, seg)
		if !needed {
			return nil
		}
		sig = &own
	}

	lossy := false
	for i, o := range s.Srcs {
		if o.Place.IsMessage() {
			lossy = lossy || o.Place == plan.Lossy
			if e.inbox[i], err = e.links[o.Rank].Peek(sig, c.way(o.Place), c.onWire(o.Place, bytes)); err != nil {
				return err
			}
		}
	}
	for i, o := range s.Dsts {
		if o.Place.IsMessage() {
			lossy = lossy || o.Place == plan.Lossy
			if e.outbox[i], err = e.links[o.Rank].Reserve(c.way(o.Place)); err != nil {
				return err
			}
		}
	}

	for j, done := 0, 0; done < bytes; j++ {
		_, n := seg.piece(c, c.side(lead.Place), p.Chunk(s, lead, j), count)
		if n == 0 {
			continue
		}
		for i, o := range s.Srcs {
			e.srcs[i] = e.address(o, p.Chunk(s, o, j), c, seg, e.inbox[i], done)
			if c.Factor != nil && o.Place == plan.Input {
				e.srcs[i] = e.scale(c, e.srcs[i], n)
			}
		}
		for i, o := range s.Dsts {
			e.dsts[i] = e.address(o, p.Chunk(s, o, j), c, seg, e.outbox[i], done)
		}
		if lossy {
			e.combineLossy(s, c, n)
		} else {
			e.combine(s, c, e.dsts[:len(s.Dsts)], n)
		}
		done += n
	}

	for _, o := range s.Dsts {
		if o.Place.IsMessage() {
			e.links[o.Rank].Send(sig, c.way(o.Place), c.onWire(o.Place, bytes))
		}
	}
	for _, o := range s.Srcs {
		if o.Place.IsMessage() {
			e.links[o.Rank].Release(c.way(o.Place))
		}
	}
	return nil
}

// address finds a piece that is not empty. In a message it lies done bytes in.
func (e *Engine) address(o plan.Operand, chunk int, c *Call, seg *segment, message unsafe.Pointer, done int) unsafe.Pointer {
	if o.Place.IsMessage() {
		return unsafe.Add(message, done)
	}
	b := c.side(o.Place)
	base := b.Base
	switch o.Place {
	case plan.Scratch:
		return unsafe.Add(e.scratch.of(len(e.links)*seg.chunk), chunk*seg.chunk)
	case plan.PeerInput:
		base = e.direct.inputs[o.Rank]
	case plan.PeerOutput:
		base = e.direct.outputs[o.Rank]
	default:
	}
	offset, _ := seg.piece(c, b, chunk, 1)
	return unsafe.Add(base, offset)
}

func (c *Call) onWire(place plan.Place, bytes int) int {
	if place == plan.Lossy {
		return compress.Size(bytes/c.Size, c.Wire)
	}
	return bytes
}

// pairSignature signs a block with its own length. Two ranks exchange messages
// until the longer of their two blocks has ended, and at least once.
func (c *Call) pairSignature(lead plan.Operand, seg *segment) (sig plan.Signature, needed bool) {
	length := func(b *Buffer) int { return b.Edges[lead.Chunk+1] - b.Edges[lead.Chunk] }
	sig = c.Signature
	sig.Data = plan.DataWord(length(c.side(lead.Place))/c.Size, c.Type, c.Op)
	return sig, seg.start == 0 || seg.start < max(length(&c.Src), length(&c.Dst))
}
