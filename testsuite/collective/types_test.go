package collective

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

type (
	meters float64
	color  uint8
	half   uint16

	// A particle has padding, and its size of 40 bytes divides no chunk.
	particle struct {
		Alive    bool
		Position [3]meters
		ID       int32
	}
	weighted struct {
		Weight float64
		ID     int32
	}
	numbered struct {
		ID     int64
		Weight float32
	}
	named struct {
		ID    int
		Parts [2]struct{ Name string }
	}
)

func particles(label, count int) []particle {
	made := make([]particle, count)
	for i := range made {
		made[i] = particle{i%3 == 0, [3]meters{meters(label), meters(i), -1}, int32(label + i)}
	}
	return made
}

func same[T comparable](what string, got, want []T) error {
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s: got %v, want %v", what, got[:min(len(got), 4)], want[:min(len(want), 4)])
	}
	return nil
}

func withAndWithoutRecovery(t *testing.T, test func(t *testing.T, on layout, setting string)) {
	everywhere(t, func(t *testing.T, on layout) {
		for _, setting := range []string{"GOCCL_RECOVERY_ENABLE=0", "GOCCL_RECOVERY_ENABLE=1"} {
			t.Run(setting, func(t *testing.T) { test(t, on, setting) })
		}
	})
}

func allReduces[T interface {
	ccl.Reducible
	comparable
}](ctx context.Context, c *ccl.Comm, op ccl.Op, byRank []T, want T) error {
	data := []T{byRank[c.Rank()]}
	return errors.Join(ccl.AllReduce(ctx, c, data, data, op), same(fmt.Sprintf("%v of %T", op, want), data, []T{want}))
}

func TestGoTypesReduce(t *testing.T) {
	withAndWithoutRecovery(t, func(t *testing.T, on layout, setting string) {
		on.job(3, smallPool, setting).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			type flag bool
			type phase complex64
			return errors.Join(
				allReduces(ctx, c, ccl.Min, []int{4, -7, 2}, -7),
				allReduces(ctx, c, ccl.Max, []uint{4, ^uint(0), 2}, ^uint(0)),
				allReduces(ctx, c, ccl.Avg, []time.Duration{time.Hour, 2 * time.Hour, 6 * time.Hour}, 3*time.Hour),
				allReduces(ctx, c, ccl.Sum, []meters{0.5, 0.25, 2}, 2.75),
				allReduces(ctx, c, ccl.BitOr, []rune{1, 2, 8}, 11),
				allReduces(ctx, c, ccl.Prod, []complex128{1 + 2i, 3i, 2 - 1i}, -9+12i),
				allReduces(ctx, c, ccl.Avg, []phase{1 + 2i, 3i, 2 + 1i}, 1+2i),
				allReduces(ctx, c, ccl.BitXor, []bool{true, true, false}, false),
				allReduces(ctx, c, ccl.BitOr, []flag{false, true, false}, true),
			)
		})
	})
}

// C and NumPy can make a bool of any byte.
func TestReductionsGiveValidBools(t *testing.T) {
	type reduction = func(context.Context, *ccl.Comm, []bool, []bool, ccl.Op) error
	everywhere(t, func(t *testing.T, on layout) {
		for _, n := range []int{1, 3} {
			on.job(n, smallPool).Run(t, func(ctx context.Context, c *ccl.Comm) (err error) {
				for i, reduce := range []reduction{ccl.AllReduce[bool], ccl.Scan[bool], ccl.ExclusiveScan[bool]} {
					data := make([]bool, 100)
					raw := oracle.Raw(data)
					copy(raw, slices.Repeat([]byte{2 << c.Rank()}, len(raw)))
					err = errors.Join(err, reduce(ctx, c, data, data, ccl.BitAnd), same(fmt.Sprint("call ", i), raw, slices.Repeat([]byte{1}, len(raw))))
				}
				return err
			})
		}
	})
}

// With little memory, a message has room for only 8 bytes of each of an algorithm's chunks.
func TestComplexElementsStayWholeInShortChunks(t *testing.T) {
	method(tuning.HalvingDoubling.String()).job(9, "GOCCL_BUFFSIZE=36K", "GOCCL_PROTO=LL").Run(t, func(ctx context.Context, c *ccl.Comm) error {
		data := slices.Repeat([]complex128{1 + 1i}, 37)
		return errors.Join(ccl.AllReduce(ctx, c, data, data, ccl.Prod), same("product", data, slices.Repeat([]complex128{16 + 16i}, len(data))))
	})
}

