package control

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math/big"
	"net"
)

// tlsSocket is what TLS runs on: the socket, until Detach gives it something else.
type tlsSocket struct {
	net.Conn
	wire io.ReadWriter
}

func (c *tlsSocket) Read(b []byte) (int, error)  { return c.wire.Read(b) }
func (c *tlsSocket) Write(b []byte) (int, error) { return c.wire.Write(b) }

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
	c.tlsSocket = &tlsSocket{c.tcp, c.tcp}
	secured := tls.Server(c.tlsSocket, config)
	if role == Dialer {
		secured = tls.Client(c.tlsSocket, config)
	}
	c.stream = secured
	return secured.Handshake()
}

// rewire has TLS run on wire from now on, and returns it, or nil if c does not use it.
func (c *Conn) rewire(wire io.ReadWriter) io.ReadWriter {
	if c.tlsSocket == nil {
		return nil
	}
	c.tlsSocket.wire = wire
	return c.stream
}
