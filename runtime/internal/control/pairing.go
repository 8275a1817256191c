package control

import "sync"

// Pairing leaves two ranks with one connection, whichever of them dials. If both do, the dial of
// the lower rank wins. The zero value is ready for use, and is safe from any goroutine.
type Pairing struct {
	mu       sync.Mutex
	dialling bool
	accepted bool
	gaveUp   bool
}

// Verdict is a listener's answer to a Hello.
type Verdict string

// The verdicts.
const (
	Accepted Verdict = "accepted"
	Crossed  Verdict = "crossed"  // The listening rank's own dial wins.
	Refused  Verdict = "closed"   // There will be no connection.
	evicted  Verdict = "evicted"  // The dialling rank has been voted out.
	outdated Verdict = "outdated" // It must dial again, for a later generation of the control connection.
)

// Begin reports whether the caller is to dial.
func (p *Pairing) Begin() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := !p.dialling && !p.accepted
	p.dialling = p.dialling || first
	return first
}

// Answer decides on the peer's dial. lower says that this rank is the lower of the two.
func (p *Pairing) Answer(lower bool) Verdict {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.gaveUp:
		return Refused
	case p.accepted, p.dialling && lower:
		return Crossed
	}
	p.accepted = true
	return Accepted
}

// peerWon reports whether the peer's dial has been accepted.
func (p *Pairing) peerWon() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.accepted
}

// begun reports whether either rank has dialled, as far as this one knows.
func (p *Pairing) begun() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.dialling || p.accepted
}

// giveUp follows a dial that failed. It reports false if the peer's dial has won meanwhile.
func (p *Pairing) giveUp() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gaveUp = !p.accepted
	return p.gaveUp
}
