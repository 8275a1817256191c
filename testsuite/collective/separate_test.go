package collective

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
	"github.com/goccl/goccl/runtime/foreign"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// This file tests the calls on separate blocks. The reference is the same call on contiguous buffers.

var blockCollectives = []tuning.Collective{tuning.AllGather, tuning.ReduceScatter, tuning.AllToAll, tuning.Gather, tuning.Scatter}

// blockTrial is one call on all ranks.
type blockTrial struct {
	collective tuning.Collective
	op         ccl.Op
	longest    int
	unequal    bool
	// inPlace makes a buffer of one block the rank's own block of the other.
	inPlace bool
	// mixed has the odd ranks make the call on contiguous buffers.
	mixed bool
	// started has the call recorded, and its lists overwritten before it runs.
	started bool
}

func (b blockTrial) root(c *ccl.Comm) int { return c.Size() / 2 }

// count returns the length of the block that one rank sends another.
func (b blockTrial) count(from, to int) int {
	if !b.unequal {
		return b.longest
	}
	kind := 3*from + to
	if b.collective.SrcBlocks(true) == tuning.OneBlock {
		kind = from
	} else if b.collective.DstBlocks(true) == tuning.OneBlock {
		kind = to
	}
	return []int{b.longest / 3, b.longest, 0, 1, b.longest / 2}[kind%5]
}

// counts returns the lengths of the blocks that a rank has.
func (b blockTrial) counts(c *ccl.Comm) (dst, src []int) {
	rank, atRoot := c.Rank(), c.Rank() == b.root(c)
	for peer := range b.collective.DstBlocks(atRoot).Elements(1, c.Size()) {
		dst = append(dst, b.count(peer, rank))
	}
	for peer := range b.collective.SrcBlocks(atRoot).Elements(1, c.Size()) {
		src = append(src, b.count(rank, peer))
	}
	return dst, src
}

// contiguousCall makes the call that the trial's call on separate blocks stands for.
func contiguousCall[T ccl.Reducible](ctx context.Context, c *ccl.Comm, b blockTrial, dst, src []T) error {
	dstCounts, srcCounts := b.counts(c)
	switch {
	case b.collective == tuning.AllGather && slices.Min(dstCounts) == slices.Max(dstCounts):
		return ccl.AllGather(ctx, c, dst, src)
	case b.collective == tuning.AllGather:
		return ccl.AllGatherV(ctx, c, dst, src, dstCounts)
	case b.collective == tuning.ReduceScatter && slices.Min(srcCounts) == slices.Max(srcCounts):
		return ccl.ReduceScatter(ctx, c, dst, src, b.op)
	case b.collective == tuning.ReduceScatter:
		return ccl.ReduceScatterV(ctx, c, dst, src, srcCounts, b.op)
	case b.collective == tuning.Gather:
		return ccl.GatherV(ctx, c, dst, src, dstCounts, b.root(c))
	case b.collective == tuning.Scatter:
		return ccl.ScatterV(ctx, c, dst, src, srcCounts, b.root(c))
	}
	return ccl.AllToAllV(ctx, c, dst, src, dstCounts, srcCounts)
}

// randomBlocks returns blocks that lie in reverse order, with an element between them. Every float in them is finite.
func randomBlocks[T any](source *rand.ChaCha8, counts []int) (blocks [][]T) {
	total := len(counts)
	for _, count := range counts {
		total += count
	}
	memory := make([]T, total)
	raw := oracle.Raw(memory)
	_, _ = source.Read(raw)
	for i := range raw {
		raw[i] &^= 0x40
	}
	for _, count := range counts {
		total -= count + 1
		blocks = append(blocks, memory[total:][:count])
	}
	return blocks
}

func listOf[T any](blocks ...[]T) (list []foreign.Block) {
	for _, b := range blocks {
		list = append(list, foreign.Block{Data: unsafe.Pointer(unsafe.SliceData(b)), Count: len(b)})
	}
	return list
}

