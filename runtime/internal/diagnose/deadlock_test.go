package diagnose

import (
	"strings"
	"testing"

	"github.com/goccl/goccl/runtime/status"
)

// waitsIn returns the waits that rank 0 finds if each rank is in the given call. A call without a name is none.
func waitsIn(calls ...status.Call) Waits {
	w := Waits{Graph: WaitGraph{}, Comms: map[int][]status.Comm{}, Name: ByNumber}
	for rank, call := range calls {
		w.Graph[rank] = nil
		if call.Collective != "" {
			call.State = status.Running
			w.Graph[rank], w.Comms[rank] = []int{call.Peer}, []status.Comm{{Calls: []status.Call{call}}}
		}
	}
	return w
}

func TestOnlyACycleOfProgramsIsADeadlock(t *testing.T) {
	send := func(peer, tag int) status.Call { return status.Call{Collective: "send", Peer: peer, Tag: tag} }
	recv := func(peer, tag int) status.Call { return status.Call{Collective: "recv", Peer: peer, Tag: tag} }
	barrier := func(peer int) status.Call { return status.Call{Collective: "barrier", Number: 3, Peer: peer} }
	var ring []status.Call
	for rank := range 20 {
		ring = append(ring, recv((rank+1)%20, 0))
	}
	onDevice := waitsIn(recv(1, 0), recv(0, 0))
	delete(onDevice.Comms, 1)

	for name, c := range map[string]struct {
		waits Waits
		want  string // the end of the note
	}{
		"a chain":                   {waitsIn(recv(1, 0), recv(2, 0), status.Call{}), ""},
		"a send and its receive":    {waitsIn(send(1, 4), recv(0, 4)), ""},
		"a receive of any tag":      {waitsIn(recv(1, -1), send(0, 4)), ""},
		"one collective":            {waitsIn(barrier(1), barrier(0)), ""},
		"a wait on a device":        {onDevice, ""},
		"tags that differ":          {waitsIn(send(1, 4), recv(0, 5)), "; deadlock: rank 0 waits in send with tag 4 for rank 1, which waits in recv with tag 5 for rank 0"},
		"a cycle that this ends in": {waitsIn(recv(1, 0), barrier(2), send(1, 0)), "; deadlock: rank 1 waits in barrier #3 for rank 2, which waits in send for rank 1"},
		"a long cycle":              {waitsIn(ring...), "for rank 8, and so on round 20 ranks"},
	} {
		if got := c.waits.Note(""); !strings.HasSuffix(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
