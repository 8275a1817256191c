package doctorcmd

import (
	"errors"
	"os"
)

// descriptorLimit is the number of handles that Windows allows a process.
func descriptorLimit() uint64 { return 1 << 24 }

// Windows has no access(2), so these functions attempt the operation.

func mayWrite(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return file.Close()
}

func mayCreateIn(dir string) error {
	file, err := os.CreateTemp(dir, "goccl-doctor")
	if cause := errors.Unwrap(err); cause != nil {
		return cause // without the name that was tried
	} else if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}
