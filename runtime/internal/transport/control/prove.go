package control

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/generated/errcode"
	"github.com/goccl/goccl/generated/param"
	"github.com/goccl/goccl/runtime/internal/fault"
)

// Role is a connection's end.
type Role byte

// The two ends.
const (
	Dialer   Role = 'd'
	Acceptor Role = 'a'
)

// A greeting is the magic, one byte that is 1 if the sender has a secret, and a
// challenge. It is the same in every wire version.
const (
	magic        = "goccl\x00\x01"
	greetingSize = len(magic) + 1 + 32
)

// Prove has each end show the other that it knows the secret or, if neither has
// one, that both belong to one user. It must come before any message. A refusal
// is a *fault.Error; any other error is the connection's. Close interrupts it.
func (c *Conn) Prove(role Role, secret []byte) error {
	mine, theirs := make([]byte, greetingSize), make([]byte, greetingSize)
	copy(mine, magic)
	mine[len(magic)] = byte(min(len(secret), 1))
	rand.Read(mine[len(magic)+1:])
	if _, err := c.socket.Write(mine); err != nil {
		return err
	}
	if _, err := io.ReadFull(c.socket, theirs); err != nil {
		return err
	}
	switch {
	case !bytes.HasPrefix(theirs, []byte(magic)):
		return fault.New(errcode.InvalidUsage, "the other end is not goccl")
	case theirs[len(magic)] != mine[len(magic)]:
		return fault.New(errcode.InvalidUsage, "only one end has a secret: give all ranks the same %s", param.Token)
	case len(secret) == 0:
		return c.checkUser()
	case role == Dialer:
		return c.proveFirst(secret, slices.Concat(mine, theirs))
	}
	return c.proveSecond(secret, slices.Concat(theirs, mine))
}

var errSecret = fault.New(errcode.InvalidUsage, "the two ends have different secrets: give all ranks the same %s", param.Token)

func (c *Conn) proveFirst(secret, greetings []byte) error {
	if _, err := c.socket.Write(proof(Dialer, secret, greetings)); err != nil {
		return err
	}
	return c.expect(proof(Acceptor, secret, greetings))
}

// proveSecond answers a wrong proof with zeros, so that a stranger learns nothing.
func (c *Conn) proveSecond(secret, greetings []byte) error {
	if err := c.expect(proof(Dialer, secret, greetings)); err != nil {
		_, _ = c.socket.Write(make([]byte, sha256.Size))
		return err
	}
	_, err := c.socket.Write(proof(Acceptor, secret, greetings))
	return err
}

func (c *Conn) expect(want []byte) error {
	got := make([]byte, len(want))
	if _, err := io.ReadFull(c.socket, got); err != nil {
		return err
	}
	if !hmac.Equal(got, want) {
		return errSecret
	}
	return nil
}

func proof(role Role, secret, greetings []byte) []byte {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte{byte(role)})
	mac.Write(greetings)
	return mac.Sum(nil)
}

func (c *Conn) checkUser() error {
	raw, err := c.socket.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	var peerErr error
	if err := raw.Control(func(fd uintptr) {
		peer, peerErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	}); err != nil {
		return err
	}
	if peerErr != nil {
		return peerErr
	}
	if int(peer.Uid) != os.Geteuid() {
		return fault.New(errcode.InvalidUsage, "the other end belongs to user %d, and without %s only one user's processes may meet", peer.Uid, param.Token)
	}
	return nil
}
