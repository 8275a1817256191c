package engine

import (
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/compress"
	"github.com/goccl/goccl/runtime/internal/memops"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport/tcp"
)

// step runs one step on one segment. A step's chunks in a buffer that is cut are
// one piece; blocks are a piece each, and lie back to back in a message.
func (e *Engine) step(p *plan.Plan, s *plan.Step, c *Call, seg *segment) (err error) {
	pieces, count := int(s.Count), 1
	if c.Cut {
		pieces, count = 1, int(s.Count)
	}
	lead := s.Srcs[0]
	if int(lead.Chunk) >= seg.Chunks {
		return nil
	}
	bytes := 0
	for j := range pieces {
		_, n := seg.piece(c, c.side(lead.Place), p.Chunk(s, lead, j), count)
		bytes += n
	}
	sig := &c.Signature
	if c.PerPair {
		if sig = e.pairSignature(c, lead, seg); sig == nil {
			return nil
		}
	}

	simple := pieces == 1 && bytes > 0 && !c.Compress && !e.Plain
	if l := e.far[lead.Rank]; l != nil && simple && len(s.Srcs) == 1 && s.Dsts[0].Place == plan.Output {
		return e.land(l, s, c, seg, sig, bytes)
	}
	for i, o := range s.Srcs {
		if o.Place.IsMessage() {
			if e.inbox[i], err = e.links[o.Rank].Peek(sig, c.way(o.Place), c.onWire(o.Place, bytes)); err != nil {
				return err
			}
		}
	}
	if simple && seg.refills && s.FusedCopy != nil && e.far[lead.Rank] == nil {
		next := segment{Segment: seg.next}
		if offset, n := next.piece(c, &c.Src, int(s.FusedCopy.Chunk), 1); n == bytes {
			return e.refill(s, c, seg, unsafe.Add(c.Src.Base, offset), bytes)
		}
	}
	if simple {
		err = e.forward(s, c, seg, sig, bytes)
	} else {
		err = e.assemble(p, s, c, seg, sig, bytes)
	}
	if err != nil {
		return err
	}
	for _, o := range s.Srcs {
		if o.Place.IsMessage() {
			e.links[o.Rank].Release(c.way(o.Place))
		}
	}
	return nil
}

// land is for a step that copies one piece from a socket to Output, and perhaps
// on to other ranks. The kernel writes Output, and the rest is copied from there.
func (e *Engine) land(l *tcp.Link, s *plan.Step, c *Call, seg *segment, sig *plan.Signature, bytes int) error {
	out := e.address(s.Dsts[0], int(s.Dsts[0].Chunk), c, seg, nil, 0)
	err := l.Take(sig, out, bytes)
	for _, o := range s.Dsts[1:] {
		switch {
		case err != nil:
		case o.Place.IsMessage():
			err = e.links[o.Rank].Put(sig, c.way(o.Place), out, bytes)
		default:
			memops.Copy(e.address(o, int(o.Chunk), c, seg, nil, 0), out, bytes)
		}
	}
	return err
}

// refill copies a swapped message to Output, and in the same pass puts the next one, from src, in its place.
func (e *Engine) refill(s *plan.Step, c *Call, seg *segment, src unsafe.Pointer, bytes int) error {
	peer, way := s.Srcs[0].Rank, c.way(plan.PingPong)
	message, err := e.links[peer].Reserve(way)
	if err != nil {
		return err
	}
	memops.FusedCopy(e.address(s.Dsts[0], int(s.Dsts[0].Chunk), c, seg, nil, 0), message, src, bytes, c.Stream)
	e.links[peer].Release(way)
	e.links[peer].Send(&c.Signature, way, bytes)
	e.ahead[peer] = true
	return nil
}

