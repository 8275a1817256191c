package config

import "golang.org/x/sys/unix"

// peerPID returns the process at the other end of a Unix socket.
func peerPID(fd int) (pid int, ok bool) {
	peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return 0, false
	}
	return int(peer.Pid), peer.Pid > 0
}