// compareBlocks makes the trial's call both ways, and compares the bits.
func compareBlocks[T ccl.Element](ctx context.Context, c *ccl.Comm, b blockTrial) error {
	source := rand.NewChaCha8([32]byte{byte(c.Rank())})
	dstCounts, srcCounts := b.counts(c)
	dst, src := randomBlocks[T](source, dstCounts), randomBlocks[T](source, srcCounts)
	want, input := slices.Concat(dst...), slices.Concat(src...)
	if err := contiguousCall(ctx, c, b, want, input); err != nil {
		return err
	}
	if b.mixed && c.Rank()%2 == 1 {
		got := slices.Concat(dst...)
		return errors.Join(contiguousCall(ctx, c, b, got, input), oracle.Same(fmt.Sprintf("%+v", b), got, want))
	}
	switch {
	case !b.inPlace || len(dst) == 0 || len(src) == 0:
	case b.collective.DstBlocks(true) == tuning.OneBlock:
		dst[0] = src[c.Rank()]
	case b.collective.SrcBlocks(true) == tuning.OneBlock:
		dst[c.Rank()] = src[0]
	}
	k := foreign.BlockCall{Collective: b.collective, Dst: listOf(dst...), Src: listOf(src...), Type: dtype.Of[T](), Op: b.op, Root: b.root(c)}
	var err error
	if b.started {
		err = c.Start(ctx, func(g *ccl.Comm) error {
			defer clear(k.Dst)
			defer clear(k.Src)
			return foreign.OnBlocks(ctx, g, &k)
		}).Wait()
	} else {
		err = foreign.OnBlocks(ctx, c, &k)
	}
	if !b.inPlace {
		err = errors.Join(err, oracle.Same(fmt.Sprintf("src of %+v", b), slices.Concat(src...), input))
	}
	return errors.Join(err, oracle.Same(fmt.Sprintf("%+v", b), slices.Concat(dst...), want))
}

