//go:build linux

// Command peers times goccl's collectives (float32, sum, out of place, root 0)
// beside Open MPI, MPICH and Intel MPI on this host.
//
//	go run ./testsuite/peers [flags]
//
//	--matrix ROWS      print the matrix: all, or some of allreduce, go, c, tcp,
//	                   oversubscribed
//	--seed N           print the matrix that an earlier run drew (a new seed)
//	-n, --ranks N      number of ranks (2)
//	--collectives LIST all, or some of allreduce, broadcast, reduce, allgather,
//	                   reducescatter, gather, scatter, alltoall, sendrecv,
//	                   allgatherv, reducescatterv, alltoallv, gatherv,
//	                   scatterv, scan, exscan, allreducefunc, barrier,
//	                   iallreduce, split, inplace, twoshapes, eachroot,
//	                   pingpong, overlap (all)
//	--sizes LIST       bytes in a rank's longer buffer, with K, M or G
//	                   (8,256,4K,64K,1M,16M,128M)
//	--rounds N         runs of each library (5)
//	--batch TIME       how long a batch of calls goes on (10ms)
//	--peers LIST       openmpi, mpich, intelmpi, or none for goccl alone (all three)
//	--pack DIR         time nothing, but copy the MPIs and their loops into DIR
//	--mpis DIR         use those, on a machine without conda or a compiler
//	--c-library        also time goccl through its C library, in the C loop
//	--baseline REV     also time goccl as of a git revision, in today's Go loop
//	--back-to-back N   time N calls in a row, as the OSU benchmarks do; 0 is
//	                   100 calls, or fewer that add up to 16 MiB (1)
//	--bind=false       let goccl's ranks use every CPU; the MPIs stay bound
//	--cores N          bind each rank of every library to N cores of its own
//	--memory KIND      goccl's buffers: slice, or alloc for ccl.Alloc (slice)
//	--group N          instead of MPIs, compare N all-reduces in a Group with N
//	                   one by one; --sizes is that of each (64)
//	--algorithms       instead of MPIs, compare goccl's choice with each
//	                   algorithm of the one collective that is named
//	--forms            instead of MPIs, compare the all-reduce with itself in place,
//	                   one element longer, and on as many bytes of 16-bit floats
//	--tcp              loopback TCP in place of shared memory, against Open MPI
//	--hosts N          goccl alone, with runs of ranks in N network namespaces
//	                   on a bridge; it needs root and iproute2
//	--rate MBIT        with --hosts, limit each host's link both ways (tc tbf);
//	                   with --algorithms, also compare with the simulator
//	--json             print JSON instead of a table
//	--svg FILE         also draw the first collective, or the matrix's
//	                   allreduce row, as a chart
//
// The first run installs the MPIs from conda-forge into goccl/peers in the
// user's cache folder, with micromamba, mamba or conda. Their side of the
// benchmark is built with cc. GOCCL_ variables reach goccl's ranks.
//
// # The matrix
//
// The matrix holds goccl to the fastest MPI in each of many cases. Its defaults
// are --back-to-back 0, --bind=false, --rounds 4 and --batch 4ms. The seed draws
// the sizes, and each buffer's offset from a page boundary, which is a multiple
// of 16 bytes and the same for every library. The rows are:
//
//	allreduce       the all-reduce at 8 B, 128 MiB and 6 sizes between, on
//	                slices and on memory from ccl.Alloc
//	go              all kinds of call: the barrier, and at 4 sizes inplace,
//	                twoshapes, iallreduce, eachroot, allgather, alltoall,
//	                reducescatter, pingpong and sendrecv
//	c               the same through the C library
//	tcp             the same as with --tcp
//	oversubscribed  the same at the 3 smaller sizes, with 8 ranks on 2 cores
//	                whatever -n says, and without MPICH
//
// The 4 sizes are from 16-100 B, 1-8 kB, 50-300 kB and 1-4 MiB. The last two rows
// also time the all-reduce, for a row of its own, and go and c also time overlap.
// --collectives and --sizes replace the kinds and the drawn sizes. --baseline adds
// that revision to every row, in Go or in C. Only c and --baseline need the sources.
//
// A row has the geometric mean of its ratios, how many are below 1, the worst,
// and the mean that a library would reach if it took only the limit's time. A
// case's limit is the larger of "copy" or "bare TCP" and half a cache line's round
// trip, or all of it in pingpong. Each case is compared at the distance at which
// all libraries have the most batches. If they have too few at each, the case gets up to
// 3 more rounds. After that, batches of all distances count, and the summary says so.
//
// # Method
//
// Every library runs one loop, written in Go (loop.go) and in C (c/loop.c):
// rewrite the input, barrier, time one call, barrier, check every element. The barrier
// spins on the loop's own counter in shared memory and is not the library's, so
// all libraries start a call with the same skew. A rank that has spun for some
// microseconds yields, in case its peer needs the same CPU. Both loops read the monotonic
// clock twice a call; what that costs is printed and never subtracted. Buffers
// start on a page boundary, except in the matrix. With --back-to-back, several calls
// on the same input take the place of the one, and the last result is checked. Sums in
// place grow with each call, so inplace makes only as many as stay exact and finite in
// float32: up to 119 on 2 ranks, 9 on 3, 39 on 8 and 29 on 16.
//
// Both loops are handed the same counts (step.go). A buffer that is divided
// among the ranks has equal blocks or, in the v-variants, blocks of 1, 2, 3...
// shares. A share is rounded down, but is at least one element. In sendrecv each
// rank sends to the next and receives from the previous in one call. iallreduce
// starts an all-reduce and waits for it: Start and Wait in Go, a work handle in goccl's
// C library, and MPI_Iallreduce and MPI_Wait in MPI. split makes a communicator of
// all ranks, all-reduces on it once, and closes it. The barrier has one size, 0.
// allreducefunc sums with a plain loop of the caller's own, which MPI is told
// does not commute.
//
// inplace is the all-reduce in place. twoshapes alternates between all-reduces of the
// size and of about half as much. eachroot broadcasts one buffer from each rank in
// turn. Both are timed in whole cycles, and their time is that of one call. In
// pingpong each even rank sends to the next and then receives from it, and the time is
// the round trip's. overlap starts an all-reduce of 8 bytes, spins on the clock for
// 40 µs, and waits.
//
// A batch is as many calls as fit in --batch, and at least one. Its time is the
// mean of its calls on the slowest rank, so a root that returns early gains
// nothing. A round starts each library afresh, in an order that rotates, for 2
// warm-up batches and 9 timed ones per collective and size. The time printed is
// the median over the batches of all rounds. The ratio is the fastest MPI's time
// over goccl's, so above 1 goccl is ahead. The summary has each collective's
// geometric mean of the ratios. The C library and the baseline are not goccl's
// rivals. Each has a ratio of its own: the fastest MPI's time over the C library's,
// and the baseline's time over goccl's.
//
// A limit takes its turn in the same loop. "copy" has each rank copy, within its
// own memory, the bytes that the call's ranks read and write on average; with more
// ranks than CPUs, one process on each CPU copies for them all. With --tcp, "bare TCP"
// has each rank write to a socket, and read, what a rank must receive on average.
// Between its batches, ranks 0 and 1 time a cache line's round trip.
//
// After each batch the ranks time that barrier, as a measure of the distance between
// their cores. If it varies by more than 2 times in a run, as when a hypervisor
// moves virtual CPUs between dies, there is one table for near and one for far,
// and a batch counts only if it began and ended at that table's distance. More than
// two ranks have more than two distances, so they then get a third table of all batches.
// A batch in which unbound ranks shared a CPU has no distance, and counts in every table.
//
// Unless --bind or --cores says otherwise, rank i of every library is bound to the same CPU,
// on a core of its own while there are enough; with more ranks than CPUs, every rank may use them all.
// The MPIs run with default settings, apart from those in mpi.go that let them
// run as root or oversubscribed and keep them off the network. MPICH spins
// while it waits, so with more ranks than CPUs one of its large calls takes
// seconds: leave it out of --peers there.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// First arguments with which the tool starts itself.
const (
	bindMode = "__bind" // CPUS PROGRAM ARG...: become PROGRAM on those CPUs
	loopMode = "__loop" // STYLE DIR: be one of goccl's ranks
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "peers:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) > 2 {
		switch args[0] {
		case bindMode:
			return execBound(args[1], args[2:])
		case loopMode:
			return runLoop(args[1], runDir(args[2]))
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cmd := newCommand()
	cmd.SetArgs(args)
	return cmd.ExecuteContext(ctx)
}

// outcome is a report or a matrix.
type outcome interface {
	writeTable(w io.Writer) error
	chart() ([]byte, error)
}

func newCommand() *cobra.Command {
	var f flags
	cmd := &cobra.Command{
		Use:           "peers",
		Short:         "Time goccl's collectives beside Open MPI, MPICH and Intel MPI",
		Args:          cobra.NoArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			given := cmd.Flags().Changed
			if given("matrix") || given("seed") {
				if err := f.narrowToMatrix(given); err != nil {
					return err
				}
			}
			opts, err := f.options(given)
			if err != nil {
				return err
			}
			if f.pack != "" {
				return pack(cmd.Context(), opts.peers, f.pack, cmd.ErrOrStderr())
			}
			dir, err := os.MkdirTemp("", "goccl-peers-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			var r outcome
			if f.matrix != nil {
				r, err = timeMatrix(cmd.Context(), f.matrixRuns(opts, given), dir, cmd.ErrOrStderr())
			} else {
				r, err = compare(cmd.Context(), opts, dir, cmd.ErrOrStderr())
			}
			if err != nil {
				return err
			}
			if f.json {
				err = writeJSON(cmd.OutOrStdout(), r)
			} else {
				err = r.writeTable(cmd.OutOrStdout())
			}
			if err != nil || f.svg == "" {
				return err
			}
			svg, err := r.chart()
			if err != nil {
				return err
			}
			return os.WriteFile(f.svg, svg, 0o666)
		},
	}
	f.define(cmd)
	return cmd
}

// compare measures every library in the temporary folder dir, and tells progress what it is doing.
func compare(ctx context.Context, opts options, dir string, progress io.Writer) (*report, error) {
	b, err := newBench(opts, dir)
	if err != nil {
		return nil, err
	}
	removeHosts, err := b.connect()
	if err != nil {
		return nil, err
	}
	defer removeHosts()
	var libraries []*library
	for _, name := range opts.builds {
		lib, err := b.build(ctx, name, progress)
		if err != nil {
			return nil, err
		}
		libraries = append(libraries, lib)
	}
	libraries = append(libraries, b.variants()...)
	for _, m := range opts.peers {
		lib, err := m.prepare(ctx, b, progress)
		if err != nil {
			return nil, err
		}
		libraries = append(libraries, lib)
	}
	limit := b.limit()
	if err := b.measureRounds(ctx, libraries, limit, progress); err != nil {
		return nil, err
	}
	r := newReport(opts, b.cpus, libraries, limit)
	if opts.forced && opts.Rate > 0 {
		err = r.simulate(ctx)
	}
	return r, err
}
