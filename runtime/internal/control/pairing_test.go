package control

import (
	"sync"
	"testing"
)

func TestPairingLeavesOneConnection(t *testing.T) {
	for round := range 2000 {
		var ends [2]Pairing
		var won [2]bool
		var dials sync.WaitGroup
		for rank := range ends {
			if peer := 1 - rank; round%3 != rank {
				dials.Go(func() { won[rank] = ends[rank].Begin() && ends[peer].Answer(peer < rank) == Accepted })
			}
		}
		dials.Wait()
		if won[0] == won[1] || ends[0].peerWon() != won[1] || ends[1].peerWon() != won[0] || !ends[0].begun() || !ends[1].begun() {
			t.Fatalf("the dials won: %v", won)
		}
	}
}

func TestPairingOfCrossedAndFailedDials(t *testing.T) {
	var lower, higher, failed Pairing
	if !lower.Begin() || !higher.Begin() || lower.Begin() {
		t.Error("each end is to dial once")
	}
	if lower.Answer(true) != Crossed || higher.Answer(false) != Accepted {
		t.Error("the lower rank's dial is to win")
	}
	if higher.giveUp() || higher.Answer(false) != Crossed {
		t.Error("an accepted connection is to stay the only one")
	}
	if !failed.Begin() || !failed.giveUp() || failed.Answer(false) != Refused {
		t.Error("an end that has given up is to accept nothing")
	}
}
