//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const (
	maxRanks = 256     // beyond it the loop's sums would not be exact in float32
	maxSize  = 4 << 30 // keeps MPI's count within an int
)

// groupSize is the default of --sizes with --group.
const groupSize = "64"

// The kinds of memory for goccl's buffers.
const (
	sliceMemory = "slice"
	allocMemory = "alloc"
)

// flags is the command line as typed.
type flags struct {
	ranks, rounds                 int
	group, backToBack, cores      int
	seed                          uint64
	matrix                        []string
	bind                          bool
	batch                         time.Duration
	collectives, sizes, peers     []string
	memory, svg, baseline         string
	pack, packedMPIs              string
	json, forced, forms, cLibrary bool
	network
}

// options is the command line once checked.
type options struct {
	ranks, rounds int
	group         int // all-reduces in a Group, or 0 to compare with MPIs
	extraRounds   int // at most, for steps whose libraries ran at different distances
	batch         time.Duration
	collectives   []collective
	sizes         []int // bytes
	peers         []mpi
	packedMPIs    string // a folder that --pack wrote, or empty to install the MPIs
	memory        string
	backToBack    int      // calls in each timed region, or 0 for as many as suit the size
	seed          seed     // of the buffers' offsets
	unbound       bool     // goccl's ranks may use every CPU
	coresEach     int      // each rank's own cores, or 0 for one CPU
	onlyCores     int      // the ranks may use one CPU of each of so many cores, or all CPUs if it is 0
	builds        []string // of goccl; ratios are those of the first
	baseline      string   // the git revision of the baseline builds
	forced        bool     // compare with each algorithm forced
	forms         bool     // or with each form
	network
}

func (f *flags) define(cmd *cobra.Command) {
	set := cmd.Flags()
	set.SortFlags = false
	set.StringSliceVar(&f.matrix, "matrix", nil, "print the matrix: all its `ROWS`, or some of "+strings.Join(rowNames, ", "))
	set.Uint64Var(&f.seed, "seed", 0, "print the matrix with the sizes and offsets of seed `N` (default a new one)")
	set.IntVarP(&f.ranks, "ranks", "n", 2, "number of ranks")
	set.StringSliceVar(&f.collectives, "collectives", []string{"all"}, "all, or some of "+strings.Join(collectiveNames(), ", "))
	set.StringSliceVar(&f.sizes, "sizes", []string{"8", "256", "4K", "64K", "1M", "16M", "128M"}, "bytes in a rank's longer buffer, with K, M or G")
	set.IntVar(&f.rounds, "rounds", 5, "runs of each library")
	set.DurationVar(&f.batch, "batch", 10*time.Millisecond, "how long a batch of calls goes on")
	set.StringSliceVar(&f.peers, "peers", mpiNames(), "MPIs to compare with, or none")
	set.StringVar(&f.pack, "pack", "", "time nothing, but copy the MPIs and their loops into `DIR`, for another machine")
	set.StringVar(&f.packedMPIs, "mpis", "", "use the MPIs that --pack wrote into `DIR`")
	set.BoolVar(&f.cLibrary, "c-library", false, "also time goccl through its C library")
	set.StringVar(&f.baseline, "baseline", "", "also time goccl as of the git revision `REV`")
	set.IntVar(&f.backToBack, "back-to-back", 1, "time `N` calls in a row, with no barrier between them; 0 suits N to the size")
	set.BoolVar(&f.bind, "bind", true, "bind goccl's ranks as those of the MPIs are bound")
	set.IntVar(&f.cores, "cores", 0, "bind each rank of every library to `N` cores of its own, not to one CPU")
	set.StringVar(&f.memory, "memory", sliceMemory, "goccl's buffers: slice, or alloc for ccl.Alloc")
	set.IntVar(&f.group, "group", 0, "instead of MPIs, compare `N` all-reduces in a Group with N one by one (--sizes "+groupSize+")")
	set.BoolVar(&f.forced, "algorithms", false, "instead of MPIs, compare goccl's choice with each algorithm of one collective")
	set.BoolVar(&f.forms, "forms", false, "instead of MPIs, compare the all-reduce with its forms: "+strings.Join(forms, ", "))
	set.BoolVar(&f.TCP, "tcp", false, "use loopback TCP in place of shared memory, and compare with "+tcpPeer)
	set.IntVar(&f.Hosts, "hosts", 0, "spread goccl's ranks over `N` network namespaces; needs root")
	set.IntVar(&f.Rate, "rate", 0, "limit each host's link to `MBIT` Mbit/s")
	set.BoolVar(&f.json, "json", false, "print JSON instead of a table")
	set.StringVar(&f.svg, "svg", "", "also draw the first collective as a chart in `FILE`")
}

// narrowToGroup adapts the defaults to --group.
func (f *flags) narrowToGroup(given func(flag string) bool) error {
	switch {
	case f.group < 1:
		return fmt.Errorf("--group is %d, but must be at least 1", f.group)
	case given("collectives") || given("peers"):
		return errors.New("--group compares goccl's all-reduce with itself, so it takes no --collectives or --peers")
	case !given("sizes"):
		f.sizes = []string{groupSize}
	}
	f.collectives, f.peers = []string{"allreduce"}, []string{"none"}
	return nil
}

