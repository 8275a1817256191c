package comm

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/engine"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/observe"
	"github.com/goccl/goccl/runtime/internal/observe/logs"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// runner is the state of a communicator's collectives. It belongs to the
// goroutine that works off started calls while there is one, else to the caller.
type runner struct {
	seq      uint32 // of the last call
	history  uint64
	meter    *observe.CallStats
	call     engine.Call
	prepared prepared
	factor   uint64
	edges    [2][]int // of Dst and Src
	fuser    fuser

	crew
}

// run carries out a checked collective.
func (c *Comm) run(ctx context.Context, r *call.Args) error {
	if c.saboteur != nil {
		c.saboteur(ctx, c.group.WorldRanks()[c.rank], c.group, c.Live())
	}
	if r.Collective == tuning.Broadcast && r.Src.Data != r.Dst.Data {
		copy(r.Dst.Bytes(r.Type.Size()), r.Src.Bytes(r.Type.Size()))
		r.Src = r.Dst
	}
	if c.recovery != nil {
		return c.runRecoverable(ctx, r)
	}
	err := c.enter(ctx, r)
	if err == nil {
		if err = c.execute(r); err == nil {
			err = c.engine.End()
		}
	}
	if err = c.leave(err); err == nil && c.meter.TryLeaveFast() {
		return nil
	}
	return c.ended(err, r.Collective, c.seq)
}

// runRecoverable is for a communicator with recovery on.
func (c *Comm) runRecoverable(ctx context.Context, r *call.Args) error {
	collective, seq := r.Collective, c.seq+1
	if r.Split {
		collective = tuning.Split
	}
	return c.ended(c.runAcknowledged(ctx, r), collective, seq)
}

// ended tells the flight recorder, after the last attempt at a call. It has an error name that call.
func (c *Comm) ended(err error, collective tuning.Collective, seq uint32) error {
	c.meter.Leave(err != nil)
	if err == nil || c.group.AsyncError() == nil {
		return err
	}
	failure := fault.From(err)
	if failure.IsAbout(fmt.Sprint("call #", seq)) { // a mismatch of collectives
		return failure
	}
	return failure.ForCall(fmt.Sprintf("%v #%d", collective, seq))
}

func (c *Comm) leave(err error) error {
	c.call.Dst.Base, c.call.Src.Base = nil, nil // let the collector have them
	return c.team.Leave(err)
}

// enter describes r in c.call and begins it. leave must follow, whatever it returns.
// Fields are set one by one, because a copy of the struct would wait for these stores.
func (c *Comm) enter(ctx context.Context, r *call.Args) error {
	call := &c.call
	if !c.prepared.fits(r) {
		c.prepare(r)
	}
	call.Dst.Base, call.Src.Base, call.Factor = r.Dst.Data, r.Src.Data, nil
	// In place, the lines to be written have just been read into the cache.
	call.Stream = c.prepared.large && (r.Dst.Data != r.Src.Data || r.Collective == tuning.Broadcast)
	if r.Scaled {
		c.factor, call.Factor = r.Factor, unsafe.Pointer(&c.factor)
	}
	return c.sign(ctx, r)
}

// sign numbers the prepared call, and begins it.
func (c *Comm) sign(ctx context.Context, r *call.Args) error {
	sig := &c.call.Signature
	c.seq++
	c.history = plan.Digest(c.history, c.prepared.digest+r.Detail)
	sig.History, sig.Call = c.history, plan.CallWord(c.seq, 0, 0, 0, 0)|c.prepared.call
	if c.meter.Enter(sig) {
		c.meter.StartClock()
	}
	c.engine.Begin()
	return c.team.Enter(ctx, sig)
}

// prepared says what c.call was last prepared for, since calls tend to repeat.
type prepared struct {
	kind           uint64 // 0 if it fits no other call
	root, dst, src int

	call   uint64 // the signature's Call, without a sequence number
	digest uint64
	large  bool

	plan    *plan.Plan
	express bool // Engine.Express stands for the plan, in a call without a factor
	direct  bool // the ranks first find out whether they need the plan
	again   bool // a repeat needs nothing but Engine.Express
}

func (p *prepared) fits(r *call.Args) bool {
	return p.kind == kindOf(r) && p.root == r.Root+r.Fused && p.dst == r.Dst.Count && p.src == r.Src.Count && !r.VVariant && !r.Split
}

// repeats reports whether r can go the way of the last call, which was checked: it has the
// same shape, and buffers that lie apart or, in place, are one.
func (c *Comm) repeats(r *call.Args) bool {
	if !c.prepared.again || !c.prepared.fits(r) || r.Scaled {
		return false
	}
	dst, src, size := uintptr(r.Dst.Data), uintptr(r.Src.Data), uintptr(c.call.Size)
	if dst == src {
		return c.call.Cut
	}
	return (dst+uintptr(r.Dst.Count)*size <= src || src+uintptr(r.Src.Count)*size <= dst) && r.Collective != tuning.Broadcast
}

// kindOf is never 0. With the root and the lengths of its buffers, it decides how an even call is carried out.
func kindOf(r *call.Args) uint64 {
	kind := 1<<24 | uint64(r.Collective)<<16 | uint64(r.Type)<<8 | uint64(r.Op)
	if r.Scaled {
		kind |= 1 << 25
	}
	return kind
}

