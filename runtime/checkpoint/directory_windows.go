package checkpoint

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

// lockFile stands in for the directory, which Windows cannot lock.
const lockFile = "lock"

// lock returns a file that is locked until unlock or the end of the process.
func lock(root *os.Root) (*os.File, error) {
	file, err := root.OpenFile(lockFile, os.O_RDONLY|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	if err := windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, new(windows.Overlapped)); err != nil {
		_ = file.Close()
		if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
			return nil, inUse("LockFileEx", err)
		}
		return nil, os.NewSyscallError("LockFileEx", err)
	}
	return file, nil
}

func unlock(file *os.File) error {
	// Closing alone ends the lock only after a while.
	_ = windows.UnlockFileEx(windows.Handle(file.Fd()), 0, 1, 0, new(windows.Overlapped))
	return file.Close()
}

// syncDirectory leaves names to the file system's journal: Windows documents no way to flush a directory.
func syncDirectory(*os.File) error { return nil }
