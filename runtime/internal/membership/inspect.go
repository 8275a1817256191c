package membership

import "time"

// ID is the same on all of a group's members.
func (g *Group) ID() uint64 { return g.id }

// Session returns the one that the group belongs to.
func (g *Group) Session() *Session { return g.session }

// Heartbeat returns the time between beats. It is safe from any goroutine, as are Heard and Lost.
func (s *Session) Heartbeat() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	period := time.Hour
	for _, g := range s.groups {
		period = min(period, g.Limits().Heartbeat)
	}
	return period
}

// Heard returns the time since each watched peer last answered.
func (s *Session) Heard() map[int]time.Duration {
	w, ages := &s.watch, map[int]time.Duration{}
	w.mu.Lock()
	defer w.mu.Unlock()
	for peer, ward := range w.wards {
		ages[peer] = w.now() - ward.heard
	}
	return ages
}

// Lost says why this rank has given up on peers.
func (s *Session) Lost() map[int]string {
	lost := map[int]string{}
	s.mu.Lock()
	defer s.mu.Unlock()
	for peer, cause := range s.gone {
		if isSilence(cause) {
			lost[peer] = cause.Error()
		} else if cause != nil {
			lost[peer] = "has exited or closed"
		}
	}
	return lost
}
