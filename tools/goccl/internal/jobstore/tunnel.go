package jobstore

import (
	"context"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"time"
)

// A tunnel starts with TLS 1.3 under a throwaway certificate, which proves nothing. Each end then sends an HMAC of
// that session's keying material, so a proof is of no use in any other session:
//
//	dialer:   its part's number, its proof
//	acceptor: its proof, or zeros if the dialer's is wrong
//
// The dialer goes first, so that a stranger who connects learns nothing from which to guess the secret.
const (
	dialerRole   = "dialer"
	acceptorRole = "acceptor"
	partSize     = 4
	// handshakeTime bounds all of that.
	handshakeTime = 10 * time.Second
)

var errRefused = errors.New("the two ends have different secrets, job ids or users")

func proof(tunnel *tls.Conn, config Config, role string) ([]byte, error) {
	state := tunnel.ConnectionState()
	session, err := state.ExportKeyingMaterial("EXPORTER-goccl-store", nil, sha256.Size)
	if err != nil {
		return nil, err
	}
	mac := hmac.New(sha256.New, config.Secret)
	mac.Write(fmt.Appendf(session, "%s %q", role, config.JobID))
	return mac.Sum(nil), nil
}

// verify checks the other end's proof. Without a secret anybody can make one, so the other end's user counts too.
func verify(tunnel *tls.Conn, config Config, role string, got []byte) error {
	want, err := proof(tunnel, config, role)
	if err != nil {
		return err
	}
	if !hmac.Equal(got, want) || len(config.Secret) == 0 && checkPeerUser(tunnel) != nil {
		return errRefused
	}
	return nil
}

// dialTunnel makes one try to open a tunnel to part 0.
func dialTunnel(ctx context.Context, config Config) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTime)
	defer cancel()
	// There is no name or authority to verify. The acceptor's proof is checked instead.
	dialer := tls.Dialer{Config: &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true}}
	conn, err := dialer.DialContext(ctx, "tcp", config.Address)
	if err != nil {
		return nil, err
	}
	tunnel := conn.(*tls.Conn)
	stop := context.AfterFunc(ctx, func() { _ = tunnel.Close() })
	err = proveAsDialer(tunnel, config)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = tunnel.Close()
		return nil, err
	}
	return tunnel, nil
}

func proveAsDialer(tunnel *tls.Conn, config Config) error {
	mine, err := proof(tunnel, config, dialerRole)
	if err != nil {
		return err
	}
	hello := binary.BigEndian.AppendUint32(nil, uint32(config.Part))
	if _, err := tunnel.Write(append(hello, mine...)); err != nil {
		return err
	}
	theirs := make([]byte, sha256.Size)
	if _, err := io.ReadFull(tunnel, theirs); err != nil {
		return err
	}
	return verify(tunnel, config, acceptorRole, theirs)
}

// tunnelAcceptor is part 0's end of the handshake.
type tunnelAcceptor struct {
	config Config
	tls    *tls.Config
}

func newTunnelAcceptor(config Config) (*tunnelAcceptor, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(nil, template, template, public, private)
	if err != nil {
		return nil, err
	}
	return &tunnelAcceptor{config, &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		SessionTicketsDisabled: true,
	}}, nil
}

// accept returns the tunnel on conn, and the number of the part that dialed. The dialer then waits for confirm.
func (a *tunnelAcceptor) accept(conn net.Conn) (tunnel *tls.Conn, part int, err error) {
	if err := conn.SetDeadline(time.Now().Add(handshakeTime)); err != nil {
		return nil, 0, err
	}
	tunnel = tls.Server(conn, a.tls)
	hello := make([]byte, partSize+sha256.Size)
	if _, err := io.ReadFull(tunnel, hello); err != nil {
		return nil, 0, err
	}
	if err := verify(tunnel, a.config, dialerRole, hello[partSize:]); err != nil {
		_, _ = tunnel.Write(make([]byte, sha256.Size))
		return nil, 0, err
	}
	return tunnel, int(binary.BigEndian.Uint32(hello)), nil
}

// confirm ends the handshake of a tunnel from accept.
func (a *tunnelAcceptor) confirm(tunnel *tls.Conn) error {
	mine, err := proof(tunnel, a.config, acceptorRole)
	if err != nil {
		return err
	}
	if _, err := tunnel.Write(mine); err != nil {
		return err
	}
	return tunnel.SetDeadline(time.Time{})
}