// prepare fills in all of c.call that does not depend on addresses or on earlier calls.
func (c *Comm) prepare(r *call.Args) {
	call := &c.call
	count := c.shape(r)
	bytes := int64(call.Bytes)
	var algorithm tuning.Algorithm
	switch {
	case r.Collective == tuning.Barrier:
		call.Protocol = tuning.LL
	case r.Collective == tuning.Split:
		algorithm, call.Protocol = c.roster.tuner.Split(), tuning.LL
	case call.PerPair:
		algorithm, call.Protocol = c.roster.tuner.AllToAllV()
	default:
		algorithm, call.Protocol = c.roster.tuner.Algorithm(r.Collective, bytes, r.Type, r.Op), c.roster.tuner.Protocol(r.Collective, bytes)
	}
	if call.Wire, call.Compress = c.roster.tuner.Wire(r.Collective, bytes, r.Type, r.Op); call.Compress {
		algorithm = tuning.Hierarchy
	}
	_, growth := plan.Widening(r.Type, r.Op)
	call.Widens = r.Collective.Reduces() && growth > 1 && (r.Scaled || call.Compress || algo.SendsPartials(algorithm, len(c.roster.hosts)))

	if c.observer.Log.InfoEnabled(logs.Tuning) {
		c.logChoice(r, algorithm)
	}

	p := &c.prepared
	p.kind, p.root, p.dst, p.src = kindOf(r), r.Root+r.Fused, r.Dst.Count, r.Src.Count
	p.large = int64(r.Dst.Count*call.Size) >= c.streamFrom
	call.Long = bytes > tuning.PipelineChunk.Value() && !call.PerPair
	call.Signature.Data = plan.DataWord(count, r.Type, r.Op)
	switch {
	case r.Split:
		p.kind, p.call = 0, plan.CallWord(0, 0, tuning.Split, algorithm, call.Protocol)
	case r.VVariant:
		p.kind, p.call = 0, plan.CallWord(0, plan.VVariantRoot, r.Collective, algorithm, call.Protocol)
	default:
		p.call = plan.CallWord(0, p.root, r.Collective, algorithm, call.Protocol)
	}
	c.choosePlan(r, algorithm)
	c.meter.Prepare((&plan.Signature{Call: p.call}).Collective(), max(r.Dst.Count, r.Src.Count)*call.Size)
	p.digest = plan.Digest(plan.Digest(0, call.Signature.Data), p.call)
	if r.Scaled && growth > 1 {
		p.digest++ // a scaled call may widen where the plain one does not
	}
	if r.VVariant && !call.PerPair {
		for _, count := range r.SrcCounts {
			p.digest = plan.Digest(p.digest, uint64(count))
		}
	}
}

// shape describes r's buffers in c.call, and returns the count for its signature.
func (c *Comm) shape(r *call.Args) (count int) {
	singleDst, singleSrc := call.SingleBlock(r.Collective)
	call := &c.call
	call.Type, call.Size, call.Op = r.Type, r.Type.Size(), r.Op
	call.Reduce, _ = kernels.For(c.tier, r.Type, r.Op)
	call.Cut, call.PerPair = plan.IsPartitioned(r.Collective), r.VVariant && r.Collective == tuning.AllToAll
	call.Dst.Single, call.Src.Single = singleDst, singleSrc
	call.Dst.Edges, call.Src.Edges = nil, nil

	count = r.Src.Count
	switch {
	case r.VVariant:
		call.Bytes = 0
		call.Dst.Edges, call.Src.Edges = c.edgesOf(0, r.DstCounts), c.edgesOf(1, r.SrcCounts)
		if call.PerPair {
			return 0
		}
		return max(count, r.Dst.Count)
	case call.Dst.Single:
		count = r.Dst.Count
	case r.Collective == tuning.AllToAll:
		count /= c.size
	}
	call.Bytes = count * call.Size
	return count
}

// edgesOf also raises the call's Bytes to the longest block.
func (c *Comm) edgesOf(side int, counts []int) []int {
	edges := append(c.edges[side][:0], 0)
	for i, count := range counts {
		edges = append(edges, edges[i]+count*c.call.Size)
		c.call.Bytes = max(c.call.Bytes, count*c.call.Size)
	}
	c.edges[side] = edges
	return edges
}

// choosePlan is the part of prepare that execute needs.
func (c *Comm) choosePlan(r *call.Args, algorithm tuning.Algorithm) {
	call, p := &c.call, &c.prepared
	p.express, p.direct = false, false
	switch {
	case r.Collective == tuning.Barrier:
		p.plan = c.barrier
	case r.Collective == tuning.Split:
		p.plan = c.plan(tuning.AllGather, algorithm, r.Root, plainPlan)
	case call.Compress:
		p.plan = c.plan(r.Collective, algorithm, 0, compressedPlan)
	default:
		p.plan = c.plan(r.Collective, algorithm, r.Root, plainPlan)
		p.direct = c.roster.tuner.Direct(r.Collective, int64(call.Bytes), r.Type, r.Op) && !r.VVariant && !r.Split
		p.express = c.engine.Prepare(p.plan, call)
	}
	p.again = p.express && !p.direct && c.saboteur == nil
}

// execute carries out the call that has been entered.
func (c *Comm) execute(r *call.Args) error {
	call, p := &c.call, &c.prepared
	if p.direct {
		if ran, err := c.engine.Direct(c.plan(r.Collective, 0, r.Root, directPlan), c.barrier, call); ran || err != nil {
			return err
		}
	}
	switch {
	case p.express && !r.Scaled:
		return c.engine.Express(call, r.Dst.Data, r.Src.Data)
	case r.Collective == tuning.Barrier:
		return c.engine.Signal(p.plan, &call.Signature)
	case call.Widens:
		return c.engine.RunWidened(p.plan, call)
	}
	if ran, err := c.engine.Copies(p.plan, call); ran {
		return err
	}
	return c.engine.Run(p.plan, call)
}
