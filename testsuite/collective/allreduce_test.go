package collective

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/testsuite/internal/ranks"
)

func protocols() []tuning.Protocol {
	return slices.DeleteFunc(tuning.Protocols(), func(p tuning.Protocol) bool {
		return p == tuning.LL128 && runtime.GOARCH != "amd64"
	})
}

func rankCounts() []int {
	if testing.Short() {
		return []int{1, 2, 3}
	}
	return []int{1, 2, 3, 4, 5, 6, 7, 8, 9}
}

// inSequence runs the trials one after another with no barrier between them,
// so that fast ranks run ahead into the next call.
func inSequence(t *testing.T, comms []*ccl.Comm, trials []func(*ccl.Comm) error) {
	t.Helper()
	ranks.Must(t, comms, func(c *ccl.Comm) error {
		for _, run := range trials {
			if err := run(c); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestEveryTypeAndOp(t *testing.T) {
	for _, n := range rankCounts() {
		prepared := map[bool][]func(*ccl.Comm) error{}
		for _, exact := range []bool{false, true} {
			for _, typ := range dtype.Types() {
				for _, op := range dtype.Ops() {
					if !op.Accepts(typ) {
						continue
					}
					// The longest takes several segments of the small buffers below.
					for _, count := range []int{0, 1, 67, 2100*n/typ.Size() + 1} {
						for _, inPlace := range []bool{false, true} {
							if exact && op == ccl.Prod && typ == dtype.F8E5M2 && count > 1 {
								continue // 3 × 3 needs more bits than it has
							}
							prepared[exact] = append(prepared[exact], makers[typ](n, trial{op, count, inPlace, exact}))
						}
					}
				}
			}
		}
		for _, m := range methods() {
			t.Run(fmt.Sprintf("%d ranks/%s", n, m.name), func(t *testing.T) {
				small := fmt.Sprintf("GOCCL_BUFFSIZE=%dK", 16*max(n-1, 1))
				inSequence(t, ranks.New(t, n, append(m.settings, small)...), prepared[m.ring])
			})
		}
	}
}

// Sizes at each edge of the spec's figures, with the default buffers.
func TestEverySizeEdge(t *testing.T) {
	for _, n := range rankCounts() {
		edges := []int{40, 56, 64, 128, 1 << 10, int(tuning.OneShotLimit.Value()) / max(n-1, 1), int(tuning.DirectFrom.Value())}
		for _, chunk := range []int{int(tuning.LowLatencyChunk.Value()), tuning.SHM.Chunk()} {
			edges = append(edges, chunk, n*chunk)
		}
		var trials []func(*ccl.Comm) error
		for _, edge := range edges {
			for count := edge - 1; count <= edge+1; count++ {
				trials = append(trials, integers[uint8](n, trial{op: ccl.Sum, count: count, inPlace: count%2 == 0}))
			}
		}
		for _, m := range methods() {
			t.Run(fmt.Sprintf("%d ranks/%s", n, m.name), func(t *testing.T) {
				inSequence(t, ranks.New(t, n, m.settings...), trials)
			})
		}
	}
}

func TestResultsWrittenPastTheCache(t *testing.T) {
	const n = 3
	count := int(tuning.StreamFrom.Value())/4 + 1001
	trials := []func(*ccl.Comm) error{floats[float32](n, trial{op: ccl.Sum, count: count, exact: true})}
	for _, a := range tuning.Algorithms() {
		t.Run(a.String(), func(t *testing.T) { inSequence(t, ranks.New(t, n, "GOCCL_ALGO="+a.String()), trials) })
	}
}

func TestCommunicatorsProgressIndependently(t *testing.T) {
	first, second := ranks.New(t, 2), ranks.New(t, 2)
	run := integers[int32](2, trial{op: ccl.Sum, count: 1000})
	stalled := make(chan error)
	go func() { stalled <- run(first[0]) }()
	ranks.Must(t, second, run)
	if err := run(first[1]); err != nil {
		t.Error(err)
	}
	if err := <-stalled; err != nil {
		t.Error(err)
	}
}
