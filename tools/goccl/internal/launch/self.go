package launch

import (
	"fmt"
	"os"
	"slices"

	"github.com/goccl/goccl/runtime/config"
)

// InJob reports whether a launcher started this process, and refuses an -n or --bind that contradicts it.
func InJob(ranks int, ranksGiven, bind bool) (bool, error) {
	values, err := config.Load(nil)
	if err != nil {
		return false, err
	}
	job, err := values.Job()
	switch {
	case err != nil || job.Launcher == "":
		return false, err
	case ranksGiven && job.Size == 0:
		return false, fmt.Errorf("-n is for ranks that this command starts; the launcher (%s) has a rank table instead", job.Launcher)
	case ranksGiven && ranks != job.Size:
		return false, fmt.Errorf("-n is %d, but the launcher (%s) started %d ranks", ranks, job.Launcher, job.Size)
	case bind && !ranksGiven:
		return false, fmt.Errorf("--bind is for the ranks that -n starts; ask the launcher (%s) to bind its own", job.Launcher)
	}
	return true, nil
}

// RunSelf runs this command line again once for each rank, with --ranks and the given flags.
func RunSelf(ranks int, bind bool, flags ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// Such a command takes no arguments, so a "--" can only come last.
	given := os.Args[1:]
	if i := len(given) - 1; i >= 0 && given[i] == "--" {
		given = given[:i]
	}
	return Run(Job{
		Args:      slices.Concat([]string{self}, given, flags, []string{fmt.Sprint("--ranks=", ranks)}),
		Ranks:     ranks,
		Bind:      bind,
		NoPrefix:  true,
		NoPTY:     true,
		Grace:     DefaultGrace,
		KillAfter: DefaultKillAfter,
	})
}
