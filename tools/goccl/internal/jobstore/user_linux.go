package jobstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// checkPeerUser returns an error unless the other end of a loopback connection belongs to this process's user or to
// root. It accepts every connection if the kernel has no socket diagnostics, as in some sandboxes.
func checkPeerUser(conn net.Conn) error {
	if !kernelNamesOwners() {
		return nil
	}
	user, err := socketOwner(addrPort(conn.RemoteAddr()), addrPort(conn.LocalAddr()))
	if err != nil {
		return fmt.Errorf("its user is unknown: %w", err)
	}
	return checkUser(user)
}

func checkUser(user int) error {
	if user != os.Geteuid() && user != 0 {
		return fmt.Errorf("it comes from user %d, and the job belongs to user %d", user, os.Geteuid())
	}
	return nil
}

// kernelNamesOwners asks about a socket of this process's own, so that no client can affect the answer. If the
// process is out of descriptors the answer is yes, which refuses connections rather than trusts them.
var kernelNamesOwners = sync.OnceValue(func() bool {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return true
	}
	defer listener.Close()
	_, err = socketOwner(addrPort(listener.Addr()), netip.AddrPortFrom(netip.IPv4Unspecified(), 0))
	return err == nil || errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE)
})

// These are the kernel's inet_diag_sockid, inet_diag_req_v2 and inet_diag_msg. See sock_diag(7).
type (
	socketID struct {
		LocalPort, RemotePort [2]byte
		Local, Remote         [16]byte
		Interface             uint32
		Cookie                uint64
	}
	diagRequest struct {
		Header                          unix.NlMsghdr
		Family, Protocol, Extensions, _ uint8
		States                          uint32
		ID                              socketID
	}
	diagReply struct {
		Header                                      unix.NlMsghdr
		Family, State, Timer, Retransmits           uint8
		ID                                          socketID
		Expires, ReadQueue, WriteQueue, User, Inode uint32
	}
)

var errNoOwner = errors.New("no process has the socket open")

// socketOwner returns the user of the TCP socket with the given ends. It is one lookup in the kernel's hash table.
func socketOwner(local, remote netip.AddrPort) (user int, err error) {
	request := diagRequest{Family: unix.AF_INET, Protocol: unix.IPPROTO_TCP, States: ^uint32(0)}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if local.Addr().Is6() {
		request.Family = unix.AF_INET6
	}
	request.ID.Cookie = ^uint64(0) // matches any socket
	binary.BigEndian.PutUint16(request.ID.LocalPort[:], local.Port())
	binary.BigEndian.PutUint16(request.ID.RemotePort[:], remote.Port())
	copy(request.ID.Local[:], local.Addr().AsSlice())
	copy(request.ID.Remote[:], remote.Addr().AsSlice())

	reply, err := askKernel(request)
	if err != nil {
		return 0, err
	}
	// A closed socket shows as root's, and without a connection the kernel falls back to a listener on that port.
	if reply.Inode == 0 || reply.ID.RemotePort != request.ID.RemotePort {
		return 0, errNoOwner
	}
	return int(reply.User), nil
}

func askKernel(request diagRequest) (reply diagReply, err error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return reply, err
	}
	defer unix.Close(fd)
	message, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return reply, err
	}
	if err := unix.Sendto(fd, message, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return reply, err
	}
	// The kernel has answered by the time Sendto returns.
	message = make([]byte, binary.Size(reply))
	if _, _, err := unix.Recvfrom(fd, message, unix.MSG_DONTWAIT); err != nil {
		return reply, err
	}
	if _, err := binary.Decode(message, binary.NativeEndian, &reply); err != nil {
		return reply, err
	}
	if reply.Header.Type != unix.SOCK_DIAG_BY_FAMILY {
		return reply, errNoOwner
	}
	return reply, nil
}