// assemble does any step whose sources have come: it has the kernel write each
// piece straight into every destination.
func (e *Engine) assemble(p *plan.Plan, s *plan.Step, c *Call, seg *segment, sig *plan.Signature, bytes int) (err error) {
	for i, o := range s.Dsts {
		if o.Place.IsMessage() {
			if e.outbox[i], err = e.links[o.Rank].Reserve(c.way(o.Place)); err != nil {
				return err
			}
		}
	}
	lead := s.Srcs[0]
	for j, done := 0, 0; done < bytes; j++ {
		n := bytes
		if !c.Cut {
			if _, n = seg.piece(c, c.side(lead.Place), p.Chunk(s, lead, j), 1); n == 0 {
				continue
			}
		}
		for i, o := range s.Srcs {
			e.srcs[i] = e.source(o, p.Chunk(s, o, j), c, seg, e.inbox[i], done, n)
		}
		for i, o := range s.Dsts {
			e.dsts[i] = e.address(o, p.Chunk(s, o, j), c, seg, e.outbox[i], done)
		}
		if c.Compress {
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
	return nil
}

// forward is assemble for one piece. It copies to messages and to peers' buffers
// in a second pass, whose string moves take lines from another core cheaply. Only a
// fold goes straight into a swapped buffer, whose lines this core already holds.
func (e *Engine) forward(s *plan.Step, c *Call, seg *segment, sig *plan.Signature, bytes int) (err error) {
	for i, o := range s.Srcs {
		e.srcs[i] = e.source(o, int(o.Chunk), c, seg, e.inbox[i], 0, bytes)
	}
	folds, result := len(s.Srcs) > 1, e.srcs[0]
	inPlace := func(o plan.Operand) bool {
		return folds && o.Place == plan.PingPong && c.Protocol == tuning.Simple && e.far[o.Rank] == nil
	}
	// The second pass was faster on an EPYC with AVX-512, and slower on one without.
	pushed := func(o plan.Operand) bool { return o.Place == plan.PeerOutput && !c.Stream && e.tier == tuning.AVX512 }
	written, puts := 0, false
	for _, o := range s.Dsts {
		switch {
		case pushed(o):
			continue
		case !o.Place.IsMessage():
			e.dsts[written] = e.address(o, int(o.Chunk), c, seg, nil, 0)
		case inPlace(o):
			if e.dsts[written], err = e.links[o.Rank].Reserve(c.way(o.Place)); err != nil {
				return err
			}
		default:
			puts = true
			continue
		}
		written++
	}
	if folds {
		if result = e.dsts[0]; puts && (written == 0 || c.Stream) {
			result = e.plain.of(bytes)
			e.dsts[written] = result
			written++
		}
		e.combine(s, c, e.dsts[:written], bytes)
	}
	for _, o := range s.Dsts {
		if inPlace(o) {
			e.links[o.Rank].Send(sig, c.way(o.Place), bytes)
		} else if pushed(o) {
			memops.Copy(e.address(o, int(o.Chunk), c, seg, nil, 0), result, bytes)
		} else if o.Place.IsMessage() && e.ahead[o.Rank] {
			e.ahead[o.Rank] = false
		} else if o.Place.IsMessage() {
			if err := e.links[o.Rank].Put(sig, c.way(o.Place), result, bytes); err != nil {
				return err
			}
		}
	}
	// The peers have what they wait for before this rank takes its own copy.
	if !folds && written > 0 {
		e.combine(s, c, e.dsts[:written], bytes)
	}
	return nil
}

// source is address for a piece that is read, scaled if the call has a factor.
func (e *Engine) source(o plan.Operand, chunk int, c *Call, seg *segment, message unsafe.Pointer, done, bytes int) unsafe.Pointer {
	p := e.address(o, chunk, c, seg, message, done)
	if c.Factor != nil && o.Place == plan.Input {
		return e.scale(c, p, bytes)
	}
	return p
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
		return unsafe.Add(e.scratch.of(len(e.links)*seg.Chunk), chunk*seg.Chunk)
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
	if place == plan.Compressed {
		return compress.Size(bytes/c.Size, c.Wire)
	}
	return bytes
}

// pairSignature signs a block with its own length. It returns nil once the longer
// of two ranks' blocks has ended, though they exchange messages at least once.
func (e *Engine) pairSignature(c *Call, lead plan.Operand, seg *segment) *plan.Signature {
	length := func(b *Buffer) int { return b.Edges[lead.Chunk+1] - b.Edges[lead.Chunk] }
	if seg.Start > 0 && seg.Start >= max(length(&c.Src), length(&c.Dst)) {
		return nil
	}
	e.pair.Data = plan.DataWord(length(c.side(lead.Place))/c.Size, c.Type, c.Op)
	e.pair.History, e.pair.Call = c.Signature.History, c.Signature.Call
	return &e.pair
}
