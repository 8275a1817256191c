package transporttest

import (
	"context"
	"net"
	"sync"
	"testing"

	"github.com/goccl/goccl/runtime/internal/control"
	"github.com/goccl/goccl/runtime/internal/transport"
)

// StartRemote is StartLocal for ranks that count as being on two machines. Their control plane uses loopback TCP.
func StartRemote(t testing.TB, first, second transport.Transport) {
	t.Helper()
	var networks [2]loopback
	for rank := range networks {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		networks[rank].listener, networks[1-rank].peer = listener, listener.Addr().(*net.TCPAddr)
	}
	for rank := range networks {
		network := &networks[rank]
		mesh, err := start(t, [2]transport.Transport{first, second}, control.MeshConfig{Rank: rank, Local: make([]*control.Conn, 2), Network: network})
		if err != nil {
			t.Fatal(err)
		}
		network.accepting.Go(func() { network.serve(mesh) })
	}
}

// loopback implements control.Network for one of two ranks.
type loopback struct {
	listener  *net.TCPListener
	peer      *net.TCPAddr
	accepting sync.WaitGroup
}

func (n *loopback) serve(mesh *control.Mesh) {
	for {
		socket, err := n.listener.AcceptTCP()
		if err != nil {
			return
		}
		n.accepting.Go(func() {
			conn := control.OverTCP(socket)
			var hello control.Hello
			if conn.Receive(&hello) != nil {
				conn.Close()
				return
			}
			mesh.Accept(conn, hello)
		})
	}
}

func (n *loopback) Dial(context.Context, int) (*control.Conn, error) {
	socket, err := net.DialTCP("tcp", nil, n.peer)
	if err != nil {
		return nil, err
	}
	return control.OverTCP(socket), nil
}

func (*loopback) Machine(rank int) int { return rank }

func (n *loopback) Close() {
	_ = n.listener.Close()
	n.accepting.Wait()
}
