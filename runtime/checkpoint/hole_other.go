//go:build !linux

package checkpoint

import (
	"errors"
	"io/fs"
	"os"
)

// Only Linux gets holes. Here a file of blocks stays whole until no step uses any of it.

func mayPunch(fs.FileInfo) bool { return false }

func punch(*os.File, extent) error { return errors.ErrUnsupported }
