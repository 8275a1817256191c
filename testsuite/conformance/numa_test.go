//go:build linux

package conformance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/topo"
	"github.com/goccl/goccl/testsuite/internal/oracle"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

// onNodes makes a rank for each word of places, such as "a0 a1 b0". The letter is the
// rank's host. The digit is its NUMA node: its own topology file puts all CPUs there.
func onNodes(t *testing.T, places string, settings ...string) []*ccl.Comm {
	t.Helper()
	settings = append(settings, "GOCCL_SOCKET_IFNAME==lo", "GOCCL_TIMEOUT=job=60s")
	id, err := ccl.NewUniqueID(t.Context(), ranks.Params(settings...)...)
	if err != nil {
		t.Fatal(err)
	}
	mask := strings.Repeat("ffffffff,", slices.Max(topo.Affinity())/32) + "ffffffff"
	all := strings.Fields(places)
	comms := make([]*ccl.Comm, len(all))
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	var joining sync.WaitGroup
	for rank, place := range all {
		file := filepath.Join(t.TempDir(), "topology.xml")
		if err := os.WriteFile(file, fmt.Appendf(nil, `<system><cpu numaid=%q affinity=%q/></system>`, place[1:], mask), 0o600); err != nil {
			cancel(err)
		}
		options := append(ranks.Params(settings...), ranks.Params("GOCCL_HOST_ID="+place[:1], "GOCCL_TOPO_FILE="+file)...)
		joining.Go(func() {
			var err error
			if comms[rank], err = ccl.InitRank(ctx, len(all), id, rank, options...); err != nil {
				cancel(err)
			}
		})
	}
	joining.Wait()
	t.Cleanup(func() { ranks.Must(t, comms, (*ccl.Comm).Close) })
	if err := context.Cause(ctx); err != nil {
		t.Fatal(err)
	}
	return comms
}

// The order of a reduction shows whether plans follow the nodes. In float32, 1 is lost
// next to 2^24, so the ones count only if ranks 0 and 2 add theirs up first.
func TestTopologyFilesPutRanksOnNodes(t *testing.T) {
	const large = 1 << 24
	for places, want := range map[string]float32{"a0 a0 a0 a0": large, "a0 a1 a0 a1": large + 2} {
		ranks.Must(t, onNodes(t, places, "GOCCL_ALGO=Hierarchy"), func(c *ccl.Comm) error {
			sum := [][]float32{{1}, {large}, {1}, {0}}[c.Rank()]
			if err := ccl.AllReduce(t.Context(), c, sum, sum, ccl.Sum); err != nil || sum[0] == want {
				return err
			}
			return fmt.Errorf("on %s the sum is %.0f, not %.0f", places, sum[0], want)
		})
	}
}

// On several nodes a large all-reduce does not add in rank order. The direct path on
// Alloc memory does, so it must not be taken there.
func TestBitsDoNotDependOnWhoseMemoryIsShared(t *testing.T) {
	const count = 1 << 20
	comms := onNodes(t, "a0 a1 a0 a1 a0 a1 a0 a1")
	var results [][]float32
	for _, private := range [][]int{nil, {2}, {0, 1, 2, 3, 4, 5, 6, 7}} {
		ranks.Must(t, comms, func(c *ccl.Comm) error {
			shared, err := ccl.Alloc[float32](c, count)
			if err != nil {
				return err
			}
			buf := shared
			if slices.Contains(private, c.Rank()) {
				buf = make([]float32, count)
			}
			for i := range buf {
				buf[i] = 1 / float32(1+(i+7*c.Rank())%97)
			}
			err = ccl.AllReduce(t.Context(), c, buf, buf, ccl.Sum)
			if c.Rank() == 0 {
				results = append(results, slices.Clone(buf))
			}
			return errors.Join(err, ccl.Free(shared))
		})
		if err := oracle.Same(fmt.Sprint("private memory on ", private), results[len(results)-1], results[0]); err != nil {
			t.Error(err)
		}
	}
}

func TestPlansForSeveralNodes(t *testing.T) {
	// The buffer for each peer holds over four messages, so a long call takes at least three segments.
	const buffer = 16 << 10
	for _, places := range []string{"a1 a0 a1 a0 a1", "a0 b1 a1 b0 a0 b1 a1", "a0 a1 a2 b1 b1 b0 c0 c1 c1"} {
		n := len(strings.Fields(places))
		for _, a := range []tuning.Algorithm{tuning.Hierarchy, tuning.Tree, tuning.Ring, tuning.HalvingDoubling, tuning.Binomial} {
			var calls []oracle.Call
			for _, form := range oracle.Forms() {
				if form.Uneven || form.Scaled || !slices.Contains(form.Collective.Algorithms(), a) {
					continue
				}
				long := buffer/2/dtype.F32.Size() + 7
				if form.Collective == tuning.AllReduce {
					long *= n // a segment has up to a message for each rank
				}
				for i, count := range []int{3, long, long} {
					call := oracle.Call{Form: form, Type: dtype.F32, Op: ccl.Sum, Count: count, Root: (2*i + 1) % n, InPlace: i == 2, Seed: len(calls)}
					calls = append(calls, call)
					if form.Reduces() && !form.Scans() && !form.ByFunc && i == 0 {
						call.Op = ccl.Avg // needs the right weights
						calls = append(calls, call)
					}
				}
			}
			t.Run(fmt.Sprint(places, ",", a), func(t *testing.T) {
				comms := onNodes(t, places, "GOCCL_ALGO="+a.String(), fmt.Sprint("GOCCL_BUFFSIZE=", buffer*(n-1)))
				ranks.Must(t, comms, func(c *ccl.Comm) error {
					for _, call := range calls {
						if err := call.Run(t.Context(), c); err != nil {
							c.Abort()
							return err
						}
					}
					return nil
				})
			})
		}
	}
}
