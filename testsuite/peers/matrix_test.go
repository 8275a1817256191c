//go:build linux

package main

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/spf13/cobra"
)

func TestMatrixRuns(t *testing.T) {
	type summary struct {
		Ranks, Peers int
		Builds       string
		Cases        []int // of each row
	}
	for line, want := range map[string][]summary{
		"--matrix all": {
			{2, 3, "goccl goccl-alloc", []int{8, 8}}, {2, 3, "goccl goccl-c", []int{37, 37}},
			{2, 1, "goccl", []int{37, 4}}, {8, 2, "goccl", []int{28, 3}},
		},
		"--matrix allreduce,c,oversubscribed -n 4 --collectives pingpong --baseline x": {
			{4, 3, "goccl-c baseline-c", []int{4}}, {8, 2, "goccl baseline", []int{3}},
		},
	} {
		var f flags
		cmd := &cobra.Command{}
		f.define(cmd)
		if err := cmd.ParseFlags(strings.Fields(line)); err != nil {
			t.Fatal(err)
		}
		given := cmd.Flags().Changed
		if err := f.narrowToMatrix(given); err != nil {
			t.Fatal(err)
		}
		opts, err := f.options(given)
		if err != nil || !opts.unbound || opts.backToBack != 0 || opts.seed == 0 {
			t.Fatalf("%s: got %+v and error %v", line, opts, err)
		}
		var got []summary
		for _, run := range f.matrixRuns(opts, given) {
			s := summary{run.ranks, len(run.peers), strings.Join(run.builds, " "), make([]int, len(run.rows))}
			for i, row := range run.rows {
				for _, name := range row.collectives {
					s.Cases[i] += len(collectiveNamed(name).sizes(run.sizes))
				}
			}
			got = append(got, s)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", line, diff)
		}
	}
}

func TestMatrixOfGocclAlone(t *testing.T) {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	out, err := execute(t, "--matrix allreduce,go,oversubscribed --seed 7 --peers none --sizes 44 --collectives allreduce,inplace --rounds 1 --batch 1us --json")
	if err != nil {
		t.Fatal(err)
	}
	var m matrix
	if err := json.Unmarshal([]byte(out), &m); err != nil || m.Seed != 7 || len(m.Sections) != 3 || len(m.Rows) != 5 {
		t.Fatalf("got error %v and %s", err, out)
	}
	for _, section := range m.Sections {
		if slices.ContainsFunc(section.Cases, func(c matrixCase) bool { return c.Times[currentBuild] <= 0 || c.Limit <= 0 }) {
			t.Errorf("got %+v", section)
		}
	}
}

func TestMatrixComparesEachCaseInItsFullestPlacement(t *testing.T) {
	const near, far, shared = 50, 250, 0
	at := func(distance, time float64, count int) []batch {
		return slices.Repeat([]batch{{time, distance, distance}}, count)
	}
	timed := func(name string, steps ...[]batch) *library {
		return &library{name: name, clock: []float64{30}, batches: steps}
	}
	goccl := timed(currentBuild, slices.Concat(at(near, 1000, 9), at(far, 4000, 4)), at(near, 1000, 9), slices.Concat(at(near, 1, 3), at(shared, 8000, 4)))
	mpi := timed("a", slices.Concat(at(near, 9000, 3), at(far, 2000, 5)), at(far, 4000, 9), at(near, 4000, 9))
	limit := timed(copyLimit, at(near, 500, 3), at(near, 10, 3), at(near, 10, 3))
	limit.trips = at(near, 1000, 3)
	run := newMatrixRun("all", options{sizes: []int{8}}, nil, []rowChoice{{"Go", "", []string{"allreduce", "pingpong", "barrier"}}})
	var m matrix
	m.add(run, newReport(run.options, nil, []*library{goccl, mpi}, limit))

	want := []matrixRow{{Title: "Go", Cases: 3, Mean: 1, Behind: 2, Mixed: 1, Worst: "allreduce, 8 B", WorstRatio: 0.5, Limit: math.Cbrt(4 * 4 * 8)}}
	if diff := cmp.Diff(want, m.Rows, cmpopts.EquateApprox(1e-12, 0)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	var out strings.Builder
	if err := m.writeTable(&out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"allreduce 8 B 0.250 4.000 2.000 0.500 0.50x", "pingpong 8 B mixed 1.000 4.000 1.000 4.00x", "Go 1.00x 2 of 3 allreduce, 8 B 0.50x 5.04x"} {
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
			t.Errorf("%q is not in:\n%s", want, &out)
		}
	}
}

func TestSeed(t *testing.T) {
	bands := slices.Concat(kindBands, allReduceBands)
	for s := seed(1); s < 200; s++ {
		sizes := s.sizes(bands)
		if !slices.Equal(sizes[1:], s.sizes(bands[1:])) || slices.Equal(sizes, (s+1).sizes(bands)) {
			t.Errorf("the sizes %v do not depend on the seed %d and their band alone", sizes, s)
		}
		for i, size := range sizes {
			dst, src := s.offsets(size, 1)
			if size < bands[i].from || size > bands[i].to || size%elementSize != 0 || (dst|src)*elementSize%offsetUnit != 0 || max(dst, src)*elementSize >= pageSize {
				t.Errorf("seed %d drew %d bytes from %v, at elements %d and %d", s, size, bands[i], dst, src)
			}
		}
	}
}

func TestRepeatedSumsInPlaceStayExact(t *testing.T) {
	for ranks, want := range map[int]int{2: 119, 3: 9, 8: 39, 16: 29, maxRanks: 1} {
		if got, _ := exactRepeats(1000, ranks); got != want {
			t.Errorf("%d ranks: got %d repeats, want %d", ranks, got, want)
		}
	}
	for ranks := 1; ranks <= maxRanks; ranks++ {
		repeats, growth := exactRepeats(1000, ranks)
		first := float64(period * ranks * (ranks + 1) / 2)
		value := float32(first)
		for range repeats - 1 {
			input := value
			for range ranks - 1 {
				value += input
			}
		}
		if float64(value) != first*growth {
			t.Errorf("%d ranks: %d repeats give %v, want %v", ranks, repeats, value, first*growth)
		}
	}
}
