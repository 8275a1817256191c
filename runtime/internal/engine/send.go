package engine

import (
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// sendAll emits the sends of one piece to the destinations that are chosen. If a multicast reaches several of them, it comes last.
func (c *compiler) sendAll(dsts []plan.Operand, src operand, bytes int, isChosen func(plan.Operand) bool) {
	multicasts := c.canMulticast(dsts)
	c.group = c.group[:0]
	for _, o := range dsts {
		switch {
		case !isChosen(o):
		case multicasts && c.multicaster(o) != nil:
			c.group = append(c.group, o)
		default:
			c.send(o, src, bytes)
		}
	}
	if !multicasts {
		return
	}
	emit := func(code opcode, o plan.Operand) {
		op := c.onLink(code, o, bytes)
		op.mode.Multicast, op.src, op.dst.register = true, src, rankRegister(regOutbox, o.Rank)
		c.out.emit(op)
	}
	for _, o := range c.group[1:] {
		emit(opReserve, o)
	}
	emit(opSend, c.group[0])
	for _, o := range c.group[1:] {
		emit(opCommit, o)
	}
}

// multicaster returns the link of a destination if a multicast can reach that.
func (c *compiler) multicaster(o plan.Operand) transport.Multicaster {
	if o.Place != plan.Peer || c.mode.Protocol != tuning.Simple {
		return nil
	}
	link, _ := c.engine.links[o.Rank].(transport.Multicaster)
	return link
}

// canMulticast reports whether some destinations are all the peers that a multicast reaches, and those are several.
func (c *compiler) canMulticast(dsts []plan.Operand) bool {
	found, needed := 0, 0
	for _, o := range dsts {
		if link := c.multicaster(o); link != nil {
			found, needed = found+1, link.MulticastPeers()
		}
	}
	return found > 1 && found == needed
}

// send emits a send, unless a fused copy in the pass before has made it.
func (c *compiler) send(to plan.Operand, src operand, bytes int) {
	if c.fusesCopies && c.sentEarly[to.Rank] {
		c.sentEarly[to.Rank] = false
		return
	}
	op := c.onLink(opSend, to, bytes)
	op.src = src
	c.out.emit(op)
}
