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
	if target, err = filepath.EvalSymlinks(path); err != nil {
		target = path
	}
	draft, err = os.OpenFile(filepath.Join(filepath.Dir(target), ".goccl-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	return draft, target, err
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
