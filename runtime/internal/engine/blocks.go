package engine

import (
	"github.com/goccl/goccl/runtime/internal/plan"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// This file has the v-variants of gather and scatter. Only the root and one other rank know a block's length,
// so each block is divided and sent as if it were a call of its own. In pass t, each step moves segment t of its block.

// beginBlock sets the mode and the segmenter for the block of a step.
func (c *compiler) beginBlock(s *plan.Step) {
	from := s.Srcs[0]
	bytes := c.part.blockBytes(c.part.layoutOf(from.Place), from.Chunk)
	protocol := c.part.BlockProtocols.Protocol(c.part.Collective, int64(bytes))
	c.mode = transport.Mode{Protocol: protocol}
	capacity := c.plan.Capacity(c.part.Collective, bytes, c.engine.config.Capacity(c.mode), c.engine.isRemotePair())
	c.segmenter = c.plan.Segmenter(false, bytes, capacity)
}

// compileBlocksPass emits a pass, and counts the segments of the block that has the most.
func (c *compiler) compileBlocksPass() {
	var segment plan.Segment
	shifted := false
	for i := range c.plan.Steps {
		s := &c.plan.Steps[i]
		c.beginBlock(s)
		segments := c.segmenter.NumSegments()
		c.segments = max(c.segments, segments)
		if c.pass >= segments {
			continue
		}
		c.segmenter.Segment(&segment, c.pass)
		if !shifted {
			c.out.shift, shifted = segment.Start, true
		}
		c.compileStep(&step{Step: s, segment: &segment, stream: c.part.Stream})
	}
}
