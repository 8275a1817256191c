package launch

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/config"
)

// Part says which of a job's equal parts runs here.
type Part struct {
	Index, Count   int
	Address        string        // of the rendezvous
	Secret         []byte        // the job's, or nil if it has none
	ConnectTimeout time.Duration // how long the parts wait for each other
}

// first returns the lowest rank on this host.
func (j Job) first() int {
	if j.Part == nil {
		return 0
	}
	return j.Part.Index * j.Ranks
}

// size returns the number of ranks in all parts.
func (j Job) size() int {
	if j.Part == nil {
		return j.Ranks
	}
	return j.Part.Count * j.Ranks
}

// resolveID returns the job's id. A job on one host that has none gets a new one at each call.
func (j Job) resolveID() string {
	if j.Part == nil {
		return cmp.Or(j.ID, rand.Text())
	}
	return cmp.Or(j.ID, Inherited(param.JobID))
}

// variables returns goccl's environment variables that all ranks get. A job on one host gets a new token each time.
// It inherits the user's token instead if it has several parts, which cannot agree on a new one, or if a monitor
// may connect to it by address.
func (j Job) variables(jobID string) []string {
	env := []string{variable(param.Size, j.size()), variable(thisLauncher().LocalSize, j.Ranks), variable(param.JobID, jobID)}
	if j.Part == nil && Inherited(param.MonitorAddr) == "" {
		env = append(env, variable(param.Token, rand.Text()))
	}
	// A rank could not derive the address again, since MASTER_ADDR may now be that of the launcher's store.
	if j.Part != nil {
		env = append(env, variable(param.CommID, j.Part.Address))
	}
	if j.size() == 1 && isNested() {
		env = append(env, variable(thisLauncher().Nested, 1))
	}
	return env
}

// isNested reports whether another launcher may have started several copies of
// this one. A single rank cannot tell that from a launcher that runs inside this one.
func isNested() bool {
	job, err := inheritedValues().Job()
	return err != nil || job.Size != 1
}

// Inherited returns the value that the ranks will find for key. It logs nothing,
// and gives zero if any setting is bad: the ranks report that.
func Inherited[T any](key param.Key[T]) T { return config.Get(inheritedValues(), key) }

// inheritedValues returns nil if any setting is bad.
func inheritedValues() *config.Values {
	values, _ := config.Load(map[string]string{string(param.Debug): "NONE"})
	return values
}

// rankVariables returns goccl's environment variables for the rank with the given local number, which has been
// replaced the given number of times.
func (j Job) rankVariables(local, restartCount int) []string {
	launcher := thisLauncher()
	return []string{variable(param.Rank, j.first()+local), variable(launcher.LocalRank, local), variable(launcher.RestartCount, restartCount)}
}

func variable[Name ~string](name Name, value any) string { return fmt.Sprint(string(name), "=", value) }

// thisLauncher returns the spec's description of this launcher.
func thisLauncher() param.Launcher {
	all := param.Launchers()
	return all[slices.IndexFunc(all, func(l param.Launcher) bool { return l.Rank == string(param.Rank) })]
}
