//go:build linux

package main

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

var (
	//go:embed c/step.h
	stepSource string
	//go:embed c/mpi.c
	mpiCalls string
	//go:embed c/goccl.c
	gocclCalls string
	//go:embed c/loop.c
	loopSource string
)

// A build is a way to run goccl. Its name is that of a revision, and then a suffix or none. Builds are not each other's rivals.
const (
	currentBuild  = "goccl"
	baselineBuild = "baseline" // at another git revision

	cSuffix     = "-c"     // through the C library
	allocSuffix = "-alloc" // on memory from ccl.Alloc

	cBuild = currentBuild + cSuffix
)

func isRival(library string) bool {
	return !strings.HasPrefix(library, currentBuild) && !strings.HasPrefix(library, baselineBuild)
}

// buildLoop compiles the C loop into program, with one library's calls.
func buildLoop(ctx context.Context, program, calls string, libraryFlags ...string) error {
	args := []string{"-O2", "-o", program, "-x", "c", "-", "-x", "none", "-Wl,--allow-shlib-undefined"}
	cmd := exec.CommandContext(ctx, "cc", append(args, libraryFlags...)...)
	cmd.Stdin = strings.NewReader(stepSource + calls + loopSource)
	if out, err := cmd.CombinedOutput(); err != nil {
		return withOutput(fmt.Errorf("build the C loop with cc: %w", err), out)
	}
	return nil
}

// build returns the build of that name. It compiles the program unless an earlier bench has done so.
func (b *bench) build(ctx context.Context, name string, progress io.Writer) (*library, error) {
	s := style{Memory: b.memory}
	base, onAlloc := strings.CutSuffix(name, allocSuffix)
	if onAlloc {
		s.Memory = allocMemory
	}
	if base == currentBuild {
		return b.goccl(name, s), nil
	}
	program := filepath.Join(b.dir, base)
	if _, err := os.Stat(program); err != nil {
		fmt.Fprintln(progress, "building", base)
		if err := b.compile(ctx, base, program); err != nil {
			return nil, fmt.Errorf("build %s: %w", base, err)
		}
	}
	if strings.HasSuffix(name, cSuffix) {
		return b.gocclRanks(name, b.gocclCPUs(), []string{program}), nil
	}
	return b.gocclRanks(name, b.gocclCPUs(), goLoop(program, s)), nil
}

// compile writes today's loop, in Go or in C, as program. It is linked with the revision that name stands for.
func (b *bench) compile(ctx context.Context, name, program string) error {
	out, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").CombinedOutput()
	if err != nil {
		return withOutput(fmt.Errorf("find goccl's sources: %w", err), out)
	}
	tree := strings.TrimSpace(string(out))
	if strings.HasPrefix(name, baselineBuild) {
		repository := tree
		tree = program + "-tree"
		if err := export(ctx, repository, b.baseline, tree); err != nil {
			return err
		}
	}
	if !strings.HasSuffix(name, cSuffix) {
		// Without the temporary folder's path in the build, the next run finds it in Go's cache.
		return runIn(ctx, tree, "go", "build", "-trimpath", "-buildvcs=false", "-o", program, "./"+commandDir)
	}
	lib := program + "-lib"
	if err := runIn(ctx, tree, "make", "c", "BUILD="+lib); err != nil {
		return err
	}
	headers := filepath.Join(tree, "bindings", "c")
	return buildLoop(ctx, program, gocclCalls, "-I"+headers, "-L"+lib, "-Wl,-rpath,"+lib, "-lgoccl")
}

// commandDir is where this command is in the repository.
const commandDir = "testsuite/peers"

// export makes tree a copy of a revision of the repository, with today's version of this command.
func export(ctx context.Context, repository, revision, tree string) error {
	if err := os.Mkdir(tree, 0o700); err != nil {
		return err
	}
	archive := tree + ".tar"
	if err := runIn(ctx, repository, "git", "archive", "--output", archive, "--end-of-options", revision); err != nil {
		return err
	}
	if err := runIn(ctx, tree, "tar", "--extract", "--file", archive, "--exclude", commandDir); err != nil {
		return err
	}
	return os.CopyFS(filepath.Join(tree, commandDir), os.DirFS(filepath.Join(repository, commandDir)))
}

func runIn(ctx context.Context, dir string, args ...string) error {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return withOutput(fmt.Errorf("%s %s: %w", args[0], args[1], err), out)
	}
	return nil
}
