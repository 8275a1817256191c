package doctorcmd

import (
	"fmt"
	"slices"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/tools/goccl/internal/words"
)

// host is one host of a job.
type host struct {
	Name       string  `json:"name"`
	Ranks      []int   `json:"ranks"`
	Interfaces []iface `json:"interfaces,omitempty"` // by which it is connected to others
}

// summary is what a host's first rank tells rank 0.
type summary struct {
	host
	Traits   traits
	Findings []finding
}

// summarize combines the facts of one host's ranks. The host has local ranks, and the job has size. all holds
// the facts of all local ranks, or only of this one.
func (d *doctor) summarize(all []facts, local, size int) summary {
	alone := d.settings.job.Launcher == ""
	if alone {
		local, size = d.ranks, d.ranks
	}
	s := summary{host: host{Name: all[0].Host}, Traits: traits{}}
	add := func(f finding, ranks ...int) {
		f.Ranks = ranks
		s.Findings = append(s.Findings, f)
	}
	cpus, containers := map[int]bool{}, map[string]int{}
	for _, f := range all {
		s.Ranks = append(s.Ranks, f.Rank)
		containers[f.Container]++
		for _, cpu := range f.CPUs {
			cpus[cpu] = true
		}
		for name, value := range f.Traits {
			s.Traits.add(name, value, f.Rank)
		}
		for _, i := range f.Interfaces {
			if !slices.ContainsFunc(s.Interfaces, func(known iface) bool { return known.Name == i.Name }) {
				s.Interfaces = append(s.Interfaces, i)
			}
		}
	}
	sockets := 1
	if d.settings.values != nil {
		sockets = int(config.Get(d.settings.values, param.SocketsPerPeer))
	}
	for _, f := range all {
		for _, found := range f.Findings {
			add(found, f.Rank)
		}
		add(checkDescriptors(f.Descriptors, local, max(size, local), sockets, all[0].Rank == 0), f.Rank)
		// A rank by itself cannot tell which CPUs its launcher gave the others.
		if alone {
			add(checkCores(len(cpus), local, f.Quota, local), f.Rank)
		} else if len(all) == local {
			add(checkCores(len(cpus), local, f.Quota, containers[f.Container]), f.Rank)
		}
	}
	if ports := d.settings.ports(); ports > 0 && ports < local {
		add(settingsCheck.problem(levelWarning, "widen it to a port for each rank of a host",
			"%s has %s for %d ranks, which fails a job across hosts", param.PortRange, words.Counted(ports, "port"), local), s.Ranks...)
	}
	s.Findings = merge(s.Findings)
	return s
}

// checkCores checks that a host's ranks have enough CPUs. quota is a cgroup's limit in CPUs, and sharers is the
// number of ranks in that cgroup.
func checkCores(cpus, ranks int, quota float64, sharers int) finding {
	switch {
	case quota > 0 && quota < float64(sharers) && quota < float64(cpus):
		return coresCheck.problem(levelWarning, fmt.Sprintf("raise the container's CPU limit to %d, or run fewer ranks in it", sharers),
			"a CPU quota of %.3g for %s: all ranks wait whenever it runs out", quota, words.Counted(sharers, "rank"))
	case cpus < ranks:
		return coresCheck.problem(levelWarning, "run fewer ranks on the host, or let the launcher give them more CPUs",
			"%d ranks take turns on %s", ranks, words.Counted(cpus, "CPU"))
	case quota > 0:
		return coresCheck.ok("%s and a quota of %.3g for %s", words.Counted(cpus, "CPU"), quota, words.Counted(ranks, "rank"))
	}
	return coresCheck.ok("%s for %s", words.Counted(cpus, "CPU"), words.Counted(ranks, "rank"))
}

// checkDescriptors checks the limit on open files. The job has size ranks, of which local are on this host, and
// opens the given number of sockets to each TCP peer. serves says whether this host serves the rendezvous.
func checkDescriptors(limit uint64, local, size, sockets int, serves bool) finding {
	const own, program = 12, 128 // the Go runtime's descriptors, and room for the program's
	// Each local peer takes a socket and a pidfd. The rendezvous takes a socket for each rank,
	// but closes them before the pidfds are opened.
	least := own + 2*(local-1)
	if serves {
		least = own + local - 1 + size
	}
	// A TCP peer takes a control connection, and sockets for collectives and for sends.
	most := least + (size-local)*(1+2*sockets) + program
	fix := fmt.Sprintf("raise the hard limit to %d or more: ulimit -n, LimitNOFILE or docker's --ulimit nofile", max(2*most, 4096))
	switch {
	case limit < uint64(least):
		return descriptorsCheck.problem(levelError, fix, "the limit is %d, and init needs about %d for %s", limit, least, words.Counted(size, "rank"))
	case limit < uint64(most):
		return descriptorsCheck.problem(levelWarning, fix, "the limit is %d, and a program of %s may need %d", limit, words.Counted(size, "rank"), most)
	}
	return descriptorsCheck.ok("the limit is %d", limit)
}
