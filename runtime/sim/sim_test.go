package sim

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/tune"
	"github.com/goccl/goccl/runtime/topo"
)

// placed gives each rank's host, for hosts of these sizes.
func placed(sizes ...int) (hosts []int) {
	for host, size := range sizes {
		hosts = append(hosts, slices.Repeat([]int{host}, size)...)
	}
	return hosts
}

func even(hosts, each int) []int { return placed(slices.Repeat([]int{each}, hosts)...) }

func sizes(factor, most int64) (all []int64) {
	for size := int64(8); size <= most; size *= factor {
		all = append(all, size)
	}
	return all
}

func collectives() []tuning.Collective {
	return slices.DeleteFunc(tuning.Collectives(), func(c tuning.Collective) bool { return c.Algorithms() == nil })
}

func modelOf(t *testing.T, c Cluster, params map[string]string) *model {
	t.Helper()
	values, err := config.Load(params)
	if err != nil {
		t.Fatal(err)
	}
	m, err := newModel(c, values)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func estimatorOf(t *testing.T, m *model, c tuning.Collective, a tuning.Algorithm) *estimator {
	t.Helper()
	e, err := m.newEstimator(t.Context(), c, a)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func timeOf(t *testing.T, m *model, c tuning.Collective, a tuning.Algorithm, bytes int) float64 {
	t.Helper()
	nanoseconds, err := estimatorOf(t, m, c, a).time(t.Context(), bytes, math.MaxInt)
	if err != nil {
		t.Fatalf("%v by %v: %v", c, a, err)
	}
	return nanoseconds
}

func near(got, want, share float64) bool { return math.Abs(got-want) <= share*want }

// twoNodes has a NIC on each.
var twoNodes = &topo.Host{
	Nodes: []topo.Node{{ID: 0}, {ID: 1}},
	NICs:  []topo.NIC{{Name: "a", Speed: 1e9, Node: 0}, {Name: "b", Speed: 1e9, Node: 1}},
}

func TestLargeCallsTakeWhatTheBusiestNICCarries(t *testing.T) {
	const bytes = 32 << 20
	for _, test := range []struct {
		hosts    []int
		hardware *topo.Host
		c        tuning.Collective
		a        tuning.Algorithm
		buffers  float64
	}{
		{even(2, 2), nil, tuning.AllReduce, tuning.Hierarchy, 1},
		{even(2, 2), nil, tuning.AllReduce, tuning.Ring, 1.5},
		{even(2, 2), nil, tuning.AllReduce, tuning.OneShot, 4},
		{[]int{7, 3, 7, 3}, nil, tuning.AllReduce, tuning.Ring, 1.5},
		{even(2, 2), twoNodes, tuning.AllReduce, tuning.Hierarchy, 0.5},
		{even(2, 2), twoNodes, tuning.AllReduce, tuning.Ring, 1.5},
		{even(8, 2), nil, tuning.AllReduce, tuning.Tree, 2},
		{even(4, 1), nil, tuning.Broadcast, tuning.OneShot, 3},
		{even(4, 1), nil, tuning.Broadcast, tuning.Ring, 1},
		{even(4, 1), nil, tuning.Gather, tuning.OneShot, 3},
		{even(2, 3), nil, tuning.AllToAll, tuning.OneShot, 9},
	} {
		m := modelOf(t, Cluster{Hosts: test.hosts, Hardware: test.hardware, Speed: 1e9, Efficiency: 1}, nil)
		if got, want := timeOf(t, m, test.c, test.a, bytes), test.buffers*bytes*8; got < want || !near(got, want, 0.03) {
			t.Errorf("%+v: takes %.0f ns, not %.0f", test, got, want)
		}
	}
}

func TestSmallCallsTakeTheirHops(t *testing.T) {
	const latency = 10 * time.Millisecond
	m := modelOf(t, Cluster{Hosts: even(8, 2), Latency: latency}, nil)
	for a, hops := range map[tuning.Algorithm]float64{tuning.OneShot: 1, tuning.TwoShot: 2, tuning.Hierarchy: 5, tuning.HalvingDoubling: 6, tuning.Tree: 6, tuning.Ring: 15} {
		if got := timeOf(t, m, tuning.AllReduce, a, 8) / float64(latency); !near(got, hops, 0.02) {
			t.Errorf("%v takes %.2f hops, not %v", a, got, hops)
		}
	}
}

func TestStagesHideLatency(t *testing.T) {
	// Both send the same in as many segments, but halving waits six hops for each.
	m := modelOf(t, Cluster{Hosts: even(8, 1), Latency: 10 * time.Millisecond}, nil)
	if staged, plain := timeOf(t, m, tuning.AllReduce, tuning.Hierarchy, 64<<20), timeOf(t, m, tuning.AllReduce, tuning.HalvingDoubling, 64<<20); staged > plain/2 {
		t.Errorf("with stages it takes %.0f ns, and without %.0f", staged, plain)
	}
}

func TestRanksShareMemoryAndTheLinkBetweenNodes(t *testing.T) {
	const ranks, bytes = 16, 8 << 20
	one := timeOf(t, modelOf(t, Cluster{Hosts: even(1, ranks)}, nil), tuning.AllToAll, tuning.OneShot, bytes)
	if want := ranks * (4*ranks - 2) * bytes * memoryTime; !near(one, want, 0.05) {
		t.Errorf("on one node it takes %.0f ns, not %.0f", one, want)
	}
	two := timeOf(t, modelOf(t, Cluster{Hosts: even(1, ranks), Hardware: twoNodes}, nil), tuning.AllToAll, tuning.OneShot, bytes)
	if least := max(ranks*ranks/4*bytes*nodeTime, one/2); two < least || two > 2*least {
		t.Errorf("on two nodes it takes %.0f ns, and the least is %.0f", two, least)
	}
}

func TestParametersHold(t *testing.T) {
	c := Cluster{Hosts: even(1, 2)}
	if got := timeOf(t, modelOf(t, c, map[string]string{"GOCCL_SHM_DISABLE": "true"}), tuning.AllReduce, tuning.OneShot, 8); got < loopbackLatency {
		t.Errorf("over loopback it takes %v ns", got)
	}
	t.Setenv("GOCCL_ALGO", "Tree")
	results, err := Run(t.Context(), c, Sweep{Collective: tuning.AllReduce, Sizes: []int64{8}})
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range results {
		if r.Chosen != (r.Algorithm == tuning.Tree) {
			t.Errorf("got %+v", r)
		}
	}
}

func TestSizesAndBusBandwidth(t *testing.T) {
	for c, factor := range map[tuning.Collective]float64{tuning.AllReduce: 1.5, tuning.Reduce: 1, tuning.AllGather: 0.75} {
		want := []int64{0, 8, 1000}
		if c == tuning.AllGather {
			want = []int64{0, 992}
		}
		results, err := Run(t.Context(), Cluster{Hosts: even(2, 2)}, Sweep{Collective: c, Sizes: []int64{3, 9, 1001}})
		if err != nil || len(results) != len(want)*len(c.Algorithms()) {
			t.Fatalf("%v: got %v, %v", c, results, err)
		}
		for i, r := range results {
			if r.Bytes != want[i/len(c.Algorithms())] || r.Time <= 0 || !near(r.BusBandwidth, factor*float64(r.Bytes)/r.Time.Seconds(), 1e-9) {
				t.Errorf("%v: result %d is %+v", c, i, r)
			}
		}
	}
}

func TestShortCutsAgreeWithTheFullRun(t *testing.T) {
	// Small buffers make for many segments.
	params := map[string]string{"GOCCL_BUFFSIZE": "512KiB"}
	for _, cluster := range []Cluster{
		{Hosts: even(4, 4), Hardware: twoNodes}, {Hosts: []int{0, 1, 2, 0, 1, 2}, Speed: 100e9}, {Hosts: placed(1, 2, 3)}, {Hosts: even(1, 1)},
	} {
		quick, plain := modelOf(t, cluster, params), modelOf(t, cluster, params)
		plain.plain = true
		for _, c := range collectives() {
			for _, a := range c.Algorithms() {
				compare := func(what string, bytes int, got, share float64) {
					if want := timeOf(t, plain, c, a, bytes); !near(got, want, share) {
						t.Errorf("%v: %v of %d bytes by %v takes %.0f ns %s, and %.0f in full", cluster.Hosts, c, bytes, a, got, what, want)
					}
				}
				const large = 3<<20 + 4096
				e := estimatorOf(t, quick, c, a)
				got, err := e.time(t.Context(), large, math.MaxInt)
				if err != nil {
					t.Fatal(err)
				}
				compare("extrapolated", large, got, 0.03)
				for _, bytes := range []int{8, 24 << 10, 384 << 10} {
					if e.oneHost == nil {
						break
					}
					o, err := newMachine(quick, e.oneHost, e.segmenter(e.call(bytes))).run(t.Context())
					if err != nil {
						t.Fatal(err)
					}
					compare("on one host for all", bytes, o.end, 0.1)
				}
			}
		}
	}
}

func TestSymmetries(t *testing.T) {
	for hosts, want := range map[int][]tuning.Algorithm{
		8: {tuning.OneShot, tuning.TwoShot, tuning.Ring, tuning.HalvingDoubling, tuning.Hierarchy},
		6: {tuning.OneShot, tuning.TwoShot, tuning.Ring, tuning.Hierarchy},
	} {
		m := modelOf(t, Cluster{Hosts: even(hosts, 4)}, nil)
		for _, c := range collectives() {
			for _, a := range c.Algorithms() {
				e := estimatorOf(t, m, c, a)
				by := e.findSymmetry()
				if c == tuning.AllReduce && (by != nil) != slices.Contains(want, a) {
					t.Errorf("%d hosts: %v has a symmetry: %t", hosts, a, by != nil)
				}
				// The search looks at a few hosts, and must be right for all.
				for rank := 0; by != nil && rank < len(m.hosts); rank++ {
					if m.digest(e.plan(rank), m.hosts[rank], by) != m.digest(e.plan(m.placements[rank].index), 0, by) {
						t.Errorf("%d hosts: in %v by %v, rank %d breaks the symmetry", hosts, c, a, rank)
					}
				}
			}
		}
	}
}

// checkChoice compares the chosen algorithm with the best that the tuner may choose.
func checkChoice(t *testing.T, m *model, c tuning.Collective, sizes []int64, most float64) {
	t.Helper()
	results, err := m.sweep(t.Context(), Sweep{Collective: c, Sizes: sizes, Slow: true})
	if err != nil {
		t.Fatal(err)
	}
	for row := range slices.Chunk(results, len(c.Algorithms())) {
		chosen := row[slices.IndexFunc(row, func(r Result) bool { return r.Chosen })]
		if best := slices.MinFunc(row, func(x, y Result) int { return int(x.Time - y.Time) }); float64(chosen.Time) > most*float64(best.Time) {
			t.Errorf("%v at %d bit/s: %v of %d bytes takes %v by %v, and %v by %v", m.hosts, m.nics[0].speed, c, best.Bytes, chosen.Time, chosen.Algorithm, best.Time, best.Algorithm)
		}
	}
}

func TestChoiceIsNearTheBest(t *testing.T) {
	for _, hosts := range [][]int{even(2, 1), placed(1, 2, 3), even(4, 4), even(7, 1)} {
		for _, speed := range []int64{1e9, 25e9} {
			m := modelOf(t, Cluster{Hosts: hosts, Speed: speed}, nil)
			for _, c := range collectives() {
				checkChoice(t, m, c, sizes(8, 16<<20), 1.5)
			}
		}
	}
}

func TestAllReduceOnTwoHostsIsRightWhenTheNICOverstatesItsSpeed(t *testing.T) {
	m := modelOf(t, Cluster{Hosts: even(2, 2), Speed: 1e9}, nil)
	m.settings.Bandwidth *= 10
	for _, m.settings.RanksPerCore = range []int{1, 2} {
		var err error
		if m.tuner, err = tune.New(m.settings); err != nil {
			t.Fatal(err)
		}
		checkChoice(t, m, tuning.AllReduce, sizes(2, 64<<20), 1.05)
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	check := func(want string, c Cluster, collective tuning.Collective, size int64) {
		if _, err := Run(t.Context(), c, Sweep{Collective: collective, Sizes: []int64{size}}); !errors.Is(err, errcode.InvalidArgument) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	two := even(2, 2)
	for want, c := range map[string]Cluster{
		"has 0 ranks": {}, "a host has 2000": {Hosts: even(1, 2000)}, fmt.Sprint(maxRanks + 1): {Hosts: even(maxRanks+1, 1)},
		"speed is -1": {Hosts: two, Speed: -1}, "latency is -1ns": {Hosts: two, Latency: -1},
		"MTU is 52": {Hosts: two, MTU: 52}, "efficiency is NaN": {Hosts: two, Efficiency: math.NaN()},
	} {
		check(want, c, tuning.AllReduce, 8)
	}
	check("barrier has no algorithms", Cluster{Hosts: two}, tuning.Barrier, 8)
	check("has no algorithms", Cluster{Hosts: two}, 200, 8)
	check("size is -1", Cluster{Hosts: two}, tuning.AllReduce, -1)
	t.Setenv("GOCCL_BUFFSIZE", "4KiB")
	check("GOCCL_BUFFSIZE", Cluster{Hosts: even(1, 64)}, tuning.AllReduce, 8)
}

func TestRunStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Run(ctx, Cluster{Hosts: even(2, 2)}, Sweep{Collective: tuning.AllReduce, Sizes: []int64{8}}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
