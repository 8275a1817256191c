package control

import "sync/atomic"

// Pairing leaves two ranks with one connection, whichever of them dials. If both do, the dial of
// the lower rank wins. The zero value is ready for use, and is safe from any goroutine.
type Pairing struct{ state atomic.Int32 }

// A pairing only ever moves to a later state, and stays in any of the last three.
const (
	pairingIdle = iota
	pairingDialling
	pairingAccepted  // The peer's dial has won.
	pairingConnected // This rank's dial has won.
	pairingGaveUp
)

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
func (p *Pairing) Begin() bool { return p.state.CompareAndSwap(pairingIdle, pairingDialling) }

// Answer decides on the peer's dial. lower says that this rank is the lower of the two.
func (p *Pairing) Answer(lower bool) Verdict {
	if p.state.CompareAndSwap(pairingIdle, pairingAccepted) {
		return Accepted
	}
	if !lower && p.state.CompareAndSwap(pairingDialling, pairingAccepted) {
		return Accepted
	}
	if p.state.Load() == pairingGaveUp {
		return Refused
	}
	return Crossed
}

// peerWon reports whether the peer's dial has been accepted.
func (p *Pairing) peerWon() bool { return p.state.Load() == pairingAccepted }

// begun reports whether either rank has dialled, as far as this one knows.
func (p *Pairing) begun() bool { return p.state.Load() != pairingIdle }

// win follows a dial that was accepted. It reports false if the peer's dial has won meanwhile, which
// is possible if the peer has since replaced its own pairing.
func (p *Pairing) win() bool { return p.state.CompareAndSwap(pairingDialling, pairingConnected) }

// giveUp follows a dial that failed. It reports false if the peer's dial has won meanwhile.
func (p *Pairing) giveUp() bool { return p.state.CompareAndSwap(pairingDialling, pairingGaveUp) }
