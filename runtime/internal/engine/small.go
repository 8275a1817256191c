package engine

import "github.com/goccl/goccl/runtime/internal/transport/shm"

// FitsOneMessage reports whether Small can run a call.
func (e *Engine) FitsOneMessage(c *Call) bool {
	return len(e.peers) > 0 && c.Factor == nil && c.Bytes <= e.layout.Capacity(shm.Collectives, shm.Way{Protocol: c.Protocol, Swap: true})
}

// Small is the one-shot all-reduce plan written out for a call that fits one
// message. It sends the same messages as the plan, so peers may use either.
func (e *Engine) Small(c *Call) (err error) {
	way := shm.Way{Protocol: c.Protocol, Swap: true}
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
