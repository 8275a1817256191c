package tcp

import (
	"errors"

	"github.com/goccl/goccl/runtime/internal/transport"
)

// Progress implements transport.Links.
func (ls *Links) Progress() (moved bool, err error) {
	err = ls.flush()
	moved, ls.moved = ls.moved, false
	return moved, err
}

// flush gives the kernel what it will take of every backlog.
func (ls *Links) flush() (err error) {
	kept := ls.dirty[:0]
	for _, l := range ls.dirty {
		l.flush()
		// A send asks its own link for an error, so that the end of one peer need not fail the messages of others.
		failed := l.sendErr != nil && ls.channel == transport.Collectives
		if failed && err == nil {
			err = l.sendErr
		}
		l.dirty = failed || l.sendErr == nil && l.unsent() > 0
		if l.dirty {
			kept = append(kept, l)
		}
	}
	ls.dirty = kept
	return err
}

// Unsent implements transport.Links. It is up to date after Progress.
func (ls *Links) Unsent() int {
	if len(ls.dirty) == 0 {
		return -1
	}
	return ls.dirty[0].peer
}

// Waiting implements transport.Links.
func (ls *Links) Waiting() bool { return len(ls.wanted)+len(ls.dirty) > 0 }

// Arm implements transport.Links. The kernel remembers that a socket is ready, so no wake-up can be missed.
func (*Links) Arm() (pollAgain bool) { return false }

// watchSockets has the poller watch each socket that had nothing to read or has a backlog.
func (ls *Links) watchSockets() (err error) {
	for _, l := range ls.dirty {
		for _, s := range l.used {
			s.writing = s.unsent() > 0
			if s.writing && !s.wanted {
				ls.wanted = append(ls.wanted, s)
			}
		}
	}
	for _, s := range ls.wanted {
		err = errors.Join(err, ls.poller.arm(s))
	}
	ls.wanted = ls.wanted[:0]
	return err
}
