package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/generated/tuning"
)

const (
	// restartDelay lets what comes with a failure arrive first: the rank's last
	// output, its peers' exits, or the signal of a scheduler that ends all processes.
	restartDelay  = time.Duration(tuning.RestartDelay)
	checkInterval = 250 * time.Millisecond
)

// restarts is the supervisor's state for [Job.MaxRestarts].
type restarts struct {
	used          int
	finished      []int            // the ranks that succeeded, in that order
	restartTimer  <-chan time.Time // when to replace the failed ranks or give up; nil unless that decision is pending
	checkTimer    <-chan time.Time // when to call checkStranded
	sawRendezvous bool             // a rendezvous was open at the last check
	notified      <-chan struct{}  // closed once the latest notice is written
}

// replaceFailed replaces all the failed ranks, or gives the job up.
func (s *supervisor) replaceFailed() {
	s.reap()
	s.restartTimer = nil
	left := s.job.MaxRestarts - s.used
	switch {
	case s.killTimer != nil || s.out.broken.Load():
	case s.store != nil && s.store.IsLost():
		s.notify("no restart, since " + storeIsGone)
	case len(s.finished) > 0:
		s.notify(fmt.Sprintf("no restart, since rank %d has finished", s.finished[0]))
	case len(s.failed) > left:
		s.notify(fmt.Sprintf("no restart, since %d ranks have failed and --max-restarts allows %d more", len(s.failed), left))
	default:
		s.restart()
	}
	for _, r := range s.failed {
		s.recordEnd(r)
	}
	if len(s.failed) > 0 {
		s.giveUp(s.failed[0])
	}
}

// restart starts a replacement for each failed rank. It leaves in s.failed the ranks that it could not start.
func (s *supervisor) restart() {
	// If only a wrapper has died, its child still holds the rank.
	for _, r := range s.failed {
		killGroup(r.pid)
	}
	for ; len(s.failed) > 0; s.failed = s.failed[1:] {
		r := s.failed[0]
		s.used++
		s.notify(r.failure().Message, fmt.Sprintf("restarting rank %d (restart %d of %d)", r.number, s.used, s.job.MaxRestarts))
		if r.number == 0 && !s.job.ServeStore && UserPlacesStore() {
			s.notify("if rank 0 served PyTorch's store at MASTER_PORT, that store is lost; --serve-store would keep it")
		}
		r.replaces = nil
		if err := s.startRank(&rank{number: r.number, replaces: r, restart: s.used, restartCount: r.restartCount + 1}); err != nil {
			s.notify(err.Error())
			break
		}
	}
	if s.suspended {
		s.signalRanks(unix.SIGTSTP)
	}
}

// notify writes lines to the standard error, in order, without waiting for its reader.
func (s *supervisor) notify(lines ...string) {
	earlier, notified := s.notified, make(chan struct{})
	s.notified = notified
	s.relays.Go(func() {
		defer close(notified)
		if earlier != nil {
			<-earlier
		}
		s.out.write(os.Stderr, []byte("goccl: "+strings.Join(lines, "\ngoccl: ")+"\n"))
	})
}

func (s *supervisor) succeeded(r *rank) {
	s.finished = append(s.finished, r.number)
	if len(s.finished) == 1 {
		s.checkTimer = time.After(checkInterval)
	}
}

// newestReplacement returns the running replacement that was started last, or nil.
func (s *supervisor) newestReplacement() *rank {
	var newest *rank
	for _, r := range s.running {
		if r.replaces != nil && (newest == nil || r.restart > newest.restart) {
			newest = r
		}
	}
	return newest
}

// checkStranded ends a job whose ranks wait at a rendezvous that can never complete. That happens if a rank has
// failed for good, or if a rank has finished while a replacement waits for it. In the second case the job's
// failure is that of the replaced rank.
func (s *supervisor) checkStranded() {
	newest := s.newestReplacement()
	if s.killTimer != nil || s.terminateTimer != nil || !s.continuing && (newest == nil || len(s.failed) > 0) {
		return
	}
	// It takes two checks in a row, because one might see a rendezvous that has succeeded and is about to close.
	sawBefore := s.sawRendezvous
	s.sawRendezvous = rendezvousIsOpen()
	if !sawBefore || !s.sawRendezvous {
		s.checkTimer = time.After(checkInterval)
		return
	}
	if s.continuing {
		s.notify("the others wait in Init or Grow, which needs all ranks")
	} else {
		s.notify(fmt.Sprintf("rank %d has finished without meeting the replacement of rank %d", s.finished[0], newest.number))
		s.failed = append(s.failed, newest.replaces)
	}
	s.startGrace()
}

// rendezvousPrefix starts the name of the abstract socket at which ccl.Init and
// Comm.Grow wait for a job's ranks.
const rendezvousPrefix = "@goccl/job/"

// rendezvousIsOpen reports whether a process of the supervisor's session listens at such a socket.
func rendezvousIsOpen() bool {
	const flags, inode, path, listening = 3, 6, 7, "00010000"
	sockets := map[string]bool{}
	table, _ := os.ReadFile("/proc/net/unix")
	for line := range strings.Lines(string(table)) {
		if f := strings.Fields(line); len(f) > path && f[flags] == listening && strings.HasPrefix(f[path], rendezvousPrefix) {
			sockets["socket:["+f[inode]+"]"] = true
		}
	}
	if len(sockets) == 0 {
		return false
	}
	for _, pid := range processesWhose(statSession) {
		files, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/fd/*")
		for _, file := range files {
			if target, _ := os.Readlink(file); sockets[target] {
				return true
			}
		}
	}
	return false
}
