// Command gen turns spec/ into goccl's generated code and reference pages.
// Run it through `make generate`.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/goccl/goccl/gen/internal/asm"
	"github.com/goccl/goccl/gen/internal/bind"
	"github.com/goccl/goccl/gen/internal/emit"
	"github.com/goccl/goccl/gen/internal/manual"
	"github.com/goccl/goccl/gen/internal/neon"
	"github.com/goccl/goccl/gen/internal/output"
	"github.com/goccl/goccl/gen/internal/ptx"
	"github.com/goccl/goccl/gen/internal/spec"
)

// emitters each add their files to the output.
var emitters = []func(*spec.Spec, output.Files) error{
	emit.Packages,
	manual.Pages,
	asm.Kernels,
	neon.Kernels,
	ptx.Kernels,
	bind.Files,
}

func main() {
	root := flag.String("root", "..", "the repository")
	check := flag.Bool("check", false, "change nothing, and fail if a generated file is out of date")
	flag.Parse()
	run := generate
	if *check {
		run = checkFresh
	}
	if err := run(*root); err != nil {
		fmt.Fprintln(os.Stderr, "gen:", err)
		os.Exit(1)
	}
}

func render(root string) (*spec.Spec, output.Files, error) {
	s, err := spec.Load(filepath.Join(root, "spec"))
	if err != nil {
		return nil, nil, err
	}
	files := output.Files{}
	for _, emitter := range emitters {
		if err := emitter(s, files); err != nil {
			return nil, nil, err
		}
	}
	return s, files, nil
}

func generate(root string) error {
	s, files, err := render(root)
	if err != nil {
		return err
	}
	if err := files.TypeCheck(root); err != nil {
		return err
	}
	if err := checkValues(root, s, files); err != nil {
		return err
	}
	return files.Write(root)
}

func checkFresh(root string) error {
	_, files, err := render(root)
	if err != nil {
		return err
	}
	stale, err := files.Stale(root)
	if err != nil {
		return err
	}
	if len(stale) > 0 {
		return fmt.Errorf("out of date; run `make generate`:\n\t%s", strings.Join(stale, "\n\t"))
	}
	return nil
}
