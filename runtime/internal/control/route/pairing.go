package route

import "sync"

// Pairing leaves two ranks with one connection, whichever of them dials. If
// both do, the dial of the lower rank wins. It is safe from any goroutine.
type Pairing struct {
	mu       sync.Mutex
	dialling bool
	accepted bool
	gaveUp   bool
}

// Verdict is an acceptor's answer to a dial.
type Verdict string

// The verdicts.
const (
	Accepted Verdict = "accepted"
	Crossed  Verdict = "crossed" // the acceptor's own dial counts
	Closed   Verdict = "closed"  // there will be no connection
)

// Begin reports whether the caller is to dial.
func (p *Pairing) Begin() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := !p.dialling && !p.accepted
	p.dialling = p.dialling || first
	return first
}

// Judge answers the peer's dial. lower says that this rank is the lower.
func (p *Pairing) Judge(lower bool) Verdict {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.gaveUp:
		return Closed
	case p.accepted, p.dialling && lower:
		return Crossed
	}
	p.accepted = true
	return Accepted
}

// Accepted reports whether the peer's dial has won.
func (p *Pairing) Accepted() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.accepted
}

// Begun reports whether either rank has dialled, as far as this one knows.
func (p *Pairing) Begun() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.dialling || p.accepted
}

// GiveUp follows a dial that failed. It reports false if the peer's has won meanwhile.
func (p *Pairing) GiveUp() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gaveUp = !p.accepted
	return p.gaveUp
}
