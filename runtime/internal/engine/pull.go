package engine

import (
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// pull runs a direct plan whose later steps read what the peers' first has written.
// The ranks meet in each segment, so that it is read while it is still in a cache.
func (e *Engine) pull(p, barrier *plan.Plan, c *Call) (err error) {
	cutter, stream := p.Segmenter(c.Cut, c.Bytes, int(tuning.DirectChunk.Value())), c.Stream
	var s segment
	for k := 0; err == nil && k < cutter.NumSegments(); k++ {
		cutter.Segment(&s.Segment, k)
		c.Stream = false
		if err = e.step(p, &p.Steps[0], c, &s); err == nil {
			err = e.Signal(barrier, &c.Signature)
		}
		c.Stream = stream
		for i := 1; err == nil && i < len(p.Steps); i++ {
			err = e.step(p, &p.Steps[i], c, &s)
		}
		if err == nil {
			err = e.checkOwners()
		}
	}
	clear(e.srcs)
	clear(e.dsts)
	return err
}
