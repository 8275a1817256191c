package main

import (
	"debug/elf"
	"os"
	"path/filepath"
	"strings"
)

func compareLibraries(t trees) ([]change, error) {
	before, after, err := both(t, func(root string) (declarations, error) { return readLibrary(root, t.scratch) })
	if err != nil {
		return nil, err
	}
	changes := before.changesTo(after)
	functions, err := declaredFunctions(t.after)
	for _, name := range functions {
		_, had := before["symbol "+name]
		if _, has := after["symbol "+name]; !has && !had {
			changes = append(changes, change{"symbol " + name + ": in the header, but not exported", true})
		}
	}
	return changes, err
}

// readLibrary builds a tree's library as that tree's Makefile does, and lists its soname and what it exports.
func readLibrary(root, scratch string) (declarations, error) {
	build, err := os.MkdirTemp(scratch, "build")
	if err != nil {
		return nil, err
	}
	if _, err := output(root, "", "make", "c", "BUILD="+build); err != nil {
		return nil, err
	}
	file, err := elf.Open(filepath.Join(build, "libgoccl.so"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	soname, err := file.DynString(elf.DT_SONAME)
	if err != nil {
		return nil, err
	}
	found := declarations{"soname": strings.Join(soname, "")}
	symbols, err := file.DynamicSymbols()
	for _, s := range symbols {
		if s.Section != elf.SHN_UNDEF && elf.ST_BIND(s.Info) != elf.STB_LOCAL {
			found["symbol "+s.Name] = elf.ST_TYPE(s.Info).String()
		}
	}
	return found, err
}
