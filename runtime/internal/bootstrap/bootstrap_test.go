package bootstrap

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport/shm"
)

// onCores makes one process for each set of cores.
func onCores(sets ...[]int) []join {
	var joins []join
	for rank, cores := range sets {
		c := Describe(tuning.Generic, "", nil)
		c.Cores = cores
		joins = append(joins, join{Rank: rank, Process: randomName(), Capabilities: c})
	}
	return joins
}

func TestCrowding(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	housemates := onCores([]int{0, 1}, []int{0, 1})
	housemates[1].Process = housemates[0].Process
	for name, c := range map[string]struct {
		joins []join
		want  shm.Crowding
	}{
		"bound to a core each": {onCores([]int{0}, []int{1}), shm.Crowding{}},
		"free on enough cores": {onCores([]int{0, 1}, []int{0, 1}), shm.Crowding{}},
		"bound to one core":    {onCores([]int{3}, []int{3}), shm.Crowding{Cores: true}},
		"8 ranks on 2 cores":   {onCores(slices.Repeat([][]int{{0, 1}}, 8)...), shm.Crowding{Cores: true}},
		"2 ranks on 1 thread":  {housemates, shm.Crowding{Threads: true}},
	} {
		if got, err := agree(c.joins, 0); err != nil || got.Crowding != c.want {
			t.Errorf("%s: got %+v (%v)", name, got.Crowding, err)
		}
	}
}

func TestProtocolsAreThoseAllCanRun(t *testing.T) {
	joins := onCores(nil, nil)
	joins[1].Capabilities.Protocols = []string{"Simple", "Future"}
	if got, err := agree(joins, 0); err != nil || !slices.Equal(got.Protocols, []tuning.Protocol{tuning.Simple}) {
		t.Errorf("got %v (%v)", got.Protocols, err)
	}
}

func TestBuildsWithOtherFiguresAreRefused(t *testing.T) {
	joins := onCores(nil, nil, nil)
	joins[2].Capabilities.Agreed["built-in threshold depth"] = "1024"
	if _, err := agree(joins, 0); err == nil || !strings.Contains(err.Error(), "depth") || !slices.Equal(fault.From(err).Ranks, []int{2}) {
		t.Errorf("got %v", err)
	}
}

func TestWireVersionsMustMatch(t *testing.T) {
	id, server, err := ServeID(0)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	first, err := arrive(t.Context(), id.place(), join{Wire: wireVersion, Rank: 0, Size: 2})
	if err != nil {
		t.Fatal(err)
	}
	defer first.conn.Close()
	_, err = arrive(t.Context(), id.place(), join{Wire: 99, Rank: 1, Size: 2})
	if err == nil {
		t.Fatal("wire version 99 got in")
	}
	for _, e := range []*fault.Error{fault.From(err), first.listen(nil)} {
		if e == nil || e.Code != errcode.Mismatch || !strings.Contains(e.Message, "rank 1 came with wire version 99") {
			t.Errorf("got %v", e)
		}
	}
}