func TestStructsMove(t *testing.T) {
	const n, long = 3, 9001
	withAndWithoutRecovery(t, func(t *testing.T, on layout, setting string) {
		on.job(n, smallPool, setting).Run(t, func(ctx context.Context, c *ccl.Comm) error {
			rank, counts := c.Rank(), []int{long, 0, 2}
			all := slices.Concat(particles(0, long), particles(2, 2))
			gathered, scattered := make([]particle, len(all)), make([]particle, counts[rank])
			var wantBlocks []particle
			for range n {
				wantBlocks = append(wantBlocks, particles(rank, counts[rank])...)
			}
			blocks, received := make([]particle, len(wantBlocks)), make([]particle, long)
			colors, points := []color{color(rank)}, make([][3]float32, n)

			err := errors.Join(
				ccl.AllGatherV(ctx, c, gathered, particles(rank, counts[rank]), counts),
				ccl.ScatterV(ctx, c, scattered, all, counts, 1),
				ccl.Broadcast(ctx, c, colors, 2),
				ccl.AllGather(ctx, c, points, [][3]float32{{float32(rank), 1, 2}}),
				ccl.AllGatherV(ctx, c, make([]struct{}, long+2), make([]struct{}, counts[rank]), counts),
				c.Group(ctx, func(g *ccl.Comm) error {
					return errors.Join(
						ccl.AllToAllV(ctx, g, blocks, all, slices.Repeat(counts[rank:rank+1], n), counts),
						ccl.Send(ctx, g, particles(rank, long), (rank+1)%n),
						ccl.Recv(ctx, g, received, (rank+n-1)%n),
						ccl.Send(ctx, g, []struct{}{{}}, (rank+1)%n),
						ccl.Recv(ctx, g, []struct{}{{}}, (rank+n-1)%n),
					)
				}),
			)
			return errors.Join(err, same("counts", counts, []int{long, 0, 2}), same("all-gather", gathered, all),
				same("scatter", scattered, particles(rank, counts[rank])), same("all-to-all", blocks, wantBlocks),
				same("colors", colors, []color{2}), same("points", points, [][3]float32{{0, 1, 2}, {1, 1, 2}, {2, 1, 2}}),
				same("message", received, particles((rank+n-1)%n, long)))
		})
	})
}

func allGather[T any](count int) body {
	return func(ctx context.Context, c *ccl.Comm) error {
		return ccl.AllGather(ctx, c, make([]T, count*c.Size()), make([]T, count))
	}
}

func allToAllV[T any](sent int) body {
	return func(ctx context.Context, c *ccl.Comm) error {
		dstCounts, srcCounts := []int{2, 2, 2, 2}, []int{sent, 2, 2, 2}
		return ccl.AllToAllV(ctx, c, make([]T, 8), make([]T, sent+6), dstCounts, srcCounts)
	}
}

func TestMismatchDescribesStructs(t *testing.T) {
	type large struct {
		A [20]int32
		B float32
	}
	type otherLarge struct {
		B float32
		A [20]int32
	}
	everywhere(t, func(t *testing.T, on layout) {
		for name, c := range map[string]struct {
			usual, odd body
			phrases    []string
		}{
			"fields":      {allGather[weighted](5), allGather[numbered](5), []string{"passed 5 × {float64, int32}", "passed 5 × {int64, float32}"}},
			"count":       {allGather[weighted](5), allGather[weighted](4), []string{"passed 5 × {float64, int32}", "passed 4 × {float64, int32}"}},
			"bytes":       {allGather[[2]float64](5), allGather[byte](80), []string{"passed 5 × [2]float64", "passed 80 × uint8"}},
			"many fields": {allGather[large](5), allGather[otherLarge](5), []string{"passed 5 × 84-byte struct with digest"}},
			"uneven type": {allToAllV[weighted](2), allToAllV[numbered](2), []string{"blocks of {float64, int32}", "blocks of {int64, float32}"}},
			"one block":   {allToAllV[weighted](2), allToAllV[weighted](3), []string{"rank 2 passed 3 × {float64, int32} for rank 0, which expected 2 × {float64, int32}"}},
		} {
			t.Run(name, func(t *testing.T) { wantMismatch(t, on.oneDiffers(t, c.usual, c.odd), c.phrases...) })
		}
	})
}

