package oracle

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/goccl/goccl/runtime/ccl"
)

// A Trial is one rank's buffers for a call.
type Trial struct {
	Call
	rank int
	key  valuesKey
	// memory holds dst and src between guard bytes, and want is what it must hold afterwards.
	memory, want []byte
	dst, src     []byte
	dstAt, srcAt int
	// written is how many bytes of dst the call writes.
	written int
	factor  []byte
	// These are the counts of a v-variant. Only an all-to-all needs dstCounts.
	dstCounts, counts []int
	// function is the ccl.Func of a reduction by one. It is kept, since making it allocates.
	function any
}

const guardByte = 0x4d

// Prepare makes this rank's buffers. Finish must follow.
func (k Call) Prepare(c *ccl.Comm) (*Trial, error) {
	rank, n := c.Rank(), c.Size()
	t := &Trial{Call: k, rank: rank, key: valuesKey{k.Type, k.Op, n, k.Scaled, k.Ordered}, counts: k.counts(rank, n)}
	v := t.key.values()
	if k.ByFunc {
		v = v.byFunc()
	}
	r := k.reference(v, rank)
	t.factor = v.factors[rank]
	if k.Uneven {
		for peer := range n {
			t.dstCounts = append(t.dstCounts, k.counts(peer, n)[rank])
		}
	}

	// Each rank has its own alignment.
	guard := 64 + (k.Seed+rank)%8*k.Type.Size()
	t.dstAt, t.srcAt = guard, 2*guard+len(r.result)
	if k.oneBuffer() && !r.ignoresDst && !r.ignoresSrc {
		t.srcAt = guard
		if len(r.src) < len(r.result) {
			t.srcAt += r.own
		} else if len(r.result) < len(r.src) {
			t.dstAt += r.own
		}
	}
	if err := t.allocate(c, max(t.dstAt+len(r.result), t.srcAt+len(r.src))+guard); err != nil {
		return nil, err
	}
	t.dst, t.src = t.memory[t.dstAt:][:len(r.result)], t.memory[t.srcAt:][:len(r.src)]
	t.want = bytes.Repeat([]byte{guardByte}, len(t.memory))
	copy(t.want[t.srcAt:], r.src)
	copy(t.memory, t.want)
	if !r.ignoresDst {
		t.written = copy(t.want[t.dstAt:], r.result)
	}
	if r.ignoresDst && k.Seed%2 == 0 {
		t.dst = nil
	}
	if r.ignoresSrc && k.Seed%2 == 0 {
		t.src = nil
	}
	if r.ignoresDst || r.ignoresSrc {
		t.counts = nil // Only the root's counts are read.
	}
	return t, nil
}

func (t *Trial) allocate(c *ccl.Comm, size int) (err error) {
	if t.Alloc {
		t.memory, err = ccl.Alloc[byte](c, size)
		return err
	}
	t.memory = Raw(make([]uint64, (size+7)/8))
	return nil
}

// Issue makes the call on c, which may be recording. It allocates only in a tagged Send.
func (t *Trial) Issue(ctx context.Context, c *ccl.Comm) error {
	if t.Struct {
		return issueAny[record](ctx, c, t)
	}
	return elements[t.Type].issue(ctx, c, t)
}

// Layout returns the buffers' memory and the offsets of dst and src in it; a nil dst has offset -1. It
// lets a caller make the call on a copy of that memory, which must be copied back before Finish.
func (t *Trial) Layout() (memory []byte, dst, src int) {
	if t.dst == nil {
		return t.memory, -1, t.srcAt
	}
	return t.memory, t.dstAt, t.srcAt
}

// Finish takes the error of the completed call. If there is none, it checks dst,
// and that src and the guard bytes are unchanged. It frees the buffers.
func (t *Trial) Finish(err error) error {
	if err == nil {
		err = t.check()
	}
	if t.Alloc {
		err = errors.Join(err, ccl.Free(t.memory))
	}
	if err != nil {
		return fmt.Errorf("%v, on rank %d of %d: %w", t.Call, t.rank, t.key.n, err)
	}
	return nil
}

func (t *Trial) check() error {
	if bytes.Equal(t.memory, t.want) {
		return nil
	}
	e, size, partSize := elements[t.Type.Part()], t.Type.Size(), t.Type.Part().Size()
	// A mean rounds at most once for each rank, and so does the reference.
	inexact, bound := t.key.inexact(), 2*float64(t.key.n)*e.roundoff*maxInexactInput
	for at := 0; at < len(t.memory); at += partSize {
		if bytes.Equal(t.memory[at:at+partSize], t.want[at:at+partSize]) {
			continue
		}
		got, want := e.number(t.memory[at:]), e.number(t.want[at:])
		start := at - at%size // of the element that this is a part of
		switch {
		case at >= t.dstAt && at < t.dstAt+t.written:
			if !inexact || !(math.Abs(got-want) <= bound) {
				return fmt.Errorf("dst[%d] is %v, want %v", (start-t.dstAt)/size, got, want)
			}
		case at >= t.srcAt && at < t.srcAt+len(t.src):
			return fmt.Errorf("src[%d] was changed from %v to %v", (start-t.srcAt)/size, want, got)
		default:
			return fmt.Errorf("%v was written outside the result, at dst[%d]", got, (start-t.dstAt)/size)
		}
	}
	return nil
}
