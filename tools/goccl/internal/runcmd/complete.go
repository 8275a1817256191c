package runcmd

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// completeProgram offers the programs on PATH for PROGRAM. Where it has none, the shell offers files.
func completeProgram(_ *cobra.Command, args []string, typed string) (programs []cobra.Completion, _ cobra.ShellCompDirective) {
	if len(args) > 0 || typed == "" || typed[0] == '.' {
		return nil, cobra.ShellCompDirectiveDefault
	}
	//nolint:forbidigo // the shell's variable, not a parameter
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		entries, _ := os.ReadDir(dir) // PATH may name folders that are not there
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), typed) {
				continue
			}
			if _, err := exec.LookPath(filepath.Join(dir, entry.Name())); err == nil {
				programs = append(programs, entry.Name())
			}
		}
	}
	slices.Sort(programs)
	return slices.Compact(programs), cobra.ShellCompDirectiveDefault
}