// compareAllBlocks makes every kind of trial of a collective. With smallPool, the longest blocks take several segments.
func compareAllBlocks(ctx context.Context, c *ccl.Comm, collective tuning.Collective) error {
	for _, longest := range []int{0, 7, 20_001} {
		for _, unequal := range []bool{false, true} {
			base := blockTrial{collective: collective, longest: longest, unequal: unequal}
			started, mixed, average := base, base, base
			started.started, started.inPlace = true, true
			mixed.mixed = true
			average.op, average.inPlace = ccl.Avg, true
			// The first two calls share a program.
			err := errors.Join(compareBlocks[float32](ctx, c, base), compareBlocks[float32](ctx, c, started), compareBlocks[float32](ctx, c, mixed))
			if collective.Reduces() {
				// These reductions run in a wider type.
				err = errors.Join(err, compareBlocks[ccl.Float16](ctx, c, base), compareBlocks[int8](ctx, c, average))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func TestSeparateBlocksGiveTheBitsOfContiguousBuffers(t *testing.T) {
	type setup struct{ hosts, setting string }
	setups := []setup{{"a", ""}, {"aa", ""}, {"aaaaa", ""}, {"ab", ""}, {"abcd", ""}, {"abbac", ""}, {"aab", "GOCCL_RECOVERY_ENABLE=true"}}
	for _, p := range ranks.Protocols() {
		setups = append(setups, setup{"aaa", "GOCCL_PROTO=" + p.String()})
	}
	for _, s := range setups {
		for _, collective := range blockCollectives {
			for _, m := range lastIfShort(methods(collective)...) {
				settings := []string{smallPool, "GOCCL_ALGO=" + string(m)}
				if s.setting != "" {
					settings = append(settings, s.setting)
				}
				t.Run(fmt.Sprint(s, collective, " ", m), func(t *testing.T) {
					ranks.Job(s.hosts, settings...).Run(t, func(ctx context.Context, c *ccl.Comm) error {
						return compareAllBlocks(ctx, c, collective)
					})
				})
			}
		}
	}
}

func TestSeparateBlocksWidenedInSeveralParts(t *testing.T) {
	method("").job(2).Run(t, func(ctx context.Context, c *ccl.Comm) error {
		return compareBlocks[int8](ctx, c, blockTrial{collective: tuning.ReduceScatter, op: ccl.Avg, longest: 1<<20 + 3, unequal: true})
	})
}

func TestSeparateBlocksWithAFactor(t *testing.T) {
	for _, m := range methods(tuning.ReduceScatter) {
		m.job(3).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			source := rand.NewChaCha8([32]byte{byte(c.Rank())})
			halves := randomBlocks[ccl.Float16](source, []int{30_001, 30_001, 30_001})
			got, want := make([]ccl.Float16, 30_001), make([]ccl.Float16, 30_001)
			const threeHalves = 0x3e00
			k := foreign.BlockCall{Collective: tuning.ReduceScatter, Dst: listOf(got), Src: listOf(halves...), Type: dtype.F16, Factor: &foreign.Factor{First: threeHalves}}
			err := errors.Join(foreign.OnBlocks(ctx, c, &k), ccl.ReduceScatterScaled(ctx, c, want, slices.Concat(halves...), threeHalves))
			if err != nil {
				return err
			}
			check(t, oracle.Same("equal blocks", got, want))

			counts := []int{30_001, 0, 7}
			src := randomBlocks[int32](source, counts)
			scaled := slices.Concat(src...)
			for i := range scaled {
				scaled[i] *= int32(c.Rank() + 2)
			}
			sums, wantSums := make([]int32, counts[c.Rank()]), make([]int32, counts[c.Rank()])
			k = foreign.BlockCall{Collective: tuning.ReduceScatter, Dst: listOf(sums), Src: listOf(src...), Type: dtype.I32, Factor: &foreign.Factor{First: uint64(c.Rank() + 2)}}
			return errors.Join(foreign.OnBlocks(ctx, c, &k), ccl.ReduceScatterV(ctx, c, wantSums, scaled, counts, ccl.Sum), oracle.Same("unequal blocks", sums, wantSums))
		})
	}
}

func TestSeparateBlocksOfStructs(t *testing.T) {
	type pair struct {
		A int32
		B float32
	}
	described, err := foreign.Struct(8, []foreign.Field{{Type: foreign.Basic(dtype.I32), Count: 1}, {Type: foreign.Basic(dtype.F32), Offset: 4, Count: 1}})
	if err != nil {
		t.Fatal(err)
	}
	method("").job(2).Run(t, func(ctx context.Context, c *ccl.Comm) error {
		want := [][]pair{{{1, 2}}, {{3, 4}, {5, 6}}}
		got := [][]pair{make([]pair, 1), make([]pair, 2)}
		if c.Rank() == 1 {
			return ccl.AllGatherV(ctx, c, make([]pair, 3), want[1], []int{1, 2})
		}
		err := foreign.OnBlocks(ctx, c, &foreign.BlockCall{Collective: tuning.AllGather, Dst: listOf(got...), Src: listOf(want[0]), Struct: described})
		if !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("got %v, want %v", got, want)
		}
		return err
	})
}

// The all-gather works directly on its peers' src. In the reduce-scatter, rank 0's separate blocks make all ranks send messages.
func TestSeparateBlocksInAllocMemory(t *testing.T) {
	count := directCount
	ranks.Must(t, ranks.New(t, 2, "GOCCL_ALGO=OneShot"), func(c *ccl.Comm) error {
		ctx, memory := t.Context(), alloc[int32](t, c, 2*count)
		copy(memory, message(c.Rank(), 2*count))
		got := [][]int32{make([]int32, count), make([]int32, count)}
		err := foreign.OnBlocks(ctx, c, &foreign.BlockCall{Collective: tuning.AllGather, Dst: listOf(got...), Src: listOf(memory[:count]), Type: dtype.I32})
		check(t, err, oracle.Same("block 0", got[0], message(0, count)), oracle.Same("block 1", got[1], message(1, count)))

		check(t, ccl.ReduceScatter(ctx, c, got[1], slices.Clone(memory), ccl.Sum))
		if c.Rank() == 0 {
			err = foreign.OnBlocks(ctx, c, &foreign.BlockCall{Collective: tuning.ReduceScatter, Dst: listOf(got[0]), Src: listOf(memory[:count], memory[count:]), Type: dtype.I32})
		} else {
			err = ccl.ReduceScatter(ctx, c, got[0], memory, ccl.Sum)
		}
		return errors.Join(err, oracle.Same("the sums", got[0], got[1]))
	})
}

func TestSeparateInputsMayOverlap(t *testing.T) {
	method("").job(3).Run(t, func(ctx context.Context, c *ccl.Comm) error {
		src, got := message(c.Rank(), 5), make([]int32, 15)
		k := foreign.BlockCall{Collective: tuning.AllToAll, Dst: listOf(got[10:], got[5:10], got[:5]), Src: listOf(src, src, src), Type: dtype.I32}
		return errors.Join(foreign.OnBlocks(ctx, c, &k), oracle.Same("dst", got, slices.Concat(message(2, 5), message(1, 5), message(0, 5))))
	})
}

func TestBadSeparateBlocksAreRefused(t *testing.T) {
	m := make([]int32, 40)
	a, b, x, y := m[:4], m[10:14], m[20:24], m[30:34]
	on := func(collective tuning.Collective, dst, src []foreign.Block) foreign.BlockCall {
		return foreign.BlockCall{Collective: collective, Dst: dst, Src: src, Type: dtype.I32}
	}
	badRoot, badOp, badType := on(tuning.Gather, nil, listOf(x)), on(tuning.ReduceScatter, listOf(a), listOf(x, y)), on(tuning.Gather, listOf(a, b), listOf(x))
	badRoot.Root, badOp.Op, badType.Type = 2, 99, 99
	for phrase, k := range map[string]foreign.BlockCall{
		"blocks 0 and 1 of dst overlap":          on(tuning.AllGather, listOf(a, m[3:7]), listOf(x)),
		"block 1 of dst overlaps src":            on(tuning.AllGather, listOf(a, b), listOf(b)),
		"block 0 of dst overlaps src":            on(tuning.Gather, listOf(a, b), listOf(m[1:5])),
		"dst overlaps block 1 of src":            on(tuning.ReduceScatter, listOf(a), listOf(a, a)),
		"block 0 of dst overlaps block 0 of src": on(tuning.AllToAll, listOf(a, b), listOf(a, y)),
		"not 2 ranks × the 3 of src":             on(tuning.AllGather, listOf(a, b), listOf(x[:3])),
		"dst has 4 elements and counts[0] is 3":  on(tuning.Scatter, listOf(a), listOf(x[:3], y)),
		"sends itself 3 elements and expects 4":  on(tuning.AllToAll, listOf(a, b), listOf(x[:3], y)),
		"dst has 1 blocks, not 2":                on(tuning.AllGather, listOf(a), listOf(x)),
		"src has 0 blocks, not 1":                on(tuning.AllGather, listOf(a, b), nil),
		"block 0 of src has -1 elements":         on(tuning.AllGather, listOf(a, b), []foreign.Block{{Count: -1}}),
		"it has no block for each rank":          on(tuning.AllReduce, listOf(a), listOf(x)),
		"Collective(200)":                        on(200, listOf(a), listOf(x)),
		"the root is 2":                          badRoot,
		"is not an op":                           badOp,
		"is not a data type":                     badType,
	} {
		t.Run(phrase, func(t *testing.T) {
			comms := ranks.New(t, 2, smallPool)
			// The cache then has a program of the first cases' shape.
			ranks.Must(t, comms, func(c *ccl.Comm) error {
				good := on(tuning.AllGather, listOf(make([]int32, 4), make([]int32, 4)), listOf(x))
				return foreign.OnBlocks(t.Context(), c, &good)
			})
			ranks.Want(t, foreign.OnBlocks(t.Context(), comms[0], &k), errcode.InvalidArgument, []int{0}, phrase)
		})
	}
}

func TestSeparateBlockMayNotRaceWithAReceive(t *testing.T) {
	ctx, m := t.Context(), make([]int32, 12)
	group := func(c *ccl.Comm, received []int32) error {
		return c.Group(ctx, func(g *ccl.Comm) error {
			k := foreign.BlockCall{Collective: tuning.AllGather, Dst: listOf(m[:4]), Src: listOf(m[8:]), Type: dtype.I32}
			return errors.Join(foreign.OnBlocks(ctx, g, &k), ccl.Send(ctx, g, message(0, 4), 0), ccl.Recv(ctx, g, received, 0))
		})
	}
	check(t, group(ranks.New(t, 1)[0], m[4:8]))
	for _, received := range [][]int32{m[3:7], m[5:9]} {
		ranks.WantCode(t, group(ranks.New(t, 1)[0], received), errcode.InvalidArgument, "overlaps a buffer of the all-gather")
	}
}

func TestSeparateBlocksThatRanksDisagreeOnAreAMismatch(t *testing.T) {
	for _, collective := range []tuning.Collective{tuning.AllGather, tuning.AllToAll, tuning.Gather} {
		errs := ranks.Each(ranks.New(t, 2, smallPool), func(c *ccl.Comm) error {
			// Rank 0 expects one element too many from rank 1.
			dst := listOf(make([]int32, 4), make([]int32, 5-c.Rank()))
			src := listOf(make([]int32, 4), make([]int32, 4))[:collective.SrcBlocks(true).Elements(1, 2)]
			return foreign.OnBlocks(t.Context(), c, &foreign.BlockCall{Collective: collective, Dst: dst, Src: src, Type: dtype.I32})
		})
		ranks.WantCode(t, errs[0], errcode.Mismatch, collective.String())
	}
}

// The survivors compare their digests of the last result, which one of them has in separate blocks.
func TestSeparateBlocksAndALostRank(t *testing.T) {
	job := ranks.Job("aaa", smallPool, "GOCCL_RECOVERY_ENABLE=true")
	job.Faults = []ccltest.Fault{ccltest.Kill(2, 3)}
	job.Run(t, func(ctx context.Context, c *ccl.Comm) error {
		if err := compareBlocks[int8](ctx, c, blockTrial{collective: tuning.AllGather, longest: 9, unequal: true, mixed: true}); err != nil {
			return err
		}
		src := [][]int32{message(0, 9), message(1, 9), message(2, 9)}
		err := foreign.OnBlocks(ctx, c, &foreign.BlockCall{Collective: tuning.ReduceScatter, Dst: listOf(src[c.Rank()]), Src: listOf(src...), Type: dtype.I32})
		if c.Rank() == 2 {
			return err
		}
		ranks.Want(t, err, errcode.RankFailed, []int{2}, "call Shrink")
		return errors.Join(oracle.Same("the input", src[c.Rank()], message(c.Rank(), 9)), c.Barrier(ctx))
	})
}
