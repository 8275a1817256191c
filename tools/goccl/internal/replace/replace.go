// Package replace replaces a user's file atomically: after a failure or a crash, the file
// has either all of its old content or all of the new.
package replace

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// File writes data to the file at path. It follows symbolic links and keeps the file's permissions.
// A device or a pipe, such as /dev/stdout, is written directly.
func File(path string, data []byte) error { return withPath(path, write(path, data)) }

// Check returns the error that File would return if the directory is missing or permission is denied.
func Check(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		return nil
	}
	temp, _, err := createTemp(path)
	if err == nil {
		err = cmp.Or(temp.Close(), os.Remove(temp.Name()))
	}
	return withPath(path, err)
}

// withPath makes err name the user's path instead of the temporary file's.
func withPath(path string, err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// createTemp creates a temporary file beside target, which is the file that path leads to.
func createTemp(path string) (temp *os.File, target string, err error) {
	// A rename would replace even a read-only file, so this checks the file's own permission.
	old, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err == nil {
		_ = old.Close() // nothing was written
	} else if !errors.Is(err, os.ErrNotExist) {
		return nil, "", err
	}
	target = followLinks(path)
	dir, _ := filepath.Split(target)
	temp, err = os.OpenFile(dir+".goccl-"+rand.Text(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	return temp, target, err
}

// followLinks returns where symbolic links lead, even if no file is there yet.
// It does not clean the path, since ".." may come after a link.
func followLinks(path string) string {
	const maxLinks = 40 // as in Linux
	for range maxLinks {
		next, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(next) {
			dir, _ := filepath.Split(path)
			next = dir + next
		}
		path = next
	}
	return path
}

func write(path string, data []byte) error {
	old, err := os.Stat(path)
	exists := err == nil
	if exists && !old.Mode().IsRegular() {
		return os.WriteFile(path, data, 0o666)
	}
	temp, target, err := createTemp(path)
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	if exists {
		_ = temp.Chmod(old.Mode().Perm()) // some file systems have no permissions
	}
	_, err = temp.Write(data)
	// Without the sync, a loss of power after the rename could leave the file empty.
	if err := cmp.Or(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), target)
}
