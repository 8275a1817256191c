//go:build linux

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// rowNames are the values of --matrix.
var rowNames = []string{"allreduce", "go", "c", "tcp", "oversubscribed"}

// allKinds are the kinds of call that the matrix's rows average.
var allKinds = []string{"inplace", "twoshapes", "iallreduce", "eachroot", "allgather", "alltoall", "reducescatter", "barrier", "pingpong", "sendrecv"}

const (
	matrixBatch       = 4 * time.Millisecond
	matrixRounds      = 4
	matrixExtraRounds = 3

	oversubscribedRanks, oversubscribedCores, oversubscribedBands = 8, 2, 3

	// spinningPeer never yields, so it is left out where ranks share cores.
	spinningPeer = "mpich"
)

// matrixRun is one comparison, and the rows that sum it up.
type matrixRun struct {
	title string
	options
	rows []rowChoice
}

// rowChoice says which of a run's times make a row.
type rowChoice struct {
	title       string
	suffix      string // of the build
	collectives []string
}

// narrowToMatrix checks the flags of the matrix, and adapts the defaults to it.
func (f *flags) narrowToMatrix(given func(flag string) bool) error {
	for _, flag := range []string{"c-library", "memory", "group", "algorithms", "forms", "tcp", "hosts", "rate"} {
		if given(flag) {
			return fmt.Errorf("the matrix takes no --%s; choose its rows with --matrix", flag)
		}
	}
	for _, name := range f.matrix {
		if name != "all" && !slices.Contains(rowNames, name) {
			return fmt.Errorf("--matrix has %q, but takes all, or some of %s", name, strings.Join(rowNames, ", "))
		}
	}
	if len(f.matrix) == 0 || slices.Contains(f.matrix, "all") {
		f.matrix = rowNames
	}
	if f.svg != "" && !slices.Contains(f.matrix, "allreduce") {
		return errors.New("--svg draws the matrix's allreduce row, which --matrix leaves out")
	}
	if f.seed == 0 {
		f.seed = 1 + rand.Uint64N(999_999)
	}
	if !given("rounds") {
		f.rounds = matrixRounds
	}
	if !given("batch") {
		f.batch = matrixBatch
	}
	if !given("back-to-back") {
		f.backToBack = 0
	}
	if !given("bind") {
		f.bind = f.cores > 0
	}
	return nil
}

// matrixRuns returns the comparisons that the chosen rows need. The rows for Go and C share one.
func (f *flags) matrixRuns(base options, given func(flag string) bool) (runs []matrixRun) {
	kinds, allReduce, overlap := allKinds, []string{"allreduce"}, []string{"overlap"}
	if given("collectives") {
		kinds = nil
		for _, c := range base.collectives {
			kinds = append(kinds, c.name)
		}
		if !slices.Contains(kinds, "allreduce") {
			allReduce = nil
		}
		if !slices.Contains(kinds, "overlap") {
			overlap = nil
		}
		kinds = slices.DeleteFunc(kinds, func(name string) bool { return name == "overlap" })
	}
	add := func(title string, opts options, bands []band, unaveraged []string, rows ...rowChoice) {
		if !given("sizes") {
			opts.sizes = opts.seed.sizes(bands)
		}
		if run := newMatrixRun(title, opts, unaveraged, rows); len(run.collectives) > 0 {
			runs = append(runs, run)
		}
	}

	if slices.Contains(f.matrix, "allreduce") {
		add("blocking all-reduce", base, allReduceBands, nil,
			rowChoice{"blocking all-reduce", "", allReduce}, rowChoice{"  on ccl.Alloc memory", allocSuffix, allReduce})
	}
	var languages []rowChoice
	if slices.Contains(f.matrix, "go") {
		languages = append(languages, rowChoice{"all kinds, from Go", "", kinds})
	}
	if slices.Contains(f.matrix, "c") {
		languages = append(languages, rowChoice{"all kinds, from C", cSuffix, kinds})
	}
	if languages != nil {
		add("all kinds of call", base, kindBands, overlap, languages...)
	}
	allReduceAlone := rowChoice{"  blocking all-reduce alone", "", allReduce}
	if slices.Contains(f.matrix, "tcp") {
		opts := base
		opts.TCP = true
		opts.peers = slices.DeleteFunc(slices.Clone(base.peers), func(m mpi) bool { return m.name != tcpPeer })
		add("over TCP", opts, kindBands, nil, rowChoice{"all kinds, over TCP", "", kinds}, allReduceAlone)
	}
	if slices.Contains(f.matrix, "oversubscribed") {
		opts := base
		opts.ranks, opts.onlyCores, opts.coresEach = oversubscribedRanks, oversubscribedCores, 0
		opts.peers = slices.DeleteFunc(slices.Clone(base.peers), func(m mpi) bool { return m.name == spinningPeer })
		title := fmt.Sprint(oversubscribedRanks, " ranks on ", oversubscribedCores, " cores")
		add(title, opts, kindBands[:oversubscribedBands], nil, rowChoice{"all kinds, " + title, "", kinds}, allReduceAlone)
	}
	return runs
}

// newMatrixRun returns a run of the builds and collectives that the rows need, and of the unaveraged collectives.
func newMatrixRun(title string, opts options, unaveraged []string, rows []rowChoice) matrixRun {
	run := matrixRun{title: title, options: opts}
	run.builds, run.collectives = nil, nil
	run.extraRounds = matrixExtraRounds
	var names []string
	for _, row := range rows {
		if len(row.collectives) > 0 {
			run.rows = append(run.rows, row)
			names = append(names, row.collectives...)
		}
		if slices.Contains(run.builds, currentBuild+row.suffix) {
			continue
		}
		run.builds = append(run.builds, currentBuild+row.suffix)
		if opts.baseline != "" {
			run.builds = append(run.builds, baselineBuild+row.suffix)
		}
	}
	names = append(names, unaveraged...)
	for i, name := range names {
		if !slices.Contains(names[:i], name) {
			run.collectives = append(run.collectives, collectiveNamed(name))
		}
	}
	return run
}
