//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/sim"
	"github.com/goccl/goccl/testsuite/internal/netns"
)

// rendezvousPort is free, since the hosts are new.
const rendezvousPort = 29600

// tcpPeer is the one MPI that can be held to plain TCP.
const tcpPeer = "openmpi"

// openMPIOnTCP overrides Open MPI's other settings.
var openMPIOnTCP = []string{"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=lo"}

// network is what the ranks talk over, if not just shared memory.
type network struct {
	TCP   bool `json:"tcp,omitzero"`   // also between the ranks of one host
	Hosts int  `json:"hosts,omitzero"` // network namespaces, each with a run of the ranks
	Rate  int  `json:"rate_mbit,omitzero"`
}

func (n network) String() string {
	var parts []string
	if n.Hosts > 0 {
		parts = append(parts, fmt.Sprint(n.Hosts, " hosts as network namespaces"))
	}
	if n.Rate > 0 {
		parts = append(parts, fmt.Sprint("links of ", n.Rate, " Mbit/s"))
	}
	if n.TCP {
		parts = append(parts, "TCP within a host")
	}
	return strings.Join(parts, ", ")
}

// narrowToNetwork checks the flags about the network and the algorithms, and adapts the defaults to them.
func (f *flags) narrowToNetwork(given func(flag string) bool) error {
	switch {
	case f.Hosts < 0 || f.Hosts > f.ranks:
		return fmt.Errorf("--hosts is %d, but must be from 1 to the number of ranks", f.Hosts)
	case f.Rate < 0 || f.Rate > 0 && f.Hosts < 2:
		return errors.New("--rate takes a positive number, and --hosts of 2 or more")
	case f.forced && given("group"):
		return errors.New("--algorithms and --group exclude each other")
	case f.forced && (len(f.collectives) != 1 || len(algorithmsOf(f.collectives[0])) == 0):
		return errors.New("--algorithms needs --collectives to name one that has several")
	case f.Hosts > 0 || f.forced:
		if given("peers") && !slices.Equal(f.peers, []string{"none"}) {
			return errors.New("--hosts and --algorithms time goccl alone, so they take no --peers")
		}
		f.peers = []string{"none"}
	case f.TCP && !given("peers") && !given("group"):
		f.peers = []string{tcpPeer}
	case f.TCP && given("peers") && slices.ContainsFunc(f.peers, func(p string) bool { return p != tcpPeer && p != "none" }):
		return fmt.Errorf("--tcp compares only with %s", tcpPeer)
	}
	return nil
}

func algorithmsOf(collective string) []tuning.Algorithm {
	c, ok := tuning.ParseCollective(collective)
	if !ok {
		return nil
	}
	return c.Algorithms()
}

// connect makes the hosts, if there are to be any, and returns what removes them.
func (b *bench) connect() (remove func(), err error) {
	if b.Hosts == 0 {
		return func() {}, nil
	}
	made, err := netns.New(slices.Repeat([]netns.Spec{{Rate: int64(b.Rate) * 1e6}}, b.Hosts)...)
	if err != nil {
		return nil, fmt.Errorf("--hosts needs root and iproute2: %w", err)
	}
	b.hosts = made.Hosts
	return made.Close, nil
}

// hostOf gives each host a run of ranks.
func (n network) hostOf(rank, ranks int) int { return rank * n.Hosts / ranks }

// networkSettings returns the variables that put goccl's ranks on the network.
func (b *bench) networkSettings() (env []string) {
	if b.TCP {
		env = append(env, string(param.SHMDisable)+"=true")
	}
	if len(b.hosts) > 0 {
		env = append(env, string(param.CommID)+"="+b.hosts[0].Address(rendezvousPort))
	}
	return env
}

// linkTime returns the microseconds in which a link could carry the least that
// an all-reduce must send out of each host, if packets had no headers; or 0.
func (n network) linkTime(collective string, size int) float64 {
	if collective != "allreduce" || n.Rate == 0 {
		return 0
	}
	return float64(size) * 8 * 2 * float64(n.Hosts-1) / float64(n.Hosts) / float64(n.Rate)
}

// tbfEfficiency is the payload's share of what tc tbf counts of a full packet, at an MTU of 1500.
const tbfEfficiency = 1448.0 / 1514

// simulate adds to a comparison of algorithms on limited links what package sim says of each.
func (r *report) simulate(ctx context.Context) error {
	cluster := sim.Cluster{Speed: int64(r.Network.Rate) * 1e6, Efficiency: tbfEfficiency}
	for rank := range r.Ranks {
		cluster.Hosts = append(cluster.Hosts, r.Network.hostOf(rank, r.Ranks))
	}
	c := r.Collectives[0]
	collective, _ := tuning.ParseCollective(c.Name)
	for _, t := range c.Tables {
		for i := range t.Results {
			res := &t.Results[i]
			all, err := sim.Run(ctx, cluster, sim.Sweep{Collective: collective, Sizes: []int64{int64(res.Size)}, Slow: true})
			if err != nil {
				return err
			}
			res.Simulated = map[string]float64{}
			for _, s := range all {
				res.Simulated[s.Algorithm.String()] = s.Time.Seconds() * 1e6
			}
		}
	}
	return nil
}
