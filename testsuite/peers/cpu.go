//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// allCPUs returns the CPUs of cores, in order.
func allCPUs(cores [][]int) []int { return slices.Sorted(slices.Values(slices.Concat(cores...))) }

// unbound lets every rank use all CPUs of cores.
func unbound(cores [][]int, ranks int) [][]int { return slices.Repeat([][]int{allCPUs(cores)}, ranks) }

// placeOnCores gives each rank all CPUs of so many cores of its own.
func placeOnCores(cores [][]int, ranks, each int) ([][]int, error) {
	if each > len(cores)/ranks {
		return nil, fmt.Errorf("--cores is %d, but %d ranks have only %d cores between them", each, ranks, len(cores))
	}
	cpus := make([][]int, ranks)
	for rank := range cpus {
		cpus[rank] = allCPUs(cores[rank*each:][:each])
	}
	return cpus, nil
}

// place returns each rank's CPUs from those of cores: one each, using every core
// before any core twice, or all of them if there are more ranks than CPUs.
func place(cores [][]int, ranks int) [][]int {
	if ranks > len(allCPUs(cores)) {
		return unbound(cores, ranks)
	}
	var first, later []int
	for _, cpus := range cores {
		first = append(first, cpus[0])
		later = append(later, cpus[1:]...)
	}
	return slices.Collect(slices.Chunk(append(first, later...)[:ranks], 1))
}

// execBound becomes the program that args names, on the CPUs of a JSON list.
// Every library's ranks start through it, whatever their launcher chose.
func execBound(list string, args []string) error {
	var cpus []int
	if err := json.Unmarshal([]byte(list), &cpus); err != nil {
		return fmt.Errorf("read the CPU list %q: %w", list, err)
	}
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	runtime.LockOSThread()
	if err := unix.SchedSetaffinity(0, &set); err != nil {
		return fmt.Errorf("bind to CPUs %s: %w", list, err)
	}
	// An orphan would spin for ever.
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return fmt.Errorf("ask to die with the launcher: %w", err)
	}
	return fmt.Errorf("run %s: %w", args[0], unix.Exec(args[0], args, os.Environ()))
}

func cpuModel() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(value)
		}
	}
	return runtime.GOARCH
}
