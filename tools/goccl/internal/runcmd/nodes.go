package runcmd

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
	"github.com/goccl/goccl/tools/goccl/internal/launch"
)

// nodeFlags make the ranks one part of a job.
type nodeFlags struct {
	launch.Part
	// These fields come from the environment. checkRendezvous sets them.
	hasJobID     bool
	launcherName string // the name that an outer launcher has given the job, or ""
}

// torchrunNames map torchrun's flags to those that mean the same.
var torchrunNames = map[string]string{"nproc-per-node": "ranks", "rdzv-endpoint": "rendezvous", "rdzv-id": "job-id"}

func (n *nodeFlags) define(flags *pflag.FlagSet) {
	flags.IntVar(&n.Count, "nnodes", 1, "number of hosts, each of which runs -n ranks")
	flags.IntVar(&n.Index, "node-rank", 0, "this host's number, from 0 (required with --nnodes)")
	flags.StringVar(&n.Address, "rendezvous", "", "a free `host:port` on host 0, where the ranks meet (default: from GOCCL_COMM_ID, MASTER_ADDR or Slurm)")
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		name = strings.ReplaceAll(name, "_", "-")
		return pflag.NormalizedName(cmp.Or(torchrunNames[name], name))
	})
}

// part checks the flags, and returns nil if the job has only one part.
func (n *nodeFlags) part(ranks int, indexGiven bool) (*launch.Part, error) {
	if err := launch.CheckRanks(ranks); err != nil {
		return nil, err
	}
	most := math.MaxInt32 / ranks
	switch {
	case n.Count < 1 || n.Count > most:
		return nil, fmt.Errorf("--nnodes is %d, but must be from 1 to %d", n.Count, most)
	case n.Index < 0 || n.Index >= n.Count:
		return nil, fmt.Errorf("--node-rank is %d, but with --nnodes %d it must be from 0 to %d", n.Index, n.Count, n.Count-1)
	case n.Count == 1:
		return nil, nil
	case !indexGiven:
		return nil, fmt.Errorf("say which part this is: add --node-rank, from 0 to %d", n.Count-1)
	}
	return &n.Part, n.checkRendezvous(ranks)
}

// defaultJobID derives a job id from the command, which keeps apart jobs that have the same secret and address.
// It returns "" if the user has set GOCCL_JOB_ID.
func (n *nodeFlags) defaultJobID(command []string) string {
	if n.hasJobID {
		return ""
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q", n.launcherName, command))
	return fmt.Sprintf("command-%x", digest[:8])
}

// checkRendezvous returns an error if the ranks could not reach a rendezvous, so that the user sees it once and
// before any rank starts. It completes the part with what the environment says.
func (n *nodeFlags) checkRendezvous(ranks int) error {
	options := map[string]string{string(param.Rank): strconv.Itoa(n.Index * ranks), string(param.Size): strconv.Itoa(n.Count * ranks)}
	if n.Address != "" {
		options[string(param.CommID)] = n.Address
		if _, _, err := net.SplitHostPort(n.Address); err != nil {
			return fmt.Errorf("--rendezvous is %q, but must be a host and a port, as in node0:29600", n.Address)
		}
	}
	values, err := config.Load(options)
	if err != nil {
		return err
	}
	job, err := values.Job()
	if err != nil {
		return err
	}
	n.hasJobID = values.IsSet(string(param.JobID))
	n.launcherName = job.Name
	if job.Address == "" {
		return fmt.Errorf("the parts have nowhere to meet: add --rendezvous HOST:PORT with the host of --node-rank 0, or set %s", param.CommID)
	}
	secret, err := values.Secret()
	if err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(job.Address)
	if secret == nil && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return fmt.Errorf("a job across hosts needs a secret: set %s to one long random string on all hosts, or write it to %s",
			param.Token, config.Get(values, param.TokenFile))
	}
	n.Address, n.Secret = job.Address, secret
	n.ConnectTimeout = config.Get(values, param.ConnectTimeout)
	return nil
}
