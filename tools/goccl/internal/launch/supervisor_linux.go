package launch

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/tools/goccl/internal/jobstore"
)

// ServeIfSupervisor returns at once, unless [Run] started this process as a job's
// supervisor: then it runs the job and exits.
func ServeIfSupervisor() {
	if os.Args[0] != supervisorName {
		return
	}
	// A rank inherits its CPUs from the thread that starts it, and is killed
	// when that thread ends.
	runtime.LockOSThread()
	// Signals count only when they come through the launcher. They are caught
	// and dropped, because ranks would inherit ignoring them.
	signal.Notify(catchSignals(), unix.SIGPIPE)

	unix.CloseOnExec(controlFD)
	control := os.NewFile(controlFD, "control")
	receive := gob.NewDecoder(control)
	s := supervisor{running: map[int]*rank{}, hangUps: make(chan hangUp)}
	if receive.Decode(&s.job) != nil {
		os.Exit(1)
	}
	signals := make(chan unix.Signal)
	go func() {
		defer close(signals)
		for {
			var sig unix.Signal
			if receive.Decode(&sig) != nil {
				return
			}
			signals <- sig
		}
	}()
	_ = gob.NewEncoder(control).Encode(outcome{s.run(signals)})
	os.Exit(0)
}

// supervisor runs the ranks of one job. Only the main goroutine uses it.
type supervisor struct {
	job        Job
	env        []string // the variables that all ranks get
	shares     [][]int  // each rank's CPUs; nil without binding
	out        *output
	running    map[int]*rank // by process id, until reaped
	failed     []*rank       // the failed ranks that were not replaced, in the order they were reaped
	relays     sync.WaitGroup
	hangUps    chan hangUp     // from the relays
	store      *jobstore.Store // nil unless the supervisor serves PyTorch's store
	turnedAway <-chan struct{} // from the store
	restarts

	terminateTimer <-chan time.Time // when to send SIGTERM; set by the first failure
	killTimer      <-chan time.Time // when to send SIGKILL
	continuing     bool             // a rank has failed for good, and the others go on
	ending         bool             // the supervisor has begun to end the ranks
	signaled       bool             // the launcher has got a signal that ends the job, or is gone
	interrupted    bool             // SIGINT has been passed on
	suspended      bool             // the ranks have been stopped
}

// run returns when no process of the job is left. Closing signals means that
// the launcher is gone.
func (s *supervisor) run(signals <-chan unix.Signal) *Failure {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	if err := s.start(); err != nil {
		killDescendants(nil)
		if failure, ok := errors.AsType[*Failure](err); ok {
			return failure
		}
		return &Failure{Status: 1, Message: err.Error()}
	}
	for len(s.running) > 0 || s.restartTimer != nil {
		select {
		case <-exits:
			s.reap()
		case sig, ok := <-signals:
			if !ok {
				killDescendants(nil)
				return nil
			}
			s.signaled = s.signaled || endsJob(sig)
			s.signalRanks(sig)
		case h := <-s.hangUps:
			s.hangUp(h)
		case <-s.restartTimer:
			s.replaceFailed()
		case <-s.turnedAway:
			s.endIfReplacing()
		case <-s.checkTimer:
			s.checkStranded()
		case <-s.terminateTimer:
			s.ending = true
			s.notify(fmt.Sprintf("ending the other ranks, since a rank has failed and --grace is %v", s.job.Grace))
			s.signalRanks(unix.SIGTERM)
			s.signalRanks(unix.SIGCONT)
		case <-s.killTimer:
			s.ending = true
			s.signalRanks(unix.SIGKILL)
		}
	}
	s.drain(signals)
	s.closeStore(signals)
	return blame(s.failed, s.finished)
}

func (s *supervisor) start() error {
	if err := adoptOrphans(); err != nil {
		return err
	}
	if s.job.Bind {
		cores, err := allowedCores()
		if err != nil {
			return err
		}
		s.shares = divideCores(cores, s.job.Ranks)
	}
	s.out = newOutput(s.job)
	jobID := s.job.resolveID()
	store := s.openStore(jobID)
	s.env = slices.Concat(s.job.variables(jobID), s.job.pytorchVariables(jobID, store))
	for local := range s.job.Ranks {
		if err := s.startRank(&rank{number: s.job.first() + local}); err != nil {
			return err
		}
	}
	return nil
}

