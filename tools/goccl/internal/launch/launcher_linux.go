package launch

import (
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"os/signal"

	"golang.org/x/sys/unix"
)

// The launcher sends the supervisor a Job and then signal numbers over the control
// socket, and the supervisor answers with one outcome.
const (
	supervisorName = "goccl-keeper" // the supervisor's argv[0]
	controlFD      = 3
)

type outcome struct {
	Failure *Failure // nil if every rank succeeded
}

// catchSignals delivers the signals that are passed on to the ranks.
func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT)
	if !signal.Ignored(unix.SIGHUP) { // as it is under nohup
		signal.Notify(signals, unix.SIGHUP)
	}
	return signals
}

func runSupervisor(job Job) error {
	signals := catchSignals()
	defer signal.Stop(signals)
	if err := adoptOrphans(); err != nil {
		return err
	}
	// A shell that execs the launcher hands over children that are not the job's.
	inherited := children()

	supervisor, control, err := startSupervisor()
	if err != nil {
		return fmt.Errorf("start the job's supervisor: %w", err)
	}
	defer control.Close()

	var result outcome
	answered := make(chan error, 1)
	go func() { answered <- gob.NewDecoder(control).Decode(&result) }()

	// A send fails only if the supervisor is gone, which the missing answer shows.
	send := gob.NewEncoder(control)
	_ = send.Encode(job)
	for {
		select {
		case sig := <-signals:
			_ = send.Encode(sig.(unix.Signal))
			if sig == unix.SIGTSTP {
				_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
			}
		case err := <-answered:
			_ = supervisor.Wait()
			if err != nil {
				killDescendants(inherited)
				return fmt.Errorf("the job's supervisor ended early (%v), so the ranks were killed", supervisor.ProcessState)
			}
			if result.Failure != nil {
				return result.Failure
			}
			return nil
		}
	}
}

func startSupervisor() (supervisor *exec.Cmd, control *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	control, childEnd := os.NewFile(uintptr(fds[0]), "control"), os.NewFile(uintptr(fds[1]), "control")
	defer childEnd.Close()
	supervisor = &exec.Cmd{
		Path:       "/proc/self/exe",
		Args:       []string{supervisorName},
		Stdin:      os.Stdin,
		Stdout:     os.Stdout,
		Stderr:     os.Stderr,
		ExtraFiles: []*os.File{childEnd},
		// In its own session the supervisor survives a kill of the launcher's process
		// group, and the ranks get a terminal's signals once, not twice.
		SysProcAttr: &unix.SysProcAttr{Setsid: true},
	}
	if err := supervisor.Start(); err != nil {
		control.Close()
		return nil, nil, err
	}
	return supervisor, control, nil
}
