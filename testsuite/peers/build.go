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

// The other builds of goccl. They are not its rivals.
const (
	cBuild        = "goccl-c"  // through the C library
	baselineBuild = "baseline" // at another git revision
)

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

// otherBuilds builds and returns those that the options ask for.
func (b *bench) otherBuilds(ctx context.Context, progress io.Writer) ([]*library, error) {
	if !b.cLibrary && b.baseline == "" {
		return nil, nil
	}
	out, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}").CombinedOutput()
	if err != nil {
		return nil, withOutput(fmt.Errorf("find goccl's sources: %w", err), out)
	}
	repository := strings.TrimSpace(string(out))
	var libraries []*library
	if b.cLibrary {
		fmt.Fprintln(progress, "building the C library")
		program, err := b.buildC(ctx, repository)
		if err != nil {
			return nil, err
		}
		libraries = append(libraries, b.gocclRanks(cBuild, []string{program}))
	}
	if b.baseline != "" {
		fmt.Fprintln(progress, "building", b.baseline)
		program, err := b.buildBaseline(ctx, repository)
		if err != nil {
			return nil, fmt.Errorf("--baseline %s: %w", b.baseline, err)
		}
		libraries = append(libraries, b.gocclRanks(baselineBuild, goLoop(program, style{Memory: b.memory})))
	}
	return libraries, nil
}

// buildC returns the C loop, built against the repository's C library.
func (b *bench) buildC(ctx context.Context, repository string) (program string, err error) {
	lib := filepath.Join(b.dir, "lib")
	if err := runIn(ctx, repository, "make", "c", "BUILD="+lib); err != nil {
		return "", err
	}
	program = filepath.Join(b.dir, cBuild)
	headers := filepath.Join(repository, "bindings", "c")
	return program, buildLoop(ctx, program, gocclCalls, "-I"+headers, "-L"+lib, "-Wl,-rpath,"+lib, "-lgoccl")
}

// buildBaseline returns today's version of this command, built in a copy of the baseline revision.
func (b *bench) buildBaseline(ctx context.Context, repository string) (program string, err error) {
	tree := filepath.Join(b.dir, "baseline-tree")
	if err := os.Mkdir(tree, 0o700); err != nil {
		return "", err
	}
	const command = "testsuite/peers"
	archive := tree + ".tar"
	if err := runIn(ctx, repository, "git", "archive", "--output", archive, "--end-of-options", b.baseline); err != nil {
		return "", err
	}
	if err := runIn(ctx, tree, "tar", "--extract", "--file", archive, "--exclude", command); err != nil {
		return "", err
	}
	if err := os.CopyFS(filepath.Join(tree, command), os.DirFS(filepath.Join(repository, command))); err != nil {
		return "", err
	}
	program = filepath.Join(b.dir, baselineBuild)
	// Without the temporary folder's path in the build, the next run finds it in Go's cache.
	return program, runIn(ctx, tree, "go", "build", "-tags=baseline", "-trimpath", "-buildvcs=false", "-o", program, "./"+command)
}

func runIn(ctx context.Context, dir string, args ...string) error {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return withOutput(fmt.Errorf("%s %s: %w", args[0], args[1], err), out)
	}
	return nil
}