func (s *supervisor) startRank(r *rank) error {
	number, local := r.number, r.number-s.job.first()
	stdout, terminalEnv, err := s.openStdout(r)
	if err != nil {
		return fmt.Errorf("start rank %d: %w", number, err)
	}
	defer stdout.Close()
	stderr, err := s.pipe(func(from *os.File) { s.out.relay(os.Stderr, from, number, r.observe) })
	if err != nil {
		return fmt.Errorf("start rank %d: %w", number, err)
	}
	defer stderr.Close()

	cmd := exec.Command(s.job.Args[0], s.job.Args[1:]...)
	cmd.Env = slices.Concat(os.Environ(), terminalEnv, s.env, s.job.rankVariables(local, r.restartCount), s.job.pytorchRankVariables(local))
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if local == 0 {
		cmd.Stdin = os.Stdin
	}
	cmd.SysProcAttr = &unix.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}
	if s.shares != nil {
		cpus := s.shares[local]
		restore, err := bindThread(cpus)
		if err != nil {
			return fmt.Errorf("bind rank %d to CPUs %v: %w", number, cpus, err)
		}
		defer restore()
	}
	if err := cmd.Start(); err != nil {
		return cannotRun(s.job.Args[0], err)
	}
	r.pid = cmd.Process.Pid
	s.running[r.pid] = r
	return cmd.Process.Release()
}

// pipe returns the writing end of a pipe that relay reads. The pipe breaks when
// relay returns, so a rank sees that the launcher's output has been closed.
func (s *supervisor) pipe(relay func(from *os.File)) (*os.File, error) {
	from, to, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.relays.Go(func() {
		defer from.Close()
		relay(from)
	})
	return to, nil
}

// signalRanks sends sig to the process group of each running rank.
func (s *supervisor) signalRanks(sig unix.Signal) {
	switch {
	case sig == unix.SIGTSTP: // a rank outside a terminal's session might ignore it
		sig, s.suspended = unix.SIGSTOP, true
	case sig == unix.SIGCONT:
		s.suspended = false
	case sig == unix.SIGINT && s.interrupted:
		sig = unix.SIGKILL
	case endsJob(sig):
		s.interrupted = s.interrupted || sig == unix.SIGINT
		if s.killTimer == nil {
			s.killTimer = time.After(s.job.KillAfter)
		}
	}
	for pid := range s.running {
		if unix.Kill(-pid, sig) != nil || sig == unix.SIGKILL {
			_ = unix.Kill(pid, sig) // the rank may have left its group
		}
	}
}

func endsJob(sig unix.Signal) bool {
	return sig == unix.SIGINT || sig == unix.SIGTERM || sig == unix.SIGHUP || sig == unix.SIGQUIT
}

// reap collects every child that has ended, adopted ones included.
func (s *supervisor) reap() {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if err != nil || pid == 0 {
			return
		}
		r := s.running[pid]
		delete(s.running, pid)
		if r == nil {
			continue
		}
		if status.ExitStatus() == 0 {
			s.succeeded(r)
			s.recordEnd(r)
			continue
		}
		if len(s.failed) == 0 {
			s.firstFailure(r)
		}
		r.terminated = s.ending
		r.status = status.ExitStatus()
		if status.Signaled() {
			r.status = statusSignalBase + int(status.Signal())
			r.signal = signalName(status.Signal())
		}
		s.failed = append(s.failed, r)
		if s.restartTimer == nil {
			s.recordEnd(r)
		}
	}
}

func (s *supervisor) firstFailure(r *rank) {
	r.exitedEarly = true
	for pid, other := range s.running {
		other.exitedEarly = isExiting(pid)
	}
	if s.used < s.job.MaxRestarts {
		s.restartTimer = time.After(restartDelay)
	} else {
		s.giveUp(r)
	}
}

// giveUp handles a failure that will not be repaired by a restart. The other ranks either go on without the
// failed one, or are ended after the grace period.
func (s *supervisor) giveUp(failed *rank) {
	if !s.job.ContinueAfterFailure {
		s.startGrace()
	} else if s.killTimer == nil && len(s.running) > 0 {
		s.notify(fmt.Sprintf("rank %d has failed; recovery is on, so the others are left running", failed.number))
		s.continuing, s.checkTimer = true, time.After(checkInterval)
	}
}

func (s *supervisor) startGrace() {
	// Ranks that were told to end have until the SIGKILL that is already due.
	if s.killTimer == nil {
		s.terminateTimer = time.After(s.job.Grace)
	}
}

func signalName(sig unix.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return name
	}
	return "signal " + strconv.Itoa(int(sig))
}

// drain kills the processes that the ranks left running, and waits for the last output. A process that still
// holds a rank's output open, such as a filter, is killed only after the grace period.
func (s *supervisor) drain(signals <-chan unix.Signal) {
	relayed := make(chan struct{})
	go func() {
		s.relays.Wait()
		close(relayed)
	}()
	defer killDescendants(nil)
	grace := time.After(s.job.Grace)
	for {
		select {
		case <-relayed:
			return
		case h := <-s.hangUps:
			s.hangUp(h)
		case <-grace:
			killDescendants(nil)
		case sig, ok := <-signals:
			if !ok || endsJob(sig) {
				s.signaled = true
				return
			}
		}
	}
}
