//go:build linux

// Package conda installs the programs that tests and benchmarks compare goccl with, or run it under.
package conda

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// installedMark is a file in a prefix whose installation finished.
const installedMark = ".installed"

// Install returns the folder that holds a conda-forge package, and installs it
// there the first time. The MPIs share file names, so each has its own.
func Install(ctx context.Context, pkg string, progress io.Writer) (prefix string, err error) {
	return install(ctx, pkg, []string{pkg}, progress)
}

// Python is Install for the newest supported Python and PyTorch, with all else that the package's tests, benchmarks and linters need.
func Python(ctx context.Context, progress io.Writer) (prefix string, err error) {
	return installPython(ctx, progress, "python=3.13", "pytorch-cpu=2.14", "transformers", "accelerate", "lightning", "mpi4py", "openmpi", "ruff", "mypy")
}

// OldestPython is Install for the oldest supported Python and PyTorch, with what the package's own tests need.
func OldestPython(ctx context.Context, progress io.Writer) (prefix string, err error) {
	return installPython(ctx, progress, "python=3.10", "pytorch-cpu=2.8")
}

// installPython names the folder after the packages, so that a change to the list installs it anew.
func installPython(ctx context.Context, progress io.Writer, packages ...string) (prefix string, err error) {
	packages = append(packages, "numpy", "ml_dtypes", "pip", "setuptools", "pytest>=8.4")
	return install(ctx, fmt.Sprintf("python-%08x", crc32.ChecksumIEEE(fmt.Append(nil, packages))), packages, progress)
}

// NCCL is Install for NVIDIA's library and its header, with the stub of the CUDA driver.
func NCCL(ctx context.Context, progress io.Writer) (prefix string, err error) {
	return install(ctx, "nccl", []string{"nccl>=2.30", "cuda-driver-dev"}, progress)
}

func install(ctx context.Context, pkg string, packages []string, progress io.Writer) (prefix string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a folder for %s: %w", pkg, err)
	}
	prefix = filepath.Join(cache, "goccl", "peers", pkg)
	unlock, err := lock(prefix + ".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	mark := filepath.Join(prefix, installedMark)
	if _, err := os.Stat(mark); err == nil {
		return prefix, nil
	}

	installer := findInstaller()
	if installer == "" {
		return "", fmt.Errorf("installing %s needs micromamba, mamba or conda on PATH", pkg)
	}
	fmt.Fprintf(progress, "installing %s into %s\n", pkg, prefix)
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	args := []string{"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
	cmd := exec.CommandContext(ctx, installer, append(args, packages...)...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("install %s with %s: %w\n%s", pkg, filepath.Base(installer), err, bytes.TrimSpace(out))
	}
	return prefix, os.WriteFile(mark, nil, 0o666)
}

func findInstaller() string {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

// lock waits until no other process holds the file at path.
func lock(path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		file.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return func() { file.Close() }, nil
}
