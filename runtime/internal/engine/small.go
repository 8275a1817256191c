package engine

import "github.com/goccl/goccl/kernels"

// FitsOneMessage reports whether Small can run a call.
func (e *Engine) FitsOneMessage(c *Call) bool {
	return len(e.peers) > 0 && c.Count*c.Size <= e.layout.Capacity(c.Protocol)
}

// Small is the one-shot all-reduce plan written out for a call that fits one
// message. It sends the same messages as the plan, so peers may use either.
func (e *Engine) Small(c *Call) (err error) {
	bytes := c.Count * c.Size
	for _, l := range e.peers {
		if err := l.Put(c.Signature, c.Protocol, c.Src, bytes); err != nil {
			return err
		}
	}
	// Done before the wait, while the messages are on their way.
	e.srcs[e.rank], e.dsts[0] = c.Src, c.Dst
	e.args = kernels.Args{Srcs: e.srcs, Dsts: e.dsts[:1], Count: c.Count}
	for rank, l := range e.links {
		if l != nil && err == nil {
			e.srcs[rank], err = l.Peek(c.Signature, c.Protocol, bytes)
		}
	}
	if err == nil {
		c.Reduce.Run(&e.args)
		for _, l := range e.peers {
			l.Release()
		}
	}
	e.srcs[e.rank], e.dsts[0] = nil, nil
	return err
}
