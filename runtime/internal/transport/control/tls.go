package control

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math/big"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// carrier is what TLS runs on: the socket, until Detach gives it something else.
type carrier struct {
	net.Conn
	wire io.ReadWriter
}

func (c *carrier) Read(b []byte) (int, error)  { return c.wire.Read(b) }
func (c *carrier) Write(b []byte) (int, error) { return c.wire.Write(b) }

// secure starts TLS 1.3. Both ends have one key, which only they can derive and
// which serves this connection alone, and each accepts no other.
func (c *Conn) secure(role Role, seed []byte) error {
	private := ed25519.NewKeyFromSeed(seed)
	public := private.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(nil, template, template, public, private)
	if err != nil {
		return err
	}
	config := &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:   tls.RequireAnyClientCert,
		// There is no name or authority to verify. The key is checked instead.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("the other end's key does not come from the secret")
			}
			return nil
		},
		// A ticket might lie unread when the socket closes, which would reset it.
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
	c.carrier = &carrier{c.socket, c.socket}
	secured := tls.Server(c.carrier, config)
	if role == Dialer {
		secured = tls.Client(c.carrier, config)
	}
	c.stream = secured
	return secured.Handshake()
}

// Detach closes c, and returns a descriptor of its socket that Go does not poll
// and that never blocks. If c uses TLS, it also returns that, now running on wire.
func (c *Conn) Detach(wire io.ReadWriter) (fd int, secured io.ReadWriter, err error) {
	defer c.Close()
	raw, err := c.socket.SyscallConn()
	if err != nil {
		return 0, nil, err
	}
	if closed := raw.Control(func(own uintptr) { fd, err = unix.FcntlInt(own, unix.F_DUPFD_CLOEXEC, 0) }); closed != nil {
		return 0, nil, closed
	}
	if c.carrier != nil {
		c.carrier.wire, secured = wire, c.stream
	}
	return fd, secured, os.NewSyscallError("dup", err)
}
