package sim

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// uneven has 30 ranks on each 4 hosts.
func uneven(hosts int) []int { return placed(slices.Repeat([]int{8, 7, 9, 6}, hosts/4)...) }

// compareLarge runs a call of some segments as if its program were so large that
// only warm of them were affordable, and in full.
func compareLarge(t *testing.T, cluster Cluster, c tuning.Collective, a tuning.Algorithm, warm int, segments, share float64) {
	t.Helper()
	quick, plain := modelOf(t, cluster, nil), modelOf(t, cluster, nil)
	plain.plain = true
	e := estimatorOf(t, quick, c, a)
	p, err := e.compile(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	e.whole, e.oneHost, quick.effort.filling = p, nil, warm*p.uses
	var full plan.Segment
	segmenter := e.segmenter(e.call(maxBytes))
	segmenter.Segment(&full, 0)
	bytes := int(segments*float64(full.Length))&^3 + 64
	got, err := e.time(t.Context(), bytes, p.cost(int(segments)+2))
	if want := timeOf(t, plain, c, a, bytes); err != nil || !near(got, want, share) {
		t.Errorf("%d ranks at %d bit/s and %v: %v of %v segments by %v takes %.0f ns (%v), and %.0f in full",
			len(cluster.Hosts), cluster.Speed, cluster.Latency, c, segments, a, got, err, want)
	}
}

func TestFewRunsOfADenseProgramServeAllSizes(t *testing.T) {
	for _, cluster := range []Cluster{{Hosts: uneven(16)}, {Hosts: uneven(16), Hardware: twoNodes, Speed: 100e9}} {
		for c, algorithms := range map[tuning.Collective][]tuning.Algorithm{
			tuning.AllReduce:     {tuning.OneShot, tuning.TwoShot, tuning.Ring},
			tuning.Reduce:        {tuning.TwoShot},
			tuning.AllGather:     {tuning.OneShot, tuning.Ring},
			tuning.ReduceScatter: {tuning.OneShot, tuning.Ring},
			tuning.AllToAll:      {tuning.OneShot},
		} {
			for _, a := range algorithms {
				for _, segments := range []float64{0.06, 0.25, 4} {
					compareLarge(t, cluster, c, a, 1, segments, 0.1)
				}
			}
		}
	}
}

func TestPairwiseRunsUntilItsRanksHaveDrifted(t *testing.T) {
	compareLarge(t, Cluster{Hosts: uneven(16)}, tuning.AllToAll, tuning.Pairwise, 1, 16, 0.1)
}

func TestFewSegmentsStandForManyStages(t *testing.T) {
	for _, cluster := range []Cluster{
		{Hosts: uneven(20)}, {Hosts: uneven(20), Hardware: twoNodes, Speed: 100e9}, {Hosts: uneven(20), Speed: 400e9},
		{Hosts: uneven(20), Latency: 200 * time.Microsecond}, {Hosts: uneven(20), Latency: time.Millisecond}, {Hosts: even(30, 1), Speed: 100e9},
	} {
		compareLarge(t, cluster, tuning.AllReduce, tuning.Hierarchy, 2, 100, 0.15)
	}
}

func TestOnlySlowAlgorithmsThatAreNotChosenAreSkipped(t *testing.T) {
	sweep := func(slow bool) []Result {
		m := modelOf(t, Cluster{Hosts: uneven(4)}, nil)
		m.effort.sweep, m.effort.quick = 0, 1000
		results, err := m.sweep(t.Context(), Sweep{Collective: tuning.AllReduce, Sizes: sizes(64, 4<<20), Slow: slow})
		if err != nil {
			t.Fatal(err)
		}
		return results
	}
	all, skipped := sweep(true), 0
	for i, r := range sweep(false) {
		if errors.Is(r.Skipped, ErrSlow) && !r.Chosen && r.Time == 0 {
			skipped++
		} else if r != all[i] {
			t.Errorf("got %+v, and with Slow %+v", r, all[i])
		}
		if all[i].Skipped != nil || all[i].Time <= 0 {
			t.Errorf("with Slow, got %+v", all[i])
		}
	}
	if skipped == 0 {
		t.Error("nothing was skipped")
	}
}

func TestAChoiceTooLargeToHoldIsAnError(t *testing.T) {
	m := modelOf(t, Cluster{Hosts: uneven(2000)}, map[string]string{"GOCCL_ALGO": "Pairwise"})
	_, err := m.sweep(t.Context(), Sweep{Collective: tuning.AllToAll, Sizes: []int64{0}})
	if !errors.Is(err, errTooLarge) || !errors.Is(err, errcode.InvalidArgument) {
		t.Errorf("got %v", err)
	}
}

// BenchmarkSweep is goccl sim's default sweep on about 1,024 ranks.
func BenchmarkSweep(b *testing.B) {
	for name, hosts := range map[string][]int{"128x8": even(128, 8), "1024x1": even(1024, 1), "uneven": uneven(136)} {
		for _, c := range collectives() {
			b.Run(name+"/"+c.String(), func(b *testing.B) {
				for b.Loop() {
					if _, err := Run(b.Context(), Cluster{Hosts: hosts}, Sweep{Collective: c, Sizes: sizes(4, 128<<20)}); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