func TestBadTypesAreExplained(t *testing.T) {
	ctx := t.Context()
	for phrase, bad := range map[string]func(c *ccl.Comm) error{
		"string cannot be an element, because it holds a pointer": func(c *ccl.Comm) error { return ccl.Send(ctx, c, []string{"a"}, 1) },
		"its field Parts[0].Name, of type string, holds":          func(c *ccl.Comm) error { return ccl.Broadcast(ctx, c, make([]named, 1), 0) },
		"[]int cannot be an element": func(c *ccl.Comm) error {
			return c.Group(ctx, func(g *ccl.Comm) error { return ccl.Recv(ctx, g, [][]int{}, 1) })
		},
		"error cannot be an element":        func(c *ccl.Comm) error { return ccl.SendRecv(ctx, c, []error{nil}, 1, []error{nil}, 1) },
		"verify: *int cannot be an element": func(c *ccl.Comm) error { return ccl.Verify(ctx, c, []*int{nil}) },
		"half is a named 16-bit integer, which may hold the bits of another package's float": func(c *ccl.Comm) error {
			return ccl.AllReduce(ctx, c, []half{1}, []half{1}, ccl.Sum)
		},
		"color is a named 8-bit integer": func(c *ccl.Comm) error { return ccl.Scan(ctx, c, []color{1}, []color{1}, ccl.Max) },
		"max is not an op for complex64, whose ops are [sum prod avg]": func(c *ccl.Comm) error {
			return ccl.AllReduce(ctx, c, []complex64{1}, []complex64{1}, ccl.Max)
		},
		"sum is not an op for bool":                      func(c *ccl.Comm) error { return ccl.AllReduce(ctx, c, []bool{true}, []bool{true}, ccl.Sum) },
		"src has 3 elements, which 2 ranks cannot share": func(c *ccl.Comm) error { return ccl.AllToAll(ctx, c, particles(0, 3), particles(0, 3)) },
		"dst has 5 elements, not 2 ranks × the 2 of src": func(c *ccl.Comm) error { return ccl.AllGather(ctx, c, particles(0, 5), particles(0, 2)) },
		"dst has 5 elements, and counts add up to 4": func(c *ccl.Comm) error {
			return ccl.AllGatherV(ctx, c, particles(0, 5), particles(0, 2), []int{2, 2})
		},
		"counts[1] is": func(c *ccl.Comm) error {
			wrapsToTwo := int(^uint(0)>>3) + 3
			return ccl.AllGatherV(ctx, c, particles(0, 4), particles(0, 2), []int{2, wrapsToTwo})
		},
	} {
		comms := ranks.New(t, 2, smallPool)
		// A call of the same shape on the underlying type must not let a named one skip its check.
		ranks.Must(t, comms, func(c *ccl.Comm) error { return errors.Join(sum[uint16](ctx, c, 1), sum[uint16](ctx, c, 1)) })
		ranks.Want(t, bad(comms[0]), errcode.InvalidArgument, []int{0}, phrase)
		ranks.Want(t, comms[1].Barrier(ctx), errcode.InvalidArgument, []int{0}, phrase)
	}
}

func TestAllocTakesPlainTypes(t *testing.T) {
	c := ranks.New(t, 1)[0]
	memory, err := ccl.Alloc[particle](c, 1000)
	if err != nil || !slices.Equal(memory, make([]particle, 1000)) {
		t.Errorf("got %d particles and %v", len(memory), err)
	}
	empty, err := ccl.Alloc[struct{}](c, 7)
	if err := errors.Join(err, ccl.Free(empty), ccl.Free(memory)); err != nil || len(empty) != 7 {
		t.Errorf("got %d empty structs and %v", len(empty), err)
	}
	if _, err := ccl.Alloc[named](c, 1); !errors.Is(err, errcode.InvalidArgument) || !strings.Contains(err.Error(), "Parts[0].Name") {
		t.Errorf("memory outside the heap must hold no pointers, but got %v", err)
	}
}

func TestVerifyIgnoresPaddingButNotTypes(t *testing.T) {
	comms := ranks.New(t, 3, smallPool)
	data := [][]particle{particles(1, 300), particles(1, 300), particles(1, 300)}
	verify := func(c *ccl.Comm) error { return ccl.Verify(t.Context(), c, data[c.Rank()]) }
	oracle.Raw(data[1][250:])[unsafe.Offsetof(particle{}.Position)-1] = 0xff
	ranks.Must(t, comms, verify)

	data[1][299].ID++
	ranks.Want(t, ranks.Each(comms, verify)[0], errcode.InconsistentData, []int{1})

	errs := ranks.Each(comms, func(c *ccl.Comm) error {
		if c.Rank() == 2 {
			return ccl.Verify(t.Context(), c, make([]numbered, 3))
		}
		return ccl.Verify(t.Context(), c, make([]weighted, 3))
	})
	ranks.Want(t, errs[0], errcode.InconsistentData, []int{2}, "the type on rank 2 is {int64, float32}, not {float64, int32}")
}

func TestMessagesCountTheCallersElements(t *testing.T) {
	withAndWithoutRecovery(t, func(t *testing.T, on layout, setting string) {
		ctx, comms := t.Context(), on.comms(t, 3, smallPool, setting)
		ranks.Must(t, comms, func(c *ccl.Comm) error {
			next, previous := (c.Rank()+1)%3, (c.Rank()+2)%3
			colors, room := []color{color(c.Rank())}, make([]particle, 9)
			var status ccl.Status
			err := errors.Join(ccl.SendRecv(ctx, c, colors, next, colors, previous),
				ccl.Send(ctx, c, particles(1, 4), next), ccl.RecvUpTo(ctx, c, room, previous, 0, &status))
			return errors.Join(err, same("colors", colors, []color{color(previous)}), same("particles", room[:status.Count], particles(1, 4)))
		})
		if err := ccl.Send(ctx, comms[0], make([]weighted, 3), 2); err != nil {
			t.Fatal(err)
		}
		ranks.WantCode(t, ccl.Recv(ctx, comms[2], make([]numbered, 3), 0), errcode.Mismatch, "3 × {float64, int32}", "3 × {int64, float32}")
	})
}
