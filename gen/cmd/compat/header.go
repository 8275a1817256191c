package main

import (
	"cmp"
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// declarations maps a kind and a name, such as "function gocclSend", to what must not change about it.
type declarations map[string]string

const (
	include = "#include <goccl.h>\n"
	// probe starts the name of a variable that has a function's type.
	probe = "probe_"
)

var (
	function     = regexp.MustCompile(`\b(goccl\w+)\s*\(\s*[^*\s]`)
	macro        = regexp.MustCompile(`(?m)^#define (GOCCL_\w+) ?(.*)$`)
	versionMacro = regexp.MustCompile(`^GOCCL_(MAJOR|MINOR|PATCH)$`)
)

func compareHeaders(t trees) ([]change, error) {
	before, after, err := both(t, func(root string) (declarations, error) { return readHeader(root, t.scratch) })
	if err != nil {
		return nil, err
	}
	return before.changesTo(after), nil
}

// changesTo lists the differences, of which only additions are compatible.
func (before declarations) changesTo(after declarations) (changes []change) {
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if now, ok := after[name]; !ok {
			changes = append(changes, change{name + ": removed", true})
		} else if now != before[name] {
			changes = append(changes, change{fmt.Sprintf("%s: changed from %s to %s", name, before[name], now), true})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if _, ok := before[name]; !ok {
			changes = append(changes, change{name + ": added", false})
		}
	}
	return changes
}

// compile gives source to the C compiler, with a tree's header on its path.
func compile(root, source string, flags ...string) (string, error) {
	//nolint:forbidigo // the C compiler's variable, not a parameter
	cc := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc"))
	return output(root, source, cc[0], slices.Concat(cc[1:], flags, []string{"-Ibindings/c", "-xc", "-"})...)
}

// declaredFunctions returns the names of the header's functions.
func declaredFunctions(root string) (names []string, err error) {
	text, err := compile(root, include, "-E", "-P")
	for _, match := range function.FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// readHeader takes types from the compiler's debug information, so that
// comments, layout and the names of parameters do not count.
func readHeader(root, scratch string) (declarations, error) {
	functions, err := declaredFunctions(root)
	if err != nil {
		return nil, err
	}
	source := include
	for _, name := range functions {
		source += fmt.Sprintf("__typeof__(%s) *%s%[1]s;\n", name, probe)
	}
	object := filepath.Join(scratch, "header.o")
	if _, err := compile(root, source, "-c", "-g", "-fno-eliminate-unused-debug-types", "-o", object); err != nil {
		return nil, err
	}
	found := declarations{}
	if err := found.addTypes(object); err != nil {
		return nil, err
	}
	macros, err := compile(root, include, "-E", "-dM")
	for _, match := range macro.FindAllStringSubmatch(macros, -1) {
		name, value := match[1], strings.ReplaceAll(match[2], " ", "")
		if versionMacro.MatchString(name) {
			value = ""
		}
		found["macro "+name] = value
	}
	return found, err
}

// addTypes adds the functions, types and enumerators that an object file describes.
func (d declarations) addTypes(object string) error {
	file, err := elf.Open(object)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := file.DWARF()
	if err != nil {
		return err
	}
	entries := data.Reader()
	for {
		entry, err := entries.Next()
		if entry == nil {
			return err
		}
		name, _ := entry.Val(dwarf.AttrName).(string)
		name, isProbe := strings.CutPrefix(name, probe)
		if !strings.HasPrefix(strings.ToLower(name), "goccl") {
			continue
		}
		if entry.Tag == dwarf.TagEnumerator {
			d["enumerator "+name] = fmt.Sprint(entry.Val(dwarf.AttrConstValue))
		}
		if !isProbe && entry.Tag != dwarf.TagTypedef {
			continue
		}
		offset, _ := entry.Val(dwarf.AttrType).(dwarf.Offset)
		t, err := data.Type(offset)
		if err != nil {
			return fmt.Errorf("the type of %s: %w", name, err)
		}
		if isProbe {
			d["function "+name] = strings.TrimPrefix(t.String(), "*")
		} else {
			d["type "+name] = describe(t)
		}
	}
}

// describe gives what a typedef stands for. An enum may gain members, so they are left out.
func describe(t dwarf.Type) string {
	switch t := t.(type) {
	case *dwarf.EnumType:
		return fmt.Sprintf("enum of %d bytes", t.Size())
	case *dwarf.StructType:
		return fmt.Sprintf("%s of %d bytes", t.Defn(), t.Size())
	}
	return t.String()
}
