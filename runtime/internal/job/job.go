// Package job finds this process's place among the ranks, from its launcher and the rank table.
package job

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/topo"
)

// Job is a config.Job whose Size is known.
type Job struct {
	config.Job
	// Host is the host that this rank counts as being on, or "" to detect it.
	Host string
}

// Find returns this process's job. It waits for a rank table that is not
// complete yet, for up to GOCCL_CONNECT_TIMEOUT.
func Find(ctx context.Context, values *config.Values) (Job, error) {
	launched, err := values.Job()
	if err != nil {
		return Job{}, err
	}
	job := Job{Job: launched, Host: config.Get(values, param.HostID)}
	file := config.Get(values, param.RankTableFile)
	setting, err := values.Lookup(string(param.RankTableFile))
	if err != nil {
		return Job{}, err
	}
	// An alias may be meant for another library, and a lone process needs no table.
	if file == "" || job.Size == 1 && setting.Source.Alias != "" {
		return job, nil
	}
	variable := cmp.Or(setting.Source.Alias, string(param.RankTableFile))

	ctx, cancel := context.WithTimeout(ctx, config.Get(values, param.ConnectTimeout))
	defer cancel()
	table, err := topo.ReadRankTable(ctx, file)
	if err == nil {
		err = job.check(file, len(table.Ranks))
	}
	if err != nil {
		return Job{}, fault.From(err).In("%s", variable)
	}
	job.adopt(table.Ranks, variable)
	return job, nil
}

// check compares the launcher's numbers with a table of n ranks.
func (j *Job) check(file string, n int) error {
	switch {
	case j.Launcher == "" && n > 1:
		return fault.New(errcode.InvalidArgument, "%s has %d ranks, but nothing says which this is; set %s or %s", file, n, tableLauncher().Rank, param.Rank)
	case j.Size != 0 && j.Size != n:
		return fault.New(errcode.InvalidArgument, "%s has %d ranks, but the launcher (%s) gives a size of %d", file, n, j.Launcher, j.Size)
	case j.Rank >= n:
		return fault.New(errcode.InvalidArgument, "%s has ranks 0 to %d, but the launcher (%s) gives rank %d", file, n-1, j.Launcher, j.Rank)
	}
	return nil
}

// adopt takes from the table what it knows. variable is the one that named it.
func (j *Job) adopt(ranks []topo.Rank, variable string) {
	server := ranks[j.Rank].Server
	j.Size, j.LocalSize, j.Host = len(ranks), 0, cmp.Or(j.Host, server)
	for r, other := range ranks {
		if r == j.Rank {
			j.LocalRank = j.LocalSize
		}
		if other.Server == server {
			j.LocalSize++
		}
	}
	first := ranks[0]
	if j.Address == "" && first.Address != "" {
		port := cmp.Or(first.Port, tableLauncher().FirstPort)
		j.Address, j.AddressFrom = net.JoinHostPort(first.Address, strconv.Itoa(port)), variable
	}
	// Jobs that run at once do not share a device.
	j.ID = cmp.Or(j.ID, fmt.Sprintf("table/%s/%d/%d", first.Server, first.Device, len(ranks)))
}

// tableLauncher returns the launcher that goes with rank tables.
func tableLauncher() param.Launcher {
	all := param.Launchers()
	return all[slices.IndexFunc(all, func(l param.Launcher) bool { return l.RankTable })]
}
