package detector

import "time"

// Verdict says what to do about an overdue peer.
type Verdict uint8

// The verdicts.
const (
	// Wait means that nothing is to be done yet.
	Wait Verdict = iota
	// Silent means that the peer is to be suspected.
	Silent
	// SilentUnlessIsolated means the same, unless this rank is isolated. The caller finds that out by dialling
	// IsolationProbes and then asking Isolated. An isolated rank has no quorum, and must stop.
	SilentUnlessIsolated
	// PathBroken means that the peer answers other ranks. It is to be suspected, so that one end of the path is evicted.
	PathBroken
	// NeverReached means that there has never been a connection to the peer. It may have closed long ago, with no
	// connection to say so on. It is to be suspected, but no vote is needed until a call needs the peer.
	NeverReached
)

// machinesTried is how many other machines must ignore a new connection before a rank counts as isolated.
const machinesTried = 4

// Judge returns the verdict on a peer of Output.Overdue, and for how long the peer has been silent.
// Unless the verdict is Wait, the caller must then call Lose, Extend or Stop.
func (d *Detector) Judge(now time.Duration, rank int) (Verdict, time.Duration) {
	m := d.peers[rank].monitor
	if m == nil || !m.silent || d.stopped {
		return Wait, 0
	}
	silence, path := now-m.since, d.cfg.Path(rank)
	switch answersOthers := d.answersOthers(now, m); {
	case answersOthers && (path == Connecting || path == Reconnecting):
		// A dial to a peer that answers others gives up by itself, and its error says what it has tried.
		d.Extend(rank)
		return Wait, silence
	case answersOthers:
		return PathBroken, silence
	case path == Connecting:
		return NeverReached, silence
	case d.IsElsewhere(rank) && !d.machineHasQuorum():
		return SilentUnlessIsolated, silence
	}
	return Silent, silence
}

// Extend gives a silent peer one more timeout to answer in.
func (d *Detector) Extend(rank int) {
	if m := d.peers[rank].monitor; m != nil {
		m.extension += d.timing.Timeout
	}
}

// Uncount says that a rank no longer counts towards a quorum, because it has been evicted or is proven to have exited.
func (d *Detector) Uncount(rank int) { d.peers[rank].uncounted = true }

// machineHasQuorum reports whether the members on this rank's machine might go on alone.
func (d *Detector) machineHasQuorum() bool {
	here, all, hasLowest := 0, 0, false
	for rank, p := range d.peers {
		if p.uncounted {
			continue
		}
		if !d.IsElsewhere(rank) {
			here++
			hasLowest = hasLowest || all == 0
		}
		all++
	}
	return 2*here > all || 2*here == all && hasLowest
}

// IsElsewhere reports whether a rank is on another machine. It reads only the Config.
func (d *Detector) IsElsewhere(rank int) bool {
	return d.cfg.Machines[rank] != d.cfg.Machines[d.cfg.Self]
}

// NoteSignOfLife records that a peer has sent anything at all, or that its kernel has answered a dial.
func (d *Detector) NoteSignOfLife(now time.Duration, rank int) {
	if d.IsElsewhere(rank) {
		d.heardElsewhere = max(d.heardElsewhere, now)
	}
}

// Isolated reports whether no other machine has given a sign of life since the given time.
func (d *Detector) Isolated(since time.Duration) bool { return d.heardElsewhere < since }

// IsolationProbes returns the peers to dial before Isolated can be trusted. They are on a few machines, evenly spread.
func (d *Detector) IsolationProbes(since time.Duration) (probes []int) {
	if !d.Isolated(since) {
		return nil
	}
	peers := d.oneOnEachOtherMachine()
	count := min(len(peers), machinesTried)
	for i := range count {
		probes = append(probes, peers[i*len(peers)/count])
	}
	return probes
}

// OtherMachines counts the other machines that have a peer which is not lost. If one other machine falls silent,
// it may as well have failed as this one. If several do, it is far more likely that this one has.
func (d *Detector) OtherMachines() int { return len(d.oneOnEachOtherMachine()) }

func (d *Detector) oneOnEachOtherMachine() (ranks []int) {
	seen := map[int]bool{}
	for rank, machine := range d.cfg.Machines {
		if d.IsElsewhere(rank) && !d.peers[rank].lost && !seen[machine] {
			seen[machine] = true
			ranks = append(ranks, rank)
		}
	}
	return ranks
}
