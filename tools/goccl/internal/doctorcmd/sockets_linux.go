package doctorcmd

import (
	"net/netip"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// smallPacket is a payload that every path carries: IPv6's least MTU, less headers.
const smallPacket = 1200

func listConnections() (all []connection) {
	entries, _ := os.ReadDir("/proc/self/fd") // without /proc, no connection is found
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil || info.State != unix.BPF_TCP_ESTABLISHED {
			continue
		}
		if flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); flags&unix.FD_CLOEXEC == 0 {
			continue // it was inherited from the launcher
		}
		waiting, _ := unix.IoctlGetInt(fd, unix.SIOCOUTQ)
		c := connection{local: addrPort(unix.Getsockname(fd)), remote: addrPort(unix.Getpeername(fd)), mtu: int(info.Pmtu)}
		c.acked = info.Bytes_acked // the SYN counts as one
		c.blocked = c.acked > 1 && min(waiting, int(info.Snd_mss)) > smallPacket && (info.Snd_wnd > smallPacket || info.Retransmits > 0)
		if c.remote.IsValid() && c.local.Addr() != c.remote.Addr() && !c.remote.Addr().IsLoopback() {
			all = append(all, c)
		}
	}
	return all
}

func addrPort(a unix.Sockaddr, _ error) netip.AddrPort {
	switch a := a.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(a.Addr).Unmap(), uint16(a.Port))
	}
	return netip.AddrPort{}
}
