package transport

import (
	"context"
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/control"
)

// fakeTransport reaches some world ranks, and records what it is told.
type fakeTransport struct {
	Transport
	class   tuning.Link
	reaches []int
	peers   []Peer
}

func (f *fakeTransport) Class() tuning.Link    { return f.class }
func (f *fakeTransport) Descriptor() []byte    { return []byte(f.class.String()) }
func (f *fakeTransport) Reaches(peer int) bool { return slices.Contains(f.reaches, peer) }

func (f *fakeTransport) ReachesAllHosts() bool { return len(f.reaches) > 1 }

func (f *fakeTransport) Start(_ Control, _ int, peers []Peer) error {
	f.peers = peers
	return nil
}

func (f *fakeTransport) Open(config Config) Endpoint {
	return &fakeEndpoint{config: config, own: Address{byte(f.class)}}
}

type fakeEndpoint struct {
	Endpoint
	config   Config
	own, got Address
}

func (e *fakeEndpoint) Reserve(int) (Address, error) { return e.own, nil }

func (e *fakeEndpoint) Attach(_ context.Context, addressOf func(int) Address) error {
	e.got = addressOf(0)
	return nil
}

func TestEachTransportGetsItsOwnDescriptors(t *testing.T) {
	first, second := &fakeTransport{class: tuning.SHM, reaches: []int{0}}, &fakeTransport{class: tuning.TCP}
	ts := Transports{first, second}
	mesh := control.NewMesh(control.MeshConfig{Local: make([]*control.Conn, 2)})
	defer mesh.Close()
	descriptorsOf := func(int) [][]byte { return ts.Descriptors() }
	if ts.Start(mesh, descriptorsOf) == nil {
		t.Error("no transport reaches rank 1, and that is no error")
	}
	second.reaches = []int{1}
	if err := ts.Start(mesh, descriptorsOf); err != nil {
		t.Fatal(err)
	}
	for _, f := range []*fakeTransport{first, second} {
		if p := f.peers[1]; string(p.Descriptor) != f.class.String() || p.Local || !f.peers[0].Local {
			t.Errorf("%v was given %+v", f.class, f.peers)
		}
	}
	second.class = first.class
	if ts.Start(mesh, descriptorsOf) == nil {
		t.Error("two transports have one class, and that is no error")
	}
}

func TestEachPeerTakesTheFirstTransportThatReachesIt(t *testing.T) {
	ts := Transports{
		&fakeTransport{class: tuning.SHM, reaches: []int{5}},
		&fakeTransport{class: tuning.RoCE, reaches: []int{6}},
		&fakeTransport{class: tuning.PCIe, reaches: []int{9}},
		&fakeTransport{class: tuning.TCP, reaches: []int{6, 7}},
	}
	if ts.ClassTo(6) != tuning.RoCE || ts.NetworkClass() != tuning.TCP {
		t.Errorf("the class to rank 6 is %v, and that between hosts %v", ts.ClassTo(6), ts.NetworkClass())
	}
	es := ts.Open(Config{Rank: 1, WorldRanks: []int{7, 5, 6}, Others: []int{0, 2}})
	if es[2] != nil {
		t.Error("a transport that reaches no member has an endpoint")
	}
	address, err := es.Reserve(1)
	if err != nil || len(address) != ts.AddressSize() {
		t.Fatalf("the address is %v (%v)", address, err)
	}
	if err := es.Attach(t.Context(), func(int) []byte { return address }); err != nil {
		t.Fatal(err)
	}
	for i, want := range map[int][]int{0: nil, 1: {2}, 3: {0}} {
		if e := es[i].(*fakeEndpoint); !slices.Equal(e.config.Peers, want) || e.got != e.own {
			t.Errorf("transport %d has peers %v and address %v", i, e.config.Peers, e.got)
		}
	}
}

type wrapper struct{ inner any }

func (w wrapper) Unwrap() any { return w.inner }

func TestAbilityLooksThroughWrappers(t *testing.T) {
	want := new(fakeEndpoint)
	if got, ok := Ability[*fakeEndpoint]([]any{nil, wrapper{1}, wrapper{wrapper{want}}}); !ok || got != want {
		t.Errorf("got %v", got)
	}
	if _, ok := Ability[Reuser](Endpoints{nil, want}); ok {
		t.Error("an ability that nobody has was found")
	}
}
