//go:build linux

package doubles

import (
	"debug/elf"
	"path/filepath"
	"slices"
	"testing"
)

func TestOnlyTheNewerACLNamesItsDefaultStream(t *testing.T) {
	for dir, want := range map[string]bool{Build(t): true, BuildOlder(t): false} {
		file, err := elf.Open(filepath.Join(dir, "libascendcl.so"))
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		symbols, err := file.DynamicSymbols()
		if got := slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == "aclrtCtxGetCurrentDefaultStream" }); err != nil || got != want {
			t.Errorf("it has the function: %t, want %t (%v)", got, want, err)
		}
	}
}
