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
)

// ServeIfKeeper returns at once, unless [Run] started this process as a job's
// keeper: then it runs the job and exits.
func ServeIfKeeper() {
	if os.Args[0] != keeperName {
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
	k := keeper{running: map[int]*rank{}}
	if receive.Decode(&k.job) != nil {
		os.Exit(1)
	}
	signals := make(chan unix.Signal)
	go func() {
		for sig := unix.Signal(0); receive.Decode(&sig) == nil; {
			signals <- sig
		}
		close(signals)
	}()
	_ = gob.NewEncoder(control).Encode(outcome{k.run(signals)})
	os.Exit(0)
}

// keeper is one running job. Only the main goroutine uses it.
type keeper struct {
	job     Job
	env     []string // what all ranks get
	shares  [][]int  // each rank's CPUs; nil without binding
	out     *output
	running map[int]*rank // by process id, until reaped
	failed  []*rank       // not replaced, in the order they were reaped
	relays  sync.WaitGroup
	restarts

	terminate   <-chan time.Time // when to send SIGTERM; set by the first failure
	kill        <-chan time.Time // when to send SIGKILL
	outliving   bool             // a rank has failed for good, and the others go on
	ending      bool             // the keeper has begun to end the ranks
	interrupted bool             // SIGINT has been passed on
	suspended   bool             // the ranks have been stopped
}

// run returns when no process of the job is left. Closing signals means that
// the launcher is gone.
func (k *keeper) run(signals <-chan unix.Signal) *Failure {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	if err := k.start(); err != nil {
		killDescendants(nil)
		if failure, ok := errors.AsType[*Failure](err); ok {
			return failure
		}
		return &Failure{Status: 1, Message: err.Error()}
	}
	for len(k.running) > 0 || k.decide != nil {
		select {
		case <-exits:
			k.reap()
		case sig, ok := <-signals:
			if !ok {
				killDescendants(nil)
				return nil
			}
			k.pass(sig)
		case <-k.decide:
			k.replaceFailed()
		case <-k.watch:
			k.checkStranded()
		case <-k.terminate:
			k.ending = true
			k.say(fmt.Sprintf("ending the other ranks, since a rank has failed and --grace is %v", k.job.Grace))
			k.pass(unix.SIGTERM)
			k.pass(unix.SIGCONT)
		case <-k.kill:
			k.ending = true
			k.pass(unix.SIGKILL)
		}
	}
	k.drain(signals)
	return blame(k.failed, k.finished)
}

func (k *keeper) start() error {
	if err := adoptOrphans(); err != nil {
		return err
	}
	if k.job.Bind {
		cores, err := allowedCores()
		if err != nil {
			return err
		}
		k.shares = share(cores, k.job.Ranks)
	}
	k.env, k.out = k.job.variables(), newOutput(k.job)
	for local := range k.job.Ranks {
		if err := k.startRank(&rank{number: k.job.first() + local}); err != nil {
			return err
		}
	}
	return nil
}

func (k *keeper) startRank(r *rank) error {
	number, local := r.number, r.number-k.job.first()
	stdout, err := k.pipe(func(from *os.File) { k.out.relay(os.Stdout, from, number, nil) })
	if err != nil {
		return fmt.Errorf("start rank %d: %w", number, err)
	}
	defer stdout.Close()
	stderr, err := k.pipe(func(from *os.File) { k.out.relay(os.Stderr, from, number, r.note) })
	if err != nil {
		return fmt.Errorf("start rank %d: %w", number, err)
	}
	defer stderr.Close()

	cmd := exec.Command(k.job.Args[0], k.job.Args[1:]...)
	cmd.Env = slices.Concat(os.Environ(), k.env, k.job.rankVariables(local))
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if local == 0 {
		cmd.Stdin = os.Stdin
	}
	cmd.SysProcAttr = &unix.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}
	if k.shares != nil {
		cpus := k.shares[local]
		restore, err := bindThread(cpus)
		if err != nil {
			return fmt.Errorf("bind rank %d to CPUs %v: %w", number, cpus, err)
		}
		defer restore()
	}
	if err := cmd.Start(); err != nil {
		return cannotRun(k.job.Args[0], err)
	}
	r.pid = cmd.Process.Pid
	k.running[r.pid] = r
	return cmd.Process.Release()
}

