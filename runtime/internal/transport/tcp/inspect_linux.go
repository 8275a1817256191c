//go:build linux && !portable

package tcp

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/goccl/goccl/runtime/internal/observe/linkhealth"
)

// appendStats appends a reading of an open socket to a world rank.
func appendStats(readings []linkhealth.SocketStats, s *socket, peer int) []linkhealth.SocketStats {
	info, err := unix.GetsockoptTCPInfo(s.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return readings
	}
	return append(readings, linkhealth.SocketStats{
		Socket: s, Peer: peer, Sent: info.Bytes_acked, Received: info.Bytes_received,
		Segments: info.Data_segs_out, Retransmits: info.Total_retrans,
		Busy:     time.Duration(info.Busy_time-info.Rwnd_limited) * time.Microsecond,
		Delivery: float64(info.Delivery_rate), RoundTrip: time.Duration(info.Rtt) * time.Microsecond,
	})
}

// unanswered counts a socket's retransmissions and probes since the peer's kernel last answered.
func unanswered(fd int) int {
	info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil || info.State == unix.BPF_TCP_CLOSE {
		return 0
	}
	return int(info.Retransmits) + int(info.Probes)
}

// inFlight returns the bytes that the kernel has taken, and the peer's has not acknowledged.
func inFlight(fd int) int {
	bytes, err := unix.IoctlGetInt(fd, unix.SIOCOUTQ)
	if err != nil || bytes == 0 || !established(fd) {
		return 0
	}
	return bytes
}
