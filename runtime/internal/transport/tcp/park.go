package tcp

import "errors"

// Only reports whether a wait for a rank is a wait for sockets alone. The rank's own number stands for any.
func (ls *Links) Only(rank int) bool { return ls.alone || ls.links[rank] != nil }

// Pending reports whether Park would watch any socket.
func (ls *Links) Pending() bool { return len(ls.wanted)+len(ls.dirty) > 0 }

// arm has the poller watch, for one event, each socket that Park waits for.
func (ls *Links) arm() (err error) {
	for _, l := range ls.dirty {
		for _, s := range l.used {
			if s.writing = s.unsent() > 0; s.writing && !s.wanted {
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
