//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/goccl/goccl/testsuite/internal/netns"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && (os.Args[1] == bindMode || os.Args[1] == loopMode) {
		main()
		return
	}
	os.Exit(m.Run())
}

func execute(t *testing.T, line string) (stdout string, err error) {
	t.Helper()
	var out bytes.Buffer
	cmd := newCommand()
	cmd.SetArgs(strings.Fields(line))
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	err = cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want %q", err, text)
	}
}

func TestGocclAlone(t *testing.T) {
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	for _, line := range []string{"-n 2 --memory slice", "-n 3 --memory alloc --back-to-back 3"} {
		out, err := execute(t, line+" --peers none --sizes 8,6K --rounds 2 --batch 1us --json")
		if err != nil {
			t.Fatal(err)
		}
		timed := func(t table) bool {
			return slices.ContainsFunc(t.Results, func(r result) bool { return r.Size == 6<<10 && r.Times["goccl"] > 0 })
		}
		var r report
		if err := json.Unmarshal([]byte(out), &r); err != nil {
			t.Fatal(err)
		}
		if len(r.Collectives) != len(collectives) || strings.Contains(out, "ratio") {
			t.Errorf("%s: got %s", line, out)
		}
		// How many batches stay at one distance is up to the machine.
		if !slices.ContainsFunc(r.Collectives, func(c collectiveReport) bool { return slices.ContainsFunc(c.Tables, timed) }) {
			t.Errorf("%s: got %s", line, out)
		}
	}
	if left, _ := os.ReadDir(tmp); len(left) > 0 {
		t.Errorf("left %v in the temporary folder", left)
	}
}

func TestGroup(t *testing.T) {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	out, err := execute(t, "-n 3 --group 16 --rounds 1 --batch 1us")
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"# grouped: ", "# ungrouped: ", "16 all-reduces"} {
		if !strings.Contains(out, want) {
			t.Errorf("%q is not in:\n%s", want, out)
		}
	}
}

func TestFormsAndLimits(t *testing.T) {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	for flags, want := range map[string]string{
		"--forms":                                 "size in-place odd float16 bfloat16 6 KiB",
		"--peers none --collectives gather":       "goccl (us) limit: copy (us) 6 KiB",
		"--peers none --collectives reduce --tcp": "goccl (us) limit: bare TCP (us) 6 KiB",
	} {
		// Ranks that share cores have one placement, so no batch is left out.
		out, err := execute(t, fmt.Sprintf("-n %d --sizes 6K --rounds 1 --batch 1us %s", min(runtime.NumCPU()+1, maxRanks), flags))
		if err != nil || !strings.Contains(strings.Join(strings.Fields(out), " "), want) || strings.Contains(out, " -\n") {
			t.Errorf("%s: got %v and:\n%s", flags, err, out)
		}
	}
}

func TestChart(t *testing.T) {
	timed := func(name string, time float64) *library {
		return &library{name: name, clock: []float64{30}, batches: [][]batch{slices.Repeat([]batch{{time, 50, 50}}, minBatches)}}
	}
	r := newReport(options{collectives: collectives[:1], sizes: []int{8}}, nil, []*library{timed("goccl", 100), timed("a&b", 400), timed("c", 200)}, nil)
	data, err := r.chart()
	var svg struct {
		Boxes []struct {
			Height float64 `xml:"height,attr"`
		} `xml:"rect"`
		Texts []string `xml:"text"`
	}
	if err := errors.Join(err, xml.Unmarshal(data, &svg)); err != nil {
		t.Fatal(err)
	}
	bars := svg.Boxes[len(svg.Boxes)-3:]
	if got := []float64{bars[0].Height / bars[2].Height, bars[1].Height / bars[2].Height}; !cmp.Equal(got, []float64{2, 0.5}, cmpopts.EquateApprox(0.01, 0)) {
		t.Errorf("the bars are %v of the fastest rival's", got)
	}
	if !slices.Contains(svg.Texts, "2.00x") || !slices.Contains(svg.Texts, "a&b") {
		t.Errorf("got the texts %q", svg.Texts)
	}
}

