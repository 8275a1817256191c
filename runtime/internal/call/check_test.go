package call

import (
	"strings"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
)

var memory [64]float32

// elements returns count elements of memory, from the index at.
func elements(at, count int) Buffer { return Buffer{unsafe.Pointer(&memory[at]), count} }

// All the calls are made by rank 1 of 3.
func TestCheck(t *testing.T) {
	counts := []int{1, 2, 3}
	for _, c := range []struct {
		args Args
		want string // the start of the error, or empty for a good call
	}{
		{Args{Collective: tuning.Barrier}, ""},
		{Args{Collective: tuning.AllReduce}, ""},
		{Args{Collective: tuning.AllReduce, Dst: elements(0, 4), Src: elements(0, 4)}, ""},
		{Args{Collective: tuning.AllReduce, Dst: elements(0, 4), Src: elements(4, 4)}, ""},
		{Args{Collective: tuning.AllReduce, Dst: elements(0, 4), Src: elements(3, 4)}, "dst overlaps src"},
		{Args{Collective: tuning.AllReduce, Dst: elements(0, 3), Src: elements(8, 4)}, "dst has 3 elements and src has 4"},
		{Args{Collective: tuning.AllReduce, Op: dtype.BitOr}, dtype.BitOr.String() + " is not an op for float32"},

		{Args{Collective: tuning.Reduce, Root: 0, Src: elements(0, 4)}, ""},
		{Args{Collective: tuning.Reduce, Root: 1, Src: elements(0, 4)}, "dst has 0 elements"},
		{Args{Collective: tuning.Reduce, Root: 3}, "the root is 3, not between 0 and 2"},
		{Args{Collective: tuning.Broadcast, Root: -1}, "the root is -1"},
		{Args{Collective: tuning.Broadcast, Root: 0, Dst: elements(0, 4), Src: elements(8, 5)}, "dst has 4 elements"},

		{Args{Collective: tuning.AllGather, Dst: elements(0, 6), Src: elements(2, 2)}, ""},
		{Args{Collective: tuning.AllGather, Dst: elements(0, 6), Src: elements(0, 2)}, "dst overlaps src, and src is not the rank's own block of dst"},
		{Args{Collective: tuning.AllGather, Dst: elements(0, 5), Src: elements(8, 2)}, "dst has 5 elements, not 3 ranks × the 2 of src"},
		{Args{Collective: tuning.ReduceScatter, Dst: elements(2, 2), Src: elements(0, 6)}, ""},
		{Args{Collective: tuning.ReduceScatter, Dst: elements(4, 2), Src: elements(0, 6)}, "dst overlaps src, and dst is not the rank's own block of src"},
		{Args{Collective: tuning.Scatter, Root: 0, Dst: elements(0, 2)}, ""},
		{Args{Collective: tuning.AllToAll, Dst: elements(0, 4), Src: elements(0, 4)}, "src has 4 elements, which 3 ranks cannot share"},

		{Args{Collective: tuning.AllGather, Dst: elements(0, 6), Src: elements(1, 2), SrcCounts: counts}, ""},
		{Args{Collective: tuning.AllGather, Dst: elements(0, 6), Src: elements(2, 2), SrcCounts: counts}, "dst overlaps src"},
		{Args{Collective: tuning.AllGather, Dst: elements(0, 6), Src: elements(8, 1), SrcCounts: counts}, "src has 1 elements and counts[1] is 2"},
		{Args{Collective: tuning.AllGather, Dst: elements(0, 7), SrcCounts: counts}, "dst has 7 elements, and counts add up to 6"},
		{Args{Collective: tuning.AllGather, SrcCounts: counts[:2]}, "counts has 2 entries for 3 ranks"},
		{Args{Collective: tuning.AllGather, SrcCounts: []int{-1, 0, 1}}, "counts[0] is -1"},
		{Args{Collective: tuning.AllToAll, Dst: elements(0, 6), Src: elements(0, 6), DstCounts: counts, SrcCounts: counts}, ""},
		{Args{Collective: tuning.AllToAll, Dst: elements(0, 6), Src: elements(0, 6), DstCounts: counts, SrcCounts: []int{3, 2, 1}}, "dst overlaps src"},
		{Args{Collective: tuning.AllToAll, Dst: elements(0, 6), Src: elements(8, 6), DstCounts: counts, SrcCounts: []int{2, 1, 3}}, "the rank sends itself 1 elements and expects 2"},

		{Args{Collective: tuning.Recv, Peer: AnySource, Tag: AnyTag}, ""},
		{Args{Collective: tuning.Recv, Peer: 3}, "the peer is 3"},
		{Args{Collective: tuning.Recv, Tag: -1}, "the tag is -1"},
		{Args{Collective: tuning.Send, Peer: AnySource}, "the peer is"},
		{Args{Collective: tuning.Send, Tag: AnyTag}, "the tag is"},
	} {
		c.args.Type = dtype.F32
		c.args.VVariant = c.args.SrcCounts != nil
		switch err := c.args.Check(1, 3); {
		case err == nil && c.want == "":
		case err == nil || c.want == "" || err.Code != errcode.InvalidArgument || !strings.HasPrefix(err.Message, c.want):
			t.Errorf("%+v: got %v, want %q", c.args, err, c.want)
		}
	}
}

func TestFastPathOfCheckAgreesWithCheckAt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		at, count := rapid.IntRange(0, 8), rapid.IntRange(0, 3)
		a := Args{
			Collective: tuning.AllReduce,
			Type:       rapid.SampledFrom(dtype.Types()).Draw(t, "type"),
			Op:         rapid.SampledFrom(dtype.Ops()).Draw(t, "op"),
			Dst:        elements(at.Draw(t, "dst"), count.Draw(t, "dst count")),
			Src:        elements(at.Draw(t, "src"), count.Draw(t, "src count")),
		}
		got, want := a.Check(1, 3), a.CheckAt(1, 3, uintptr(a.Dst.Data), uintptr(a.Src.Data))
		if (got == nil) != (want == nil) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestName(t *testing.T) {
	for want, a := range map[string]Args{
		"reduce":                    {Collective: tuning.Reduce, Root: 2},
		"send to rank 3 with tag 7": {Collective: tuning.Send, Peer: 3, Tag: 7},
		"recv from rank 0":          {Collective: tuning.Recv, Tag: AnyTag},
		"recv from any rank":        {Collective: tuning.Recv, Peer: AnySource},
	} {
		if got := a.Name(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func BenchmarkCheckAllReduce(b *testing.B) {
	a := allReduce(0, 8)
	for b.Loop() {
		if err := a.Check(1, 3); err != nil {
			b.Fatal(err)
		}
	}
}
