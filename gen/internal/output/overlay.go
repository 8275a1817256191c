package output

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

// overlay maps absolute paths to the contents that make root build as it
// would after Write.
func (f Files) overlay(root string) (map[string][]byte, error) {
	orphans, err := f.orphans(root)
	if err != nil {
		return nil, err
	}
	overlay := map[string][]byte{}
	for _, orphan := range orphans {
		overlay[filepath.Join(root, orphan)] = []byte("//go:build ignore\n\npackage orphan\n")
	}
	for name, content := range f {
		overlay[filepath.Join(root, name)] = content
	}
	return overlay, nil
}

// Run runs a main package under root as it would be after Write, and returns
// its output. Nothing under root is changed.
func (f Files) Run(root, pkg string, input []byte) ([]byte, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	overlay, err := f.overlay(root)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "goccl-gen")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	replace := map[string]string{}
	for name, content := range overlay {
		replace[name] = filepath.Join(dir, strconv.Itoa(len(replace)))
		if err := os.WriteFile(replace[name], content, 0o600); err != nil {
			return nil, err
		}
	}
	index, err := json.Marshal(map[string]any{"Replace": replace})
	if err != nil {
		return nil, err
	}
	indexFile := filepath.Join(dir, "overlay.json")
	if err := os.WriteFile(indexFile, index, 0o600); err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	cmd := exec.Command("go", "run", "-overlay", indexFile, pkg)
	cmd.Dir, cmd.Stdin, cmd.Stderr = root, bytes.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("running %s on the output failed, so nothing was replaced: %w\n%s", pkg, err, &stderr)
	}
	return out, nil
}
