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

// allowedCPUs returns the CPUs that this thread may use, ascending.
func allowedCPUs() ([]int, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, fmt.Errorf("read the allowed CPUs: %w", err)
	}
	var cpus []int
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}

// coreOf returns a name that is the same for the hardware threads of one core.
func coreOf(cpu int) string {
	siblings, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu))
	return string(siblings)
}

// place returns each rank's CPUs: one each, using every core before any core
// twice, or all of them if there are more ranks than CPUs.
func place(allowed []int, coreOf func(cpu int) string, ranks int) [][]int {
	if ranks > len(allowed) {
		return slices.Repeat([][]int{allowed}, ranks)
	}
	var first, later [][]int
	used := map[string]bool{}
	for _, cpu := range allowed {
		if core := coreOf(cpu); used[core] {
			later = append(later, []int{cpu})
		} else {
			first, used[core] = append(first, []int{cpu}), true
		}
	}
	return append(first, later...)[:ranks]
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