func TestAlgorithmsOnANetwork(t *testing.T) {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	for flags, want := range map[string]string{"--tcp": "# TCP within a host", "--hosts 2 --rate 1000": "simulated time over"} {
		out, err := execute(t, "-n 3 --algorithms --collectives allreduce --sizes 8 --rounds 1 --batch 1us "+flags)
		if errors.Is(err, netns.ErrUnavailable) {
			t.Log(err)
		} else if err != nil || !strings.Contains(out, "# Hierarchy:") || !strings.Contains(out, want) {
			t.Errorf("%s: got %v and:\n%s", flags, err, out)
		}
	}
}

func TestSteps(t *testing.T) {
	zeros := []int{0, 0, 0}
	type shape struct {
		collective           string
		size, dst, src       int
		dstCounts, srcCounts []int
		parts                []part
	}
	for _, want := range []shape{
		{"reduce", 100, 0, 25, zeros, zeros, nil},
		{"twoshapes", 100, 41, 41, zeros, zeros, []part{{3, 0, 41}}},
		{"twoshapes", 16, 12, 12, zeros, zeros, []part{{3, 0, 12}}},
		{"eachroot", 100, 25, 25, zeros, zeros, []part{{fromFirstRoot, 0, 25}}},
		{"pingpong", 100, 25, 25, zeros, zeros, []part{{0, 0, 25}}},
		{"broadcast", 100, 25, 0, zeros, zeros, []part{{0, 0, 25}}},
		{"sendrecv", 100, 25, 25, zeros, zeros, []part{{0, 0, 25}}},
		{"allgather", 8, 3, 1, []int{1, 1, 1}, zeros, []part{{0, 0, 1}, {1, 0, 1}, {2, 0, 1}}},
		{"scatter", 100, 8, 0, zeros, []int{8, 8, 8}, []part{{0, 8, 8}}},
		{"reducescatterv", 100, 8, 24, zeros, []int{4, 8, 12}, []part{{3, 4, 8}}},
		{"alltoallv", 100, 24, 24, []int{8, 4, 12}, []int{12, 4, 8}, []part{{0, 4, 8}, {1, 12, 4}, {2, 8, 12}}},
	} {
		s := collectiveNamed(want.collective).step(want.size, 1, 3)
		got := shape{s.collective, s.size, s.dst, s.src, s.dstCounts, s.srcCounts, s.parts}
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(shape{}, part{})); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestParametersReachTheRanks(t *testing.T) {
	t.Setenv("GOCCL_PROTO", "carrier-pigeon")
	_, err := execute(t, "--peers none --sizes 8")
	wantError(t, err, "GOCCL_PROTO")
}

func TestBadFlags(t *testing.T) {
	for line, want := range map[string]string{
		"-n 0":                       "--ranks is 0",
		"--rounds 0":                 "--rounds is 0",
		"--memory huge":              `--memory is "huge"`,
		"--sizes=":                   "--sizes is empty",
		"--sizes 8,6":                `--sizes has "6"`,
		"--sizes 0":                  `--sizes has "0"`,
		"--sizes 5G":                 `--sizes has "5G"`,
		"--sizes 4KK":                `--sizes has "4KK"`,
		"--back-to-back -1":          "--back-to-back is -1",
		"--cores 1 --bind=false":     "no --bind=false",
		"--cores 99999 --peers none": "--cores is 99999",
		"--matrix rust":              `--matrix has "rust"`,
		"--seed 1 --tcp":             "takes no --tcp",
		"--matrix go --svg x":        "allreduce row",
		"--matrix allreduce --collectives barrier": "none of --collectives",
		"--forms --back-to-back 2":                 "overwrites its input",
		"--group 2 --baseline x":                   "take no --forms",
		"--c-library --memory alloc":               "ordinary memory",
		"--batch 0":                                "--batch is 0s",
		"--collectives=":                           "--collectives is empty",
		"--collectives sort":                       `--collectives has "sort"`,
		"--group 0":                                "--group is 0",
		"--group 2 --peers mpich":                  "takes no --collectives or --peers",
		"--group 5 --sizes 1G":                     "more than 4G",
		"--hosts 3":                                "--hosts is 3",
		"--rate 100":                               "--hosts of 2 or more",
		"--algorithms":                             "to name one",
		"--hosts 2 --peers mpich":                  "take no --peers",
		"--tcp --peers mpich":                      "only with openmpi",
		"--forms --peers mpich":                    "--forms compares",
		"--svg x --peers none":                     "there are none",
		"--mpis testdata":                          "a folder without openmpi",
		"--peers lam":                              `--peers has "lam"`,
		"--peers mpich,none":                       `--peers has "none"`,
	} {
		_, err := execute(t, line)
		wantError(t, err, want)
	}
}

func TestPlace(t *testing.T) {
	allowed := []int{2, 3, 4}
	for ranks, want := range map[int][][]int{
		2: {{2}, {4}},
		3: {{2}, {4}, {3}},
		4: {allowed, allowed, allowed, allowed},
	} {
		if diff := cmp.Diff(want, place([][]int{{2, 3}, {4}}, ranks)); diff != "" {
			t.Errorf("%d ranks (-want +got):\n%s", ranks, diff)
		}
	}
}

func TestPlaceOnCores(t *testing.T) {
	got, err := placeOnCores([][]int{{0, 4}, {1, 5}, {2}, {3}, {6}}, 2, 2)
	if want := [][]int{{0, 1, 4, 5}, {2, 3}}; err != nil || !cmp.Equal(got, want) {
		t.Errorf("got %v and error %v, want %v", got, err, want)
	}
}

func TestReport(t *testing.T) {
	// batches puts a slow warm-up before the nanoseconds of each size's batches.
	batches := func(sizes ...[]float64) record {
		var r record
		for _, timed := range sizes {
			r.Batches = append(r.Batches, append([]float64{0: 1e9, warmupBatches - 1: 1e9}, timed...))
			r.Distances = append(r.Distances, make([]float64, warmupBatches+len(timed)))
		}
		return r
	}
	goccl := &library{name: "goccl"}
	a := &library{name: "a"}
	b := &library{name: "b"}
	// The slowest ranks take 1000, 9000 and 500 at the first size.
	goccl.add([]record{batches([]float64{1000, 100}, []float64{4000, 4000}), batches([]float64{100, 9000}, []float64{1, 1})}, []int{0, 1})
	goccl.add([]record{batches([]float64{4000}), batches([]float64{1})}, []int{1})
	goccl.add([]record{batches([]float64{500}), batches([]float64{400})}, []int{0})
	a.add([]record{batches([]float64{7000, 9000, 8000}, []float64{3000, 3000, 1})}, []int{0, 1})
	b.add([]record{batches([]float64{9000, 9000, 1}, []float64{2000, 2000, 1})}, []int{0, 1})

	r := newReport(options{collectives: collectives[:1], sizes: []int{8, 1 << 20}}, nil, []*library{goccl, a, b}, nil)
	want := []result{
		{Size: 8, Times: map[string]float64{"goccl": 1, "a": 8, "b": 9}, Rival: "a", Ratio: 8},
		{Size: 1 << 20, Times: map[string]float64{"goccl": 4, "a": 3, "b": 2}, Rival: "b", Ratio: 0.5},
	}
	if diff := cmp.Diff(want, r.Collectives[0].Tables[0].Results); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if math.Abs(r.Collectives[0].Tables[0].GeometricMean-2) > 1e-12 {
		t.Errorf("got a geometric mean of %v, want 2", r.Collectives[0].Tables[0].GeometricMean)
	}
	var table strings.Builder
	if err := r.writeTable(&table); err != nil {
		t.Fatal(err)
	}
	if text := strings.Join(strings.Fields(table.String()), " "); !strings.Contains(text, "1 MiB 4.000 3.000 2.000 b 0.50x # geometric mean of the ratios: 2.00x") {
		t.Errorf("got table:\n%s", &table)
	}
}

func TestOnlyBatchesAtOneDistanceAreCompared(t *testing.T) {
	near := func(time float64) []batch { return slices.Repeat([]batch{{time, 50, 50}}, minBatches) }
	far := func(time float64) []batch { return slices.Repeat([]batch{{time, 250, 250}}, minBatches) }
	moved := slices.Repeat([]batch{{1, 50, 250}}, 9)
	goccl := &library{name: "goccl", clock: []float64{30}, batches: [][]batch{slices.Concat(near(1000), far(4000), far(4000), moved), far(1000)}}
	mpi := &library{name: "a", clock: []float64{30}, batches: [][]batch{slices.Concat(near(2000), near(2000), far(6000)), slices.Concat(near(1), far(1500))}}

	got := newReport(options{collectives: collectives[:1], sizes: []int{8, 16}}, nil, []*library{goccl, mpi}, nil).Collectives[0].Tables
	want := []table{
		{Distance: 0.05, Results: []result{{Size: 8, Times: map[string]float64{"goccl": 1, "a": 2}, Rival: "a", Ratio: 2}}},
		{Distance: 0.25, Complete: true, GeometricMean: 1.5, Results: []result{
			{Size: 8, Times: map[string]float64{"goccl": 4, "a": 6}, Rival: "a", Ratio: 1.5},
			{Size: 16, Times: map[string]float64{"goccl": 1, "a": 1.5}, Rival: "a", Ratio: 1.5},
		}},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-12, 0)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSummary(t *testing.T) {
	at := func(distance, time float64) []batch {
		return slices.Repeat([]batch{{time, distance, distance}}, minBatches)
	}
	goccl := &library{name: "goccl", clock: []float64{30}, batches: [][]batch{slices.Concat(at(50, 1), at(250, 4)), at(250, 8)}}
	mpi := &library{name: "a", clock: []float64{30}, batches: [][]batch{slices.Concat(at(50, 2), at(250, 6)), at(250, 4)}}
	var out strings.Builder
	if err := newReport(options{collectives: collectives[:2], sizes: []int{8}}, nil, []*library{goccl, mpi}, nil).writeTable(&out); err != nil {
		t.Fatal(err)
	}
	want := "collective 0.050 us apart 0.250 us apart allreduce 2.00x 1.50x broadcast - 0.50x"
	text := strings.Join(strings.Fields(out.String()), " ")
	if !strings.HasSuffix(text, want) || !strings.Contains(text, "size goccl (us) a (us) ratio 8 B 0.008 0.004 0.50x") {
		t.Errorf("got:\n%s", &out)
	}
}

func TestMoreThanTwoRanksAlwaysGetACompleteTable(t *testing.T) {
	goccl := &library{name: "goccl", clock: []float64{30}, batches: slices.Repeat([][]batch{slices.Repeat([]batch{{1, 50, 50}}, minBatches)}, 2)}
	mpi := &library{name: "a", clock: []float64{30}, batches: slices.Repeat([][]batch{slices.Repeat([]batch{{3, 250, 250}}, minBatches)}, 2)}
	var out strings.Builder
	opts := options{ranks: 3, collectives: collectives[:2], sizes: []int{8}}
	if err := newReport(opts, nil, []*library{goccl, mpi}, nil).writeTable(&out); err != nil {
		t.Fatal(err)
	}
	want := "0.250 us apart any distance allreduce - - 3.00x broadcast - - 3.00x"
	if !strings.HasSuffix(strings.Join(strings.Fields(out.String()), " "), want) {
		t.Errorf("got:\n%s", &out)
	}
}

func TestOtherBuildsAreNotRivals(t *testing.T) {
	timed := func(name string, times ...float64) *library {
		lib := &library{name: name, clock: []float64{30}}
		for _, time := range times {
			lib.batches = append(lib.batches, slices.Repeat([]batch{{time, 50, 50}}, minBatches))
		}
		return lib
	}
	libraries := []*library{timed("goccl", 100, 200, 200), timed(cBuild, 200, 400, 400), timed(baselineBuild, 50, 200, 800), timed("a", 400, 600, 600)}
	barrier := slices.Index(collectiveNames(), "barrier")
	opts := options{collectives: collectives[barrier:][:2], sizes: []int{8, 16}}
	var out strings.Builder
	if err := newReport(opts, nil, libraries, nil).writeTable(&out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"a (us) ratio C ratio baseline ratio 0 B 0.100 0.200 0.050 0.400 4.00x 2.00x 0.50x",
		"(above 1, goccl-c is ahead; - lacks a size) collective 0.050 us apart barrier 2.00x iallreduce 1.50x",
		"baseline ratios (above 1, goccl is ahead; - lacks a size) collective 0.050 us apart barrier 0.50x iallreduce 2.00x",
	} {
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
			t.Errorf("%q is not in:\n%s", want, &out)
		}
	}
}

func TestOtherBuilds(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds goccl twice")
	}
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	flags := fmt.Sprintf("-n %d --peers none --sizes 6K --rounds 1 --batch 1us --back-to-back 4 --c-library", min(runtime.NumCPU()+1, maxRanks))
	want := "goccl (us) goccl-c (us)"
	if exec.Command("git", "rev-parse", "HEAD").Run() == nil {
		flags += " --baseline HEAD"
		want += " baseline (us) baseline ratio"
	}
	out, err := execute(t, flags)
	if err != nil || strings.Count(strings.Join(strings.Fields(out), " "), want) != len(collectives) {
		t.Errorf("got %v and:\n%s", err, out)
	}
}

