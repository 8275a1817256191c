package main

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/runtime/ccl"
	"github.com/goccl/goccl/runtime/ccltest"
)

func TestEveryMeshGivesTheOutputOfOneProcess(t *testing.T) {
	var want []float32
	for sample := range samples {
		x := input(sample)
		for block := range blocks {
			for i, y := range newShard(block, 0, 1).apply(x) {
				x[i] += y
			}
		}
		want = append(want, x...)
	}

	// Each letter is a rank, and names its host.
	for hosts, tensorSize := range map[string]int{"a": 1, "aaa": 3, "aaaa": 1, "aabb": 2, "abcabc": 2} {
		outputs := make([][]float32, len(hosts))
		ccltest.Job{Hosts: strings.Split(hosts, "")}.Run(t, func(ctx context.Context, c *ccl.Comm) error {
			rows, err := forward(ctx, c, tensorSize)
			outputs[c.Rank()] = slices.Concat(rows...)
			return err
		})
		near := func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-4 }
		if got := slices.Concat(outputs...); !slices.EqualFunc(got, want, near) {
			t.Errorf("on hosts %s, with %d ranks in a stage:\ngot  %v\nwant %v", hosts, tensorSize, got, want)
		}
	}
}
