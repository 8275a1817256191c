package launch

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A hangUp asks the supervisor to end a rank that writes to a pseudo-terminal whose output has nowhere to go.
type hangUp struct {
	rank   *rank
	master *os.File
}

// openStdout returns what is to be a rank's standard output, with the environment variables that go with it.
// That is a pseudo-terminal if possible, because C and Python keep what they print to a pipe in a buffer.
func (s *supervisor) openStdout(r *rank) (stdout *os.File, env []string, err error) {
	relay := func(from *os.File) bool { return s.out.relay(os.Stdout, from, r.number, nil) }
	if !s.job.NoPTY {
		master, slave, err := openPTY(len(s.out.prefix(r.number)))
		if err == nil {
			s.relays.Go(func() { s.relayPTY(r, master, relay) })
			return slave, terminalVariables(), nil
		}
		s.job.NoPTY = true
		s.notify(fmt.Sprintf("no pseudo-terminal for rank %d (%v), so output may come late; --no-pty hides this note", r.number, err))
	}
	stdout, err = s.pipe(func(from *os.File) { relay(from) })
	return stdout, nil, err
}

// terminalVariables keeps colours and cursor movements out of output that ends in a file or a pipe.
func terminalVariables() []string {
	if term.IsTerminal(unix.Stdout) {
		return nil
	}
	return []string{"TERM=dumb"}
}

// relayPTY runs relay, and has master closed. If the launcher's output has failed, the rank's next write ends the
// rank, as it would on a pipe. A closed pseudo-terminal alone gives only an error, which most programs ignore.
func (s *supervisor) relayPTY(r *rank, master *os.File, relay func(from *os.File) bool) {
	if !relay(master) {
		if n, _ := master.Read(make([]byte, 1)); n > 0 {
			s.hangUps <- hangUp{r, master}
			return
		}
	}
	master.Close()
}

// hangUp sends SIGHUP after SIGPIPE, because Go and Python ignore a SIGPIPE that no write has caused.
func (s *supervisor) hangUp(h hangUp) {
	if pid := h.rank.pid; s.running[pid] == h.rank {
		_ = unix.Kill(-pid, unix.SIGPIPE)
		_ = unix.Kill(-pid, unix.SIGHUP)
	}
	h.master.Close()
}

// openPTY returns the two ends of a new pseudo-terminal that passes bytes on unchanged. If the launcher's output
// is a terminal, the new one has its size, less margin columns. It becomes nobody's controlling terminal.
func openPTY(margin int) (_, slave *os.File, err error) {
	const flags = unix.O_NOCTTY | unix.O_CLOEXEC
	// Go reads a file that does not block without tying up a thread.
	masterFD, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NONBLOCK|flags, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("open /dev/ptmx: %w", err)
	}
	master := os.NewFile(uintptr(masterFD), "/dev/ptmx")
	defer func() {
		if err != nil {
			master.Close()
		}
	}()
	if err := unix.IoctlSetPointerInt(masterFD, unix.TIOCSPTLCK, 0); err != nil {
		return nil, nil, fmt.Errorf("unlock it: %w", err)
	}
	number, err := unix.IoctlGetUint32(masterFD, unix.TIOCGPTN)
	if err != nil {
		return nil, nil, fmt.Errorf("get its number: %w", err)
	}
	// Nothing is ever typed on this terminal, so a read, such as a pager's, must fail and not wait.
	path := "/dev/pts/" + strconv.Itoa(int(number))
	slaveFD, err := unix.Open(path, unix.O_WRONLY|flags, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("open %s: %w", path, err)
	}
	if _, err := term.MakeRaw(slaveFD); err != nil {
		unix.Close(slaveFD)
		return nil, nil, fmt.Errorf("make %s raw: %w", path, err)
	}
	if size, err := unix.IoctlGetWinsize(unix.Stdout, unix.TIOCGWINSZ); err == nil && int(size.Col) > margin {
		size.Col -= uint16(margin)
		_ = unix.IoctlSetWinsize(slaveFD, unix.TIOCSWINSZ, size) // Programs assume a size if there is none.
	}
	return master, os.NewFile(uintptr(slaveFD), path), nil
}