func TestGoLoopChecksEveryElement(t *testing.T) {
	l := loop{patterns: make([][2 * period]float32, 2)}
	for i := range 2 * period {
		l.patterns[0][i] = float32(i % period)
		l.patterns[1][i] = -float32(i % period)
	}
	parts := []part{{1, 0, 3}, {0, 5, period + 2}}
	s := step{parts: parts, growth: 1}
	buf := make([]float32, period+5)
	fill(buf[:3], l.patterns[1][250:][:period])
	fill(buf[3:], l.patterns[0][4:][:period])
	if !l.hasResult(buf, s, 250) {
		t.Fatalf("%v does not hold %v", buf, parts)
	}
	for i := range buf {
		buf[i]++
		if l.hasResult(buf, s, 250) {
			t.Errorf("a wrong element %d passed", i)
		}
		buf[i]--
	}
}

// testdata/mpi.h is an MPI of one rank, which a macro makes faulty.
func TestCLoop(t *testing.T) {
	if _, err := exec.LookPath("cc"); err != nil {
		t.Skip(err)
	}
	build := func(flags ...string) string {
		program := filepath.Join(t.TempDir(), "loop")
		if err := buildLoop(t.Context(), program, mpiCalls, append(flags, "-Itestdata")...); err != nil {
			t.Fatal(err)
		}
		return program
	}
	run := func(program string, c collective) (record, error) {
		dir := runDir(t.TempDir())
		p := plan{batches: 2, batch: time.Microsecond, steps: []step{c.step(8, 0, 1), c.step(4000, 0, 1)}}
		p.steps[0].repeat(2, 1)
		p.steps[1].dstOffset, p.steps[1].srcOffset = seed(1).offsets(4000, 0)
		if err := errors.Join(dir.writePlan(0, p), os.WriteFile(dir.sharedPagePath(), make([]byte, sharedPageSize), 0o600)); err != nil {
			t.Fatal(err)
		}
		if out, err := exec.Command(program, string(dir)).CombinedOutput(); err != nil {
			return record{}, withOutput(err, out)
		}
		return dir.readRecord(0, p)
	}
	sound, faulty := build(), build("-DMOST_ELEMENTS=999")
	for _, c := range collectives {
		r, err := run(sound, c)
		if err != nil || r.Version != "Solo MPI 1" || len(r.CPUs) == 0 {
			t.Errorf("%s: got %+v and error %v", c.name, r, err)
		}
		if s := c.step(4000, 0, 1); len(s.parts) > 0 && !s.inPlace { // A lone rank receives nothing in a broadcast, for example.
			_, err = run(faulty, c)
			wantError(t, err, "wrong result in "+c.name+" of 4000 bytes")
		}
	}
}
