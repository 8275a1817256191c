//go:build !linux

package checkpoint

import (
	"errors"
	"io/fs"
	"os"
)

// Holes are punched only on Linux. On other systems a file of blocks stays whole until no step uses any of it.

func canPunchHoles(fs.FileInfo) bool { return false }

func punchHole(*os.File, extent) error { return errors.ErrUnsupported }
