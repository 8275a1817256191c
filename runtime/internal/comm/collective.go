package comm

import (
	"context"
	"unsafe"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/kernels"
	"github.com/goccl/goccl/runtime/internal/algo"
	"github.com/goccl/goccl/runtime/internal/engine"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// runner is the state of a communicator's collectives. It belongs to the
// goroutine that works off started calls while there is one, else to the caller.
type runner struct {
	seq     uint32 // of the last call
	history uint64
	call    engine.Call
	factor  uint64
	edges   [2][]int // of Dst and Src
	fuser   fuser

	barrier *plan.Plan
	plans   map[planKey]*plan.Plan
	// The last plan is at hand without a look in the map.
	lastKey  planKey
	lastPlan *plan.Plan
}

type planKey struct {
	collective tuning.Collective
	algorithm  tuning.Algorithm
	variant    variant
	root       int32
}

type variant uint16

const (
	plainPlan variant = iota
	compressedPlan
	directPlan
)

// run carries out a checked collective.
func (c *Comm) run(ctx context.Context, r *Request) error {
	err := c.enter(ctx, r)
	if err == nil {
		err = c.execute(r)
	}
	c.call.Dst.Base, c.call.Src.Base = nil, nil // let the collector have them
	return c.group.Leave(err)
}

// enter describes r in c.call and begins it. Leave must follow, whatever it returns.
// Fields are set one by one, because a copy of the struct would wait for these stores.
func (c *Comm) enter(ctx context.Context, r *Request) error {
	call := &c.call
	count, detail := c.shape(r), r.detail
	bytes := int64(call.Bytes)
	var algorithm tuning.Algorithm
	switch {
	case r.Collective == tuning.Barrier:
		call.Protocol = tuning.LL
	case r.Collective == tuning.Split:
		algorithm, call.Protocol = tuning.OneShot, tuning.LL
	case call.PerPair:
		algorithm, call.Protocol = c.tuner.UnevenAllToAll()
	default:
		algorithm, call.Protocol = c.tuner.Algorithm(r.Collective, bytes, r.Type), c.tuner.Protocol(r.Collective, bytes)
	}
	if call.Wire, call.Compress = c.tuner.Wire(r.Collective, bytes, r.Type, r.Op); call.Compress {
		algorithm = tuning.Hierarchy
	}
	if r.Uneven {
		detail = plan.Digest(detail, 0)
		for i := 0; !call.PerPair && i < len(r.SrcCounts); i++ {
			detail = plan.Digest(detail, uint64(r.SrcCounts[i]))
		}
	}

	c.seq++
	sig := &call.Signature
	sig.Data = plan.DataWord(count, r.Type, r.Op)
	sig.Call = plan.CallWord(c.seq, r.Root+r.fused, r.Collective, algorithm, call.Protocol)
	c.history = plan.Digest(plan.Digest(c.history+detail, sig.Data), sig.Call)
	sig.History = c.history
	c.engine.Begin()
	return c.group.Enter(ctx, sig)
}

// shape describes r's buffers in c.call, and returns the count for its signature.
func (c *Comm) shape(r *Request) (count int) {
	call := &c.call
	call.Type, call.Size, call.Op = r.Type, r.Type.Size(), r.Op
	call.Reduce, _ = kernels.For(c.tier, r.Type, r.Op)
	call.Dst.Base, call.Src.Base = r.Dst.Data, r.Src.Data
	call.Cut, call.PerPair = plan.IsCut(r.Collective), r.Uneven && r.Collective == tuning.AllToAll
	call.Dst.Single, call.Src.Single = singles(r.Collective)
	call.Dst.Edges, call.Src.Edges, call.Factor = nil, nil, nil
	if r.Scaled {
		c.factor, call.Factor = r.Factor, unsafe.Pointer(&c.factor)
	}

	count = r.Src.Count
	switch {
	case r.Uneven:
		call.Bytes = 0
		call.Dst.Edges, call.Src.Edges = c.edgesOf(0, r.DstCounts), c.edgesOf(1, r.SrcCounts)
		if count = max(count, r.Dst.Count); call.PerPair {
			count = 0
		}
	case call.Dst.Single:
		count = r.Dst.Count
	case r.Collective == tuning.AllToAll:
		count /= c.size
	}
	if !r.Uneven {
		call.Bytes = count * call.Size
	}
	// In place, the lines to be written have just been read into the cache.
	call.Stream = int64(r.Dst.Count*call.Size) >= tuning.StreamFrom.Value() && (r.Dst.Data != r.Src.Data || r.Collective == tuning.Broadcast)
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

// execute carries out the call that has been entered.
func (c *Comm) execute(r *Request) error {
	call := &c.call
	collective, algorithm := r.Collective, call.Signature.Algorithm()
	switch {
	case collective == tuning.AllReduce && algorithm == tuning.OneShot && c.engine.FitsOneMessage(call):
		return c.engine.Small(call)
	case collective == tuning.Barrier:
		return c.engine.Signal(c.barrier, &call.Signature)
	case collective == tuning.Split:
		collective = tuning.AllGather
	case call.Compress:
		return c.engine.Run(c.plan(collective, algorithm, 0, compressedPlan), call)
	case c.tuner.Direct(collective, int64(call.Bytes)) && !r.Uneven && (algo.FoldsOnce(algorithm) || !plan.Reduces(collective)):
		if ran, err := c.engine.Direct(c.plan(collective, 0, r.Root, directPlan), c.barrier, call); ran || err != nil {
			return err
		}
	}
	return c.engine.Run(c.plan(collective, algorithm, r.Root, plainPlan), call)
}

func (c *Comm) plan(collective tuning.Collective, algorithm tuning.Algorithm, root int, variant variant) *plan.Plan {
	key := planKey{collective, algorithm, variant, int32(root)}
	if key == c.lastKey {
		return c.lastPlan
	}
	p := c.plans[key]
	if p == nil {
		if variant == directPlan {
			p = algo.Direct(collective, c.rank, c.size, root)
		} else {
			p = algo.Build(algo.Request{Collective: collective, Algorithm: algorithm, Rank: c.rank, Root: root, Hosts: c.hosts, Compress: variant == compressedPlan})
		}
		c.plans[key] = p
	}
	c.lastKey, c.lastPlan = key, p
	return p
}
