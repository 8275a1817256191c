package bootstrap

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/control/route"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/topo"
)

// onCores makes one process for each set of cores.
func onCores(sets ...[]int) []join {
	var joins []join
	for rank, cores := range sets {
		c := Describe(&topo.Host{}, "", true, tuning.Protocols(), nil)
		c.Cores, c.ProcessOnly = cores, false
		joins = append(joins, join{Rank: rank, Process: rand.Text(), Capabilities: c})
	}
	return joins
}

func TestOversubscription(t *testing.T) {
	apart := onCores([]int{0}, []int{0}, []int{0})
	apart[0].Capabilities.Kernel = "another"
	for name, c := range map[string]struct {
		joins          []join
		oversubscribed bool
		ranksPerCore   int
	}{
		"bound to a core each":             {onCores([]int{0}, []int{1}), false, 1},
		"free on enough cores":             {onCores([]int{0, 1}, []int{0, 1}), false, 1},
		"bound to one core":                {onCores([]int{3}, []int{3}), true, 2},
		"8 ranks on 2 cores":               {onCores(slices.Repeat([][]int{{0, 1}}, 8)...), true, 4},
		"only another host oversubscribed": {apart, false, 2},
	} {
		if got, err := agree(c.joins, false); err != nil || got[0].Oversubscribed != c.oversubscribed || got[0].RanksPerCore != c.ranksPerCore {
			t.Errorf("%s: got %+v (%v)", name, got, err)
		}
	}
}

func TestProtocolsAreThoseAllCanRun(t *testing.T) {
	joins := onCores(nil, nil)
	joins[1].Capabilities.Protocols = []tuning.Protocol{tuning.Simple, 99}
	if got, err := agree(joins, true); err != nil || !slices.Equal(got[0].Protocols, []tuning.Protocol{tuning.Simple}) {
		t.Errorf("got %v (%v)", got, err)
	}
}

func TestBuildsWithOtherConstantsAreRefused(t *testing.T) {
	joins := onCores(nil, nil, nil)
	joins[2].Capabilities.Agreed["built-in threshold depth"] = "1024"
	if _, err := agree(joins, true); err == nil || !strings.Contains(err.Error(), "depth") || !slices.Equal(err.Ranks, []int{2}) {
		t.Errorf("got %v", err)
	}
}

func TestBuildTable(t *testing.T) {
	joins := onCores(nil, nil, nil, nil, nil, nil)
	on := func(machine int, nic string, speed int64) *portInfo {
		return &portInfo{route.Address{Machine: machine}, nic, speed}
	}
	joins[2].Capabilities.Shares = false
	joins[4].Capabilities.Host, joins[5].Capabilities.Host = "named", "named"
	got, err := buildTable(joins, []*portInfo{on(0, "a", 80), on(0, "b", 80), on(0, "a", 80), on(3, "a", 800), on(0, "a", 0), on(5, "a", 0)})
	if err != nil {
		t.Fatal(err)
	}
	want := []Site{{0, 0, -1, -1}, {0, 0, -1, -1}, {0, 1, -1, -1}, {1, 2, -1, -1}, {2, 3, -1, -1}, {2, 4, -1, -1}}
	if !slices.Equal(got.Sites, want) || got.Bandwidth != 20 {
		t.Errorf("got %v and %d bytes per second", got.Sites, got.Bandwidth)
	}
}

func TestTableCarriesEveryRanksDescriptors(t *testing.T) {
	joins := onCores(nil, nil)
	joins[1].Capabilities.Descriptors = [][]byte{nil, {7}}
	got, err := buildTable(joins, nil)
	if err != nil || got.Descriptors[0] != nil || !bytes.Equal(got.Descriptors[1][1], []byte{7}) {
		t.Errorf("got %+v (%v)", got, err)
	}
}

func TestProcessOnlyRanksAreLocalWithinAProcess(t *testing.T) {
	joins := onCores(nil, nil, nil)
	for rank, process := range []string{"a", "b", "a"} {
		joins[rank].Process, joins[rank].Capabilities.ProcessOnly = process, true
	}
	got, err := buildTable(joins, nil)
	if want := []Site{{0, 0, -1, -1}, {0, 1, -1, -1}, {0, 0, -1, -1}}; err != nil || !slices.Equal(got.Sites, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

// What one rank is sent, and sends, stays within a multiple of the size.
func TestNobodyTellsEverybody(t *testing.T) {
	const size, perHost = 4096, 8
	joins := onCores(nil)
	for rank := 1; rank < size; rank++ {
		j := joins[0]
		j.Rank, j.Capabilities.Stack = rank, fmt.Sprint(rank/perHost)
		joins = append(joins, j)
	}
	summaries, err := agree(joins, false)
	if err != nil {
		t.Fatal(err)
	}
	told := make([]int, size)
	for rank := noRank; rank < size; rank++ {
		first, end := children(rank, size)
		if int64(end-first) > tuning.TableFanout.Value() || first <= rank || rank >= 0 && len(summaries[rank].SameMachine) > perHost {
			t.Fatalf("rank %d tells %d to %d, or has a long summary", rank, first, end)
		}
		for ; first < end; first++ {
			told[first]++
		}
	}
	if slices.Min(told) != 1 || slices.Max(told) != 1 {
		t.Error("not every rank gets the table once")
	}
}

func TestWireVersionsMustMatch(t *testing.T) {
	id, server, err := ServeID(t.Context(), nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	tryJoin := func(j join) (*serverConn, error) {
		s := client{place: id.place(), key: control.Key{Secret: id.place().Secret}, me: j}
		return s.tryJoin(t.Context())
	}
	first, err := tryJoin(join{Wire: wireVersion, Rank: 0, Size: 2})
	if err != nil {
		t.Fatal(err)
	}
	defer first.conn.Close()
	_, err = tryJoin(join{Wire: 99, Rank: 1, Size: 2})
	if err == nil {
		t.Fatal("wire version 99 got in")
	}
	for _, e := range []*fault.Error{fault.From(err), first.receive()} {
		if e == nil || e.Code != errcode.Mismatch || !strings.Contains(e.Message, "rank 1 came with wire version 99") {
			t.Errorf("got %v", e)
		}
	}
}

func FuzzID(f *testing.F) {
	f.Add([]byte{0, 80, 4, 10, 0, 0, 1, 16, 1})
	f.Add(bytes.Repeat([]byte{16}, 72))
	f.Fuzz(func(t *testing.T, tail []byte) {
		var id ID
		copy(id[idPortAt:], tail)
		for _, at := range id.place().at {
			if !at.Addr().IsValid() {
				t.Errorf("got %v", at)
			}
		}
	})
}
