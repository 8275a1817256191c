// Package replace writes a user's file so that it is either whole or as it was.
package replace

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// File follows links and keeps permissions.
func File(path string, data []byte) error { return named(path, write(path, data)) }

// Check returns the error that File would for want of a folder or of permission.
func Check(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		return nil
	}
	draft, _, err := begin(path)
	if err == nil {
		err = cmp.Or(draft.Close(), os.Remove(draft.Name()))
	}
	return named(path, err)
}

func named(path string, err error) error {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// begin makes a draft beside the file that path leads to.
func begin(path string) (draft *os.File, target string, err error) {
	target = follow(path)
	// A rename would not ask for the file's own permission.
	if old, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
		_ = old.Close() // nothing was written
	} else if !errors.Is(err, os.ErrNotExist) {
		return nil, "", err
	}
	dir, _ := filepath.Split(target)
	draft, err = os.OpenFile(dir+".goccl-"+rand.Text(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	return draft, target, err
}

// follow returns where links lead, even if no file is there yet. It does not clean the path, since ".." may come after a link.
func follow(path string) string {
	const mostLinks = 40 // as in Linux
	for range mostLinks {
		next, err := os.Readlink(path)
		if err != nil {
			break
		}
		if dir, _ := filepath.Split(path); !filepath.IsAbs(next) {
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
	draft, target, err := begin(path)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if exists {
		_ = draft.Chmod(old.Mode().Perm()) // some file systems have no permissions
	}
	_, err = draft.Write(data)
	if err := cmp.Or(err, draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), target)
}
