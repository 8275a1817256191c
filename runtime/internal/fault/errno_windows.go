package fault

import (
	"errors"
	"slices"
	"syscall"

	"golang.org/x/sys/windows"
)

// equivalents maps a POSIX error number to the numbers that Windows reports in its place.
var equivalents = map[syscall.Errno][]syscall.Errno{
	syscall.EADDRINUSE:    {windows.WSAEADDRINUSE, windows.WSAEACCES}, // WSAEACCES means that the port is reserved or held exclusively.
	syscall.EADDRNOTAVAIL: {windows.WSAEADDRNOTAVAIL},
	syscall.ECONNABORTED:  {windows.WSAECONNABORTED, windows.ERROR_CONNECTION_ABORTED},
	syscall.ECONNREFUSED:  {windows.WSAECONNREFUSED, windows.ERROR_CONNECTION_REFUSED},
	syscall.ECONNRESET:    {windows.WSAECONNRESET, windows.ERROR_NETNAME_DELETED},
	syscall.EIO:           {windows.ERROR_CRC, windows.ERROR_IO_DEVICE, windows.ERROR_FILE_CORRUPT},
	syscall.EMFILE:        {windows.WSAEMFILE},
	syscall.ENOMEM:        {windows.ERROR_NOT_ENOUGH_MEMORY, windows.ERROR_OUTOFMEMORY, windows.ERROR_COMMITMENT_LIMIT},
	syscall.ENOSPC:        {windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL},
	syscall.EPIPE:         {windows.WSAESHUTDOWN},
}

// Is is errors.Is for a POSIX error number, which Windows reports by numbers of its own.
func Is(err error, errno syscall.Errno) bool {
	return errors.Is(err, errno) || slices.ContainsFunc(equivalents[errno], func(e syscall.Errno) bool { return errors.Is(err, e) })
}
