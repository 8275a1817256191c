package control

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/goccl/goccl/generated/errcode"
)

// envelope is a message on a mesh's connection.
type envelope struct {
	// On TCP, Seq numbers the message, and Ack is the last number that its sender has received. See remotePeer.
	Seq uint64 `json:"seq,omitempty"`
	Ack uint64 `json:"ack,omitempty"`

	Topic string          `json:"topic,omitempty"`
	Body  json.RawMessage `json:"body,omitempty"`
}

// Message is what a peer has sent on a topic.
type Message struct {
	From int // the sender's world rank
	// File belongs to the receiver. It is nil if none was sent, or this process has no descriptor left for it.
	File File
	// Fenced says that this rank has given the sender up.
	Fenced bool

	body json.RawMessage
}

// Decode reads the message into the topic's type, and reports whether it fits.
func (m Message) Decode(into any) bool { return json.Unmarshal(m.body, into) == nil }

// Discard closes the message's file, if it has one.
func (m Message) Discard() { discard(m.File) }

// Handler takes the messages of a topic.
type Handler interface {
	// Receive runs on the goroutine that reads the sender's connection, so the sender's later messages wait for it.
	Receive(Message)
}

// SocketHandler is a Handler that also takes the connections that peers make with Topic.Dial.
type SocketHandler interface {
	// AcceptSocket is given the dial's hello. It returns the pairing that decides on the connection,
	// and what then takes the connection over. A nil pairing refuses it.
	AcceptSocket(hello Message) (*Pairing, Settle)
}

// Settle takes over a new connection, or is told why there will be none.
type Settle = func(*Conn, error)

// Topic is one user's share of a mesh. Its messages go to the handler of the same name at the peer.
// They are values that encoding/json can write.
type Topic struct {
	mesh *Mesh
	name string
}

// Register names a topic and its handler. It comes before Start.
func (m *Mesh) Register(name string, handler Handler) *Topic {
	m.handlers[name] = handler
	return &Topic{m, name}
}

func (t *Topic) envelope(message any) envelope {
	body, _ := json.Marshal(message) // The types of messages are fixed, and all can be written.
	return envelope{Topic: t.name, Body: body}
}

// Post sends a message to a peer, and connects first if need be. It never waits.
func (t *Topic) Post(peer int, message any) {
	t.mesh.Connect(peer)
	t.PostToConnected([]int{peer}, message)
}

// PostToConnected sends a message to those of the peers that are connected, or being connected. It never waits.
func (t *Topic) PostToConnected(peers []int, message any) {
	e := t.envelope(message)
	for _, peer := range peers {
		switch p := t.mesh.peers[peer]; {
		case p.local != nil:
			p.local.Post(e)
		case p.remote != nil:
			p.remote.post(e)
		}
	}
}

// SendFile writes a message to a local peer, and gives the peer a duplicate of file. It may overtake posted messages.
func (t *Topic) SendFile(peer int, message any, file File) error {
	conn := t.mesh.peers[peer].local
	if conn == nil {
		return errors.New("only a local peer can be sent a file")
	}
	return conn.SendFile(t.envelope(message), file)
}

// Dial makes a further connection to a remote peer in the background, unless either end has begun to under this
// pairing. It calls settle unless the peer's own dial wins. The control connection is made too, to tell why the new one ends.
func (t *Topic) Dial(ctx context.Context, peer int, hello any, p *Pairing, settle Settle) {
	t.mesh.Connect(peer)
	t.mesh.pair(ctx, peer, Hello{Topic: t.name, Body: t.envelope(hello).Body}, p, settle)
}

// Go runs f on a goroutine that the mesh's Close waits for, unless the mesh has closed. Close ends f's context.
func (t *Topic) Go(f func(context.Context)) { t.mesh.Go(func() { f(t.mesh.running) }) }

// NodeTimeout is that of the mesh's Monitor.
func (t *Topic) NodeTimeout() (timeout, heartbeat time.Duration) { return t.mesh.monitor.NodeTimeout() }

// Watch is that of the mesh's Monitor.
func (t *Topic) Watch(peer int) { t.mesh.monitor.Watch(peer) }

// Fail takes this rank out of the job, as when the device under a transport has failed. All its communicators fail, including
// those that it makes later. No peer is told: they find the rank silent. why is worded to follow the rank's name.
func (t *Topic) Fail(code errcode.Code, why string) { t.mesh.monitor.Failed(code, why) }
