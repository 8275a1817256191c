// Package launch runs the ranks of one job, or of one part of a job, on this host.
//
// The launcher, which calls [Run], starts a second copy of its executable, the
// supervisor, in a session of its own. The supervisor starts the ranks, relays their
// output and adopts whatever they leave behind. Each of the two kills the
// whole job when the other dies, so SIGKILL leaves no orphan. If both are killed
// at once, the ranks die but their children may not. The supervisor shows in ps as
// goccl-keeper. Neither process creates a file.
//
// # Output
//
// A rank's standard output is a raw pseudo-terminal, or a pipe if there is none to be had.
// Its standard error is a pipe, and it has no controlling terminal. The output is relayed
// a line at a time, so that ranks never mix within a line. A carriage return also
// ends a line, a missing final newline is added, and a line over 16 MiB is split.
//
// # Failures
//
// The job's failure names the rank that failed first, and repeats the last line of
// its standard error or the first line of its panic. A rank that printed a goccl
// error with the code rank-failed, remote or aborted only noticed a failure, so it
// is named only if no other rank failed by itself.
//
// # Restarts
//
// A replacement has the rank, environment, CPUs and prefix of the failed process,
// whose process group is killed first. Only its GOCCL_RESTART_COUNT is one higher.
// Nothing is restarted if more ranks fail together than there are restarts left, if
// the job is already ending, or if a rank has finished, because Init and Grow need
// all ranks. If a rank finishes while a replacement waits at the rendezvous, the job
// fails with the replaced rank's status.
//
// A part of a job does not see ranks finish on other hosts, and sees a waiting
// replacement only if the rendezvous is on its own host. Otherwise a replacement
// that nobody admits fails after GOCCL_CONNECT_TIMEOUT.
//
// # PyTorch
//
// Ranks also get the variables that torchrun sets. The supervisor serves PyTorch's
// store, so that the store outlives rank 0. See package jobstore. It records there
// each rank that has ended and will not be replaced, so that no replacement waits for
// it. Nothing is restarted once the store is lost with the first host.
package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"time"

	"github.com/goccl/goccl/generated/tuning"
)

// These are the defaults of the fields of [Job].
const (
	DefaultGrace     = time.Duration(tuning.RunGrace)
	DefaultKillAfter = time.Duration(tuning.RunKillAfter)
)

// These exit statuses are the ones that shells use.
const (
	statusCannotRun  = 126
	statusNotFound   = 127
	statusSignalBase = 128
)

// Job says what to run.
type Job struct {
	Args      []string      // the program and its arguments
	Ranks     int           // how many copies to run
	Bind      bool          // give each rank its own share of the allowed CPUs
	NoPrefix  bool          // do not start each line of output with its rank
	NoPTY     bool          // make each rank's standard output a pipe
	Grace     time.Duration // from the first failure until the other ranks get SIGTERM
	KillAfter time.Duration // from a signal that ends the job until SIGKILL
	ID        string        // GOCCL_JOB_ID; if "", a whole job gets a new one and a part inherits the user's
	Part      *Part         // nil if these ranks are the whole job
	// ContinueAfterFailure lets the other ranks run to their end after a failure, unless they wait for the failed one at a rendezvous.
	ContinueAfterFailure bool
	// MaxRestarts is how many failed ranks may be replaced, in all.
	MaxRestarts int
	// ServeStore has the supervisor serve PyTorch's store, and point MASTER_ADDR and MASTER_PORT at it.
	ServeStore bool
}

// Failure is why a job failed.
type Failure struct {
	Status  int // what the launcher should exit with
	Message string
}

func (f *Failure) Error() string { return f.Message }

// Run runs job on this process's standard streams and environment, and returns
// once none of its processes is left. If the program cannot start or a rank
// fails for good, the error is a [*Failure]. The caller's main function must
// start with [ServeIfSupervisor].
func Run(job Job) error {
	if err := CheckRanks(job.Ranks); err != nil {
		return err
	}
	if job.Grace < 0 {
		return fmt.Errorf("--grace is %v, but must not be negative", job.Grace)
	}
	if job.KillAfter < 0 {
		return fmt.Errorf("--kill-after is %v, but must not be negative", job.KillAfter)
	}
	if job.MaxRestarts < 0 {
		return fmt.Errorf("--max-restarts is %d, but must not be negative", job.MaxRestarts)
	}
	if _, err := exec.LookPath(job.Args[0]); err != nil {
		return cannotRun(job.Args[0], err)
	}
	return runSupervisor(job)
}

// CheckRanks reports whether a job may have n ranks.
func CheckRanks(n int) error {
	if most := tuning.HostRanks.Value(); n < 1 || int64(n) > most {
		return fmt.Errorf("-n is %d, but the number of ranks must be from 1 to %d", n, most)
	}
	return nil
}

func cannotRun(program string, err error) *Failure {
	status := statusCannotRun
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		status = statusNotFound
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return &Failure{Status: status, Message: fmt.Sprintf("cannot run %q: %v", program, err)}
}