func (f *flags) builds() (names []string) {
	if f.group == 0 {
		names = append(names, currentBuild)
	}
	if f.cLibrary {
		names = append(names, cBuild)
	}
	if f.baseline != "" {
		names = append(names, baselineBuild)
	}
	return names
}

func (f *flags) options(given func(flag string) bool) (options, error) {
	opts := options{
		ranks: f.ranks, rounds: f.rounds, group: f.group, batch: f.batch, memory: f.memory, backToBack: f.backToBack,
		seed: seed(f.seed), unbound: !f.bind, coresEach: f.cores, builds: f.builds(),
		baseline: f.baseline, forced: f.forced, forms: f.forms, network: f.network, packedMPIs: f.packedMPIs,
	}
	if err := f.narrowToNetwork(given); err != nil {
		return opts, err
	}
	if f.forms {
		if given("collectives") || given("peers") || given("group") || f.forced || f.Hosts > 0 {
			return opts, errors.New("--forms compares goccl's all-reduce with itself on one host, so it takes no --collectives, --peers, --group, --algorithms or --hosts")
		}
		f.collectives, f.peers = []string{"allreduce"}, []string{"none"}
	}
	if given("group") {
		if err := f.narrowToGroup(given); err != nil {
			return opts, err
		}
	}
	switch {
	case f.ranks < 1 || f.ranks > maxRanks:
		return opts, fmt.Errorf("--ranks is %d, but must be from 1 to %d", f.ranks, maxRanks)
	case f.rounds < 1:
		return opts, fmt.Errorf("--rounds is %d, but must be at least 1", f.rounds)
	case f.memory != sliceMemory && f.memory != allocMemory:
		return opts, fmt.Errorf("--memory is %q, but must be %s or %s", f.memory, sliceMemory, allocMemory)
	case f.backToBack < 0:
		return opts, fmt.Errorf("--back-to-back is %d, but must be at least 0", f.backToBack)
	case f.cores < 0 || f.cores > 0 && !f.bind:
		return opts, errors.New("--cores takes a positive number, and no --bind=false")
	case f.backToBack != 1 && f.forms:
		return opts, errors.New("--forms takes no --back-to-back, since a call in place overwrites its input")
	case (f.cLibrary || f.baseline != "") && (f.forms || f.forced || f.group > 0):
		return opts, errors.New("--c-library and --baseline take no --forms, --algorithms or --group")
	case f.cLibrary && f.memory != sliceMemory:
		return opts, errors.New("--c-library times ordinary memory, so it takes no --memory")
	case f.batch <= 0:
		return opts, fmt.Errorf("--batch is %v, but must be above 0", f.batch)
	case len(f.collectives) == 0:
		return opts, errors.New("--collectives is empty")
	case f.svg != "" && slices.Contains(f.peers, "none"):
		return opts, errors.New("--svg draws a comparison with MPIs, and there are none")
	case len(f.sizes) == 0:
		return opts, errors.New("--sizes is empty")
	}
	for _, text := range f.sizes {
		size, err := parseSize(text)
		if err != nil {
			return opts, err
		}
		if int64(f.group) > maxSize/int64(size) {
			return opts, fmt.Errorf("--group (%d) times a size of %s is more than 4G", f.group, text)
		}
		opts.sizes = append(opts.sizes, size)
	}
	for _, name := range f.collectives {
		if name != "all" && !slices.Contains(collectiveNames(), name) {
			return opts, fmt.Errorf("--collectives has %q, but takes all, or some of %s", name, strings.Join(collectiveNames(), ", "))
		}
	}
	for _, c := range collectives {
		if slices.Contains(f.collectives, "all") || slices.Contains(f.collectives, c.name) {
			opts.collectives = append(opts.collectives, c)
		}
	}
	if slices.Equal(f.peers, []string{"none"}) {
		return opts, nil
	}
	for _, name := range f.peers {
		if !slices.Contains(mpiNames(), name) {
			return opts, fmt.Errorf("--peers has %q, but takes some of %s, or none alone", name, strings.Join(mpiNames(), ", "))
		}
	}
	for _, m := range mpis {
		if slices.Contains(f.peers, m.name) {
			opts.peers = append(opts.peers, m)
		}
	}
	return opts, nil
}

func parseSize(text string) (int, error) {
	digits := strings.TrimRight(text, "BGKMIbgkmi")
	shift, ok := map[string]int{
		"": 0, "B": 0, "K": 10, "KIB": 10, "M": 20, "MIB": 20, "G": 30, "GIB": 30,
	}[strings.ToUpper(text[len(digits):])]
	n, err := strconv.Atoi(digits)
	if !ok || err != nil || n < 1 || int64(n) > int64(maxSize)>>shift || n<<shift%elementSize != 0 {
		return 0, fmt.Errorf("--sizes has %q, but a size is a multiple of %d bytes up to 4G, such as 256 or 64K", text, elementSize)
	}
	return n << shift, nil
}

func formatSize(size int) string {
	units := []string{"B", "KiB", "MiB", "GiB"}
	for size > 0 && size%1024 == 0 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return strconv.Itoa(size) + " " + units[0]
}
