package transporttest

import (
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/fault"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// StartLocal starts two transports as world ranks 0 and 1, which are local peers. They close with the test.
func StartLocal(t testing.TB, first, second transport.Transport) {
	t.Helper()
	name := "goccl/test/" + rand.Text()
	listener, err := control.Listen(name)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	dialled, err := control.Dial(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	accepted, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	pair := [2]transport.Transport{first, second}
	_, firstErr := start(t, pair, control.MeshConfig{Rank: 0, Local: []*control.Conn{nil, accepted}})
	_, secondErr := start(t, pair, control.MeshConfig{Rank: 1, Local: []*control.Conn{dialled, nil}})
	if err := errors.Join(firstErr, secondErr); err != nil {
		t.Fatal(err)
	}
}

// start starts the transport of config.Rank.
func start(t testing.TB, pair [2]transport.Transport, config control.MeshConfig) (*control.Mesh, error) {
	tr := pair[config.Rank]
	descriptorsOf := func(rank int) [][]byte { return [][]byte{pair[rank].Descriptor()} }
	mesh := control.NewMesh(config)
	t.Cleanup(tr.Close)
	t.Cleanup(mesh.Close)
	if err := (transport.Transports{tr}).Start(mesh, descriptorsOf); err != nil {
		return nil, err
	}
	mesh.Start(noFailures{})
	return mesh, nil
}

// PairConfig describes one rank's endpoint in a communicator of world ranks 0 and 1, in which nothing fails.
func PairConfig(id uint64, rank int) transport.Config {
	return transport.Config{ID: id, Communicator: id, Rank: rank, WorldRanks: []int{0, 1}, Peers: []int{1 - rank}, Owner: noFailures{}}
}

// noFailures is a control.Monitor and a transport.Owner that never finds a rank at fault.
type noFailures struct{}

func (noFailures) Heard(int)                                       {}
func (noFailures) Connected(int)                                   {}
func (noFailures) Disconnected(int, error, <-chan struct{})        {}
func (noFailures) Evicted()                                        {}
func (noFailures) Failed(errcode.Code, string)                     {}
func (noFailures) IsActive() bool                                  { return true }
func (noFailures) NodeTimeout() (timeout, heartbeat time.Duration) { return 0, time.Hour }
func (noFailures) Watch(int)                                       {}
func (noFailures) Answers(int) bool                                { return true }
func (noFailures) Wake()                                           {}
func (noFailures) PeerExit(int) *fault.Error                       { return nil }
func (noFailures) AsyncError() *fault.Error                        { return nil }
func (noFailures) Fail(err *fault.Error) *fault.Error              { return err }
