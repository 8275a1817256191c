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
	watchInterval = 250 * time.Millisecond
)

// restarts is the keeper's state for [Job.MaxRestarts].
type restarts struct {
	used     int
	finished []int            // the ranks that succeeded, in that order
	decide   <-chan time.Time // when to replace the failed ranks or give up; nil unless that is open
	watch    <-chan time.Time // when to look for stranded ranks
	waiting  bool             // a meeting was open at the last look
	said     <-chan struct{}  // closed once the latest notice is written
}

// replaceFailed replaces all the failed ranks, or gives the job up.
func (k *keeper) replaceFailed() {
	k.reap()
	k.decide = nil
	switch left := k.job.MaxRestarts - k.used; {
	case k.kill != nil || k.out.broken.Load():
	case len(k.finished) > 0:
		k.say(fmt.Sprintf("no restart, since rank %d has finished", k.finished[0]))
	case len(k.failed) > left:
		k.say(fmt.Sprintf("no restart, since %d ranks have failed and --max-restarts allows %d more", len(k.failed), left))
	default:
		k.restart()
	}
	if len(k.failed) > 0 {
		k.giveUp(k.failed[0])
	}
}

// restart leaves in k.failed the ranks that it could not start.
func (k *keeper) restart() {
	// If only a wrapper has died, its child still holds the rank.
	for _, r := range k.failed {
		killGroup(r.pid)
	}
	for ; len(k.failed) > 0; k.failed = k.failed[1:] {
		r := k.failed[0]
		k.used++
		k.say(r.failure().Message, fmt.Sprintf("restarting rank %d (restart %d of %d)", r.number, k.used, k.job.MaxRestarts))
		r.before = nil
		if err := k.startRank(&rank{number: r.number, before: r, restart: k.used}); err != nil {
			k.say(err.Error())
			break
		}
	}
	if k.suspended {
		k.pass(unix.SIGTSTP)
	}
}

// say writes lines to the standard error, in order, without waiting for its reader.
func (k *keeper) say(lines ...string) {
	earlier, said := k.said, make(chan struct{})
	k.said = said
	k.relays.Go(func() {
		defer close(said)
		if earlier != nil {
			<-earlier
		}
		k.out.write(os.Stderr, []byte("goccl: "+strings.Join(lines, "\ngoccl: ")+"\n"))
	})
}

func (k *keeper) succeeded(r *rank) {
	if k.finished = append(k.finished, r.number); len(k.finished) == 1 {
		k.watch = time.After(watchInterval)
	}
}

// checkStranded ends a job that waits at a meeting which a rank will never come
// to: one that has failed for good, or one that has finished while a replacement
// waits. In that case the failure is that of the replaced rank.
func (k *keeper) checkStranded() {
	var newest *rank
	for _, r := range k.running {
		if r.before != nil && (newest == nil || r.restart > newest.restart) {
			newest = r
		}
	}
	if k.kill != nil || k.terminate != nil || !k.outliving && (newest == nil || len(k.failed) > 0) {
		return
	}
	// One look might catch a meeting that has succeeded and is about to close.
	waited := k.waiting
	if k.waiting = meetingIsOpen(); !waited || !k.waiting {
		k.watch = time.After(watchInterval)
		return
	}
	if k.outliving {
		k.say("the others wait in Init or Grow, which needs all ranks")
	} else {
		k.say(fmt.Sprintf("rank %d has finished without meeting the replacement of rank %d", k.finished[0], newest.number))
		k.failed = append(k.failed, newest.before)
	}
	k.startGrace()
}

// meetingPrefix starts the name of the abstract socket at which ccl.Init and
// Comm.Grow wait for a job's ranks.
const meetingPrefix = "@goccl/job/"

// meetingIsOpen reports whether a process of the keeper's session listens at such a socket.
func meetingIsOpen() bool {
	const flags, inode, path, listening = 3, 6, 7, "00010000"
	sockets := map[string]bool{}
	table, _ := os.ReadFile("/proc/net/unix")
	for line := range strings.Lines(string(table)) {
		if f := strings.Fields(line); len(f) > path && f[flags] == listening && strings.HasPrefix(f[path], meetingPrefix) {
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
