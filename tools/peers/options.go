//go:build linux

package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

const (
	maxRanks = 256     // beyond it the loop's sums would not be exact in float32
	maxSize  = 4 << 30 // keeps MPI's count within an int
)

// The kinds of memory for goccl's buffers.
const (
	sliceMemory = "slice"
	allocMemory = "alloc"
)

// flags is the command line as typed.
type flags struct {
	ranks, rounds int
	sizes, peers  []string
	memory        string
	json          bool
}

// options is the command line once checked.
type options struct {
	ranks, rounds int
	sizes         []int // bytes
	peers         []mpi
	memory        string
}

func (f *flags) define(cmd *cobra.Command) {
	set := cmd.Flags()
	set.SortFlags = false
	set.IntVarP(&f.ranks, "ranks", "n", 2, "number of ranks")
	set.StringSliceVar(&f.sizes, "sizes", []string{"8", "256", "4K", "64K", "1M", "16M", "128M"}, "bytes per rank, with K, M or G")
	set.IntVar(&f.rounds, "rounds", 5, "runs of each library")
	set.StringSliceVar(&f.peers, "peers", mpiNames(), "MPIs to compare with, or none")
	set.StringVar(&f.memory, "memory", sliceMemory, "goccl's buffers: slice, or alloc for ccl.Alloc")
	set.BoolVar(&f.json, "json", false, "print JSON instead of a table")
}

func (f *flags) options() (options, error) {
	opts := options{ranks: f.ranks, rounds: f.rounds, memory: f.memory}
	switch {
	case f.ranks < 1 || f.ranks > maxRanks:
		return opts, fmt.Errorf("--ranks is %d, but must be from 1 to %d", f.ranks, maxRanks)
	case f.rounds < 1:
		return opts, fmt.Errorf("--rounds is %d, but must be at least 1", f.rounds)
	case f.memory != sliceMemory && f.memory != allocMemory:
		return opts, fmt.Errorf("--memory is %q, but must be %s or %s", f.memory, sliceMemory, allocMemory)
	case len(f.sizes) == 0:
		return opts, errors.New("--sizes is empty")
	}
	for _, text := range f.sizes {
		size, err := parseSize(text)
		if err != nil {
			return opts, err
		}
		opts.sizes = append(opts.sizes, size)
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
	for size%1024 == 0 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return strconv.Itoa(size) + " " + units[0]
}
