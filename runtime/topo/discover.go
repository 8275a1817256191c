package topo

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/topo/internal/sysfs"
)

// Discover reads a host from the sys and proc folders in root, which is "/" for
// this one. What is missing or unreadable there is left out; it fails only if
// root is no directory, or is "/" on a system other than Linux.
func Discover(root string) (*Host, error) {
	if root == "/" && runtime.GOOS != "linux" {
		return nil, fmt.Errorf("discover the topology: %w: that takes Linux's /sys, and this is %s", errcode.Unsupported, runtime.GOOS)
	}
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return nil, fault.Invalidf("discover the topology: %q is not a directory", root)
	}
	return discover(sysfs.Dir(root)), nil
}

func discover(root sysfs.Dir) *Host {
	// Discovery spends its time in system calls, so the parts run in parallel. Each writes different fields of h.
	h := new(Host)
	var parts sync.WaitGroup
	parts.Go(func() { h.discoverPCI(root.Sub("sys/bus/pci/devices")) })
	parts.Go(func() {
		h.discoverInterfaces(root.Sub("sys/class/net"))
		h.discoverRDMA(root.Sub("sys/class/infiniband"))
	})
	h.discoverCPUs(root.Sub("sys/devices/system"))
	h.CPULimit = sysfs.CPULimit(root)
	parts.Wait()
	h.assignNodes()
	return h
}

func (h *Host) discoverCPUs(system sysfs.Dir) {
	cpus := system.List("cpu/online")
	for _, name := range system.Sub("node").Names("node") {
		if id, err := strconv.Atoi(name); err == nil {
			h.Nodes = append(h.Nodes, Node{id, system.List("node/node" + name + "/cpulist")})
		}
	}
	if len(h.Nodes) == 0 {
		h.Nodes = []Node{{CPUs: cpus}}
	}
	seen := make(map[int]bool, len(cpus))
	for _, cpu := range cpus {
		if seen[cpu] {
			continue
		}
		core := system.List("cpu/cpu" + strconv.Itoa(cpu) + "/topology/thread_siblings_list")
		if !slices.Contains(core, cpu) {
			core = []int{cpu}
		}
		for _, sibling := range core {
			seen[sibling] = true
		}
		h.Cores = append(h.Cores, core)
	}
	if len(cpus) == 0 {
		return
	}
	cachesOf := func(cpu int) sysfs.Dir { return system.Sub("cpu/cpu" + strconv.Itoa(cpu) + "/cache") }
	last := h.discoverCaches(cachesOf(cpus[0]))
	for _, cpu := range cpus {
		if last == "" || h.CacheOf([]int{cpu}) >= 0 {
			continue
		}
		sharers := cachesOf(cpu).List(last + "/shared_cpu_list")
		if slices.Contains(sharers, cpu) {
			h.LastCaches = append(h.LastCaches, sharers)
		}
	}
}

// discoverCaches fills in h.Caches from one CPU's cache folder. It returns the name of the last-level cache's
// subfolder, or "".
func (h *Host) discoverCaches(caches sysfs.Dir) (last string) {
	highest := -1
	for _, index := range caches.Names("index") {
		dir := caches.Sub("index" + index)
		// The kernel gives sizes in KiB, as in "32K".
		size := int64(sysfs.Leading(dir.Text("size"))) << 10
		if size > 0 && dir.Text("type") != "Instruction" {
			level := dir.Int("level", 0)
			h.Caches = append(h.Caches, Cache{level, size, len(dir.List("shared_cpu_list"))})
			if level > highest {
				highest, last = level, "index"+index
			}
		}
	}
	slices.SortStableFunc(h.Caches, func(a, b Cache) int { return cmp.Compare(a.Level, b.Level) })
	return last
}
