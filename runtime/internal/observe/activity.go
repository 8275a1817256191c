package observe

// CallsEnded returns how many calls have ended on the rank's open communicators. The count may lag a little.
//
//go:norace
func (r *Recorder) CallsEnded() (calls uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.comms {
		calls += c.Collectives.ended + c.P2P.ended
	}
	return calls
}
