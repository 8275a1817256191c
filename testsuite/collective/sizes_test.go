package collective

import (
	"context"
	"fmt"
	"testing"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// This tests the sizes at and beside each of the spec's thresholds, with the default buffers.
func TestEverySizeEdge(t *testing.T) {
	for _, n := range lastIfShort(3, 2) {
		edges := []int{40, 56, 64, 128, 1 << 10, int(tuning.DirectFrom.Value())}
		for _, chunk := range []int{int(tuning.LowLatencyChunk.Value()), tuning.SHM.Chunk()} {
			edges = append(edges, chunk, n*chunk)
		}
		var protocols []string
		for _, p := range ranks.Protocols() {
			protocols = append(protocols, p.String())
		}
		protocols = append(protocols, "") // the runtime's choice
		for _, m := range methods(tuning.AllReduce) {
			for _, p := range lastIfShort(protocols...) {
				forms := []oracle.Form{{Collective: tuning.AllReduce}}
				if m == "" && p == "" && !testing.Short() {
					forms = oracle.Forms()
				}
				t.Run(fmt.Sprintf("%d ranks/%s-%s", n, m, p), func(t *testing.T) {
					m.job(n, "GOCCL_BUFFSIZE=", "GOCCL_PROTO="+p).Run(t, func(ctx context.Context, c *ccl.Comm) error {
						return aroundEdges(ctx, c, forms, edges)
					})
				})
			}
		}
	}
}

func aroundEdges(ctx context.Context, c *ccl.Comm, forms []oracle.Form, edges []int) error {
	for _, f := range forms {
		for _, edge := range edges {
			for count := edge - 1; count <= edge+1; count++ {
				call := oracle.Call{Form: f, Type: dtype.U8, Op: ccl.Sum, Count: count, Root: 1, InPlace: count%2 == 0, Seed: count}
				if err := call.Run(ctx, c); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func TestResultsWrittenWithNonTemporalStores(t *testing.T) {
	if testing.Short() {
		t.Skip("the buffers are large")
	}
	const n = 3
	for _, collective := range []tuning.Collective{tuning.AllReduce, tuning.Reduce, tuning.Broadcast, tuning.AllGather, tuning.ReduceScatter, tuning.AllToAll} {
		call := oracle.Call{Form: oracle.Form{Collective: collective}, Type: dtype.F32, Op: ccl.Sum, Count: int(tuning.StreamFrom.Value())/4 + 1001, Root: 1}
		if collective == tuning.AllGather || collective == tuning.ReduceScatter || collective == tuning.AllToAll {
			call.Count /= n
		}
		for _, m := range methods(collective) {
			call.Alloc = m == ""
			t.Run(fmt.Sprint(collective, "/", m), func(t *testing.T) { m.job(n, "GOCCL_BUFFSIZE=").Run(t, call.Run) })
		}
	}
}