// pipe returns the writing end of a pipe that relay reads. The pipe breaks when
// relay returns, so a rank sees that the launcher's output has been closed.
func (k *keeper) pipe(relay func(from *os.File)) (*os.File, error) {
	from, to, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	k.relays.Go(func() {
		defer from.Close()
		relay(from)
	})
	return to, nil
}

// pass sends sig to the process group of each running rank.
func (k *keeper) pass(sig unix.Signal) {
	switch {
	case sig == unix.SIGTSTP: // which a rank might not obey outside a terminal's session
		sig, k.suspended = unix.SIGSTOP, true
	case sig == unix.SIGCONT:
		k.suspended = false
	case sig == unix.SIGINT && k.interrupted:
		sig = unix.SIGKILL
	case endsJob(sig):
		k.interrupted = k.interrupted || sig == unix.SIGINT
		if k.kill == nil {
			k.kill = time.After(k.job.KillAfter)
		}
	}
	for pid := range k.running {
		if unix.Kill(-pid, sig) != nil || sig == unix.SIGKILL {
			_ = unix.Kill(pid, sig) // the rank may have left its group
		}
	}
}

func endsJob(sig unix.Signal) bool {
	return sig == unix.SIGINT || sig == unix.SIGTERM || sig == unix.SIGHUP || sig == unix.SIGQUIT
}

// reap collects every child that has ended, adopted ones included.
func (k *keeper) reap() {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if err != nil || pid == 0 {
			return
		}
		r := k.running[pid]
		delete(k.running, pid)
		if r == nil {
			continue
		}
		if status.ExitStatus() == 0 {
			k.succeeded(r)
			continue
		}
		if len(k.failed) == 0 {
			k.firstFailure(r)
		}
		r.ended = k.ending
		r.status = status.ExitStatus()
		if status.Signaled() {
			r.status = statusSignalBase + int(status.Signal())
			r.signal = signalName(status.Signal())
		}
		k.failed = append(k.failed, r)
	}
}

func (k *keeper) firstFailure(r *rank) {
	r.early = true
	for pid, other := range k.running {
		other.early = isExiting(pid)
	}
	if k.used < k.job.MaxRestarts {
		k.decide = time.After(restartDelay)
	} else {
		k.giveUp(r)
	}
}

// giveUp leaves a failure as it is. The others go on without the rank, or get the grace.
func (k *keeper) giveUp(failed *rank) {
	if !k.job.Outlive {
		k.startGrace()
	} else if k.kill == nil && len(k.running) > 0 {
		k.say(fmt.Sprintf("rank %d has failed; recovery is on, so the others are left running", failed.number))
		k.outliving, k.watch = true, time.After(watchInterval)
	}
}

func (k *keeper) startGrace() {
	// Ranks that were told to end have until the SIGKILL that is already due.
	if k.kill == nil {
		k.terminate = time.After(k.job.Grace)
	}
}

func signalName(sig unix.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return name
	}
	return "signal " + strconv.Itoa(int(sig))
}

// drain kills what the ranks left running and waits for the last output. A
// process that holds a rank's output, such as a filter, first gets the grace.
func (k *keeper) drain(signals <-chan unix.Signal) {
	relayed := make(chan struct{})
	go func() {
		k.relays.Wait()
		close(relayed)
	}()
	defer killDescendants(nil)
	grace := time.After(k.job.Grace)
	for {
		select {
		case <-relayed:
			return
		case <-grace:
			killDescendants(nil)
		case sig, ok := <-signals:
			if !ok || endsJob(sig) {
				return
			}
		}
	}
}
