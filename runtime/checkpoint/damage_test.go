package checkpoint

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"github.com/goccl/goccl/generated/errcode"
)

func TestDamageIsReportedAndNotInherited(t *testing.T) {
	change := func(f func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, file string) { rewrite(t, file, f) }
	}
	halve := change(func(data []byte) []byte { return data[:len(data)/2] })
	empty := change(func([]byte) []byte { return nil })
	zero := change(func(data []byte) []byte { return make([]byte, len(data)) })
	crlf := change(func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n")) })
	bom := change(func(data []byte) []byte { return append([]byte("\ufeff"), data...) })
	remove := func(t *testing.T, file string) { must(t, os.Remove(file)) }
	for _, c := range []struct {
		name   string
		kind   fileKind
		damage func(*testing.T, string)
		text   string
	}{
		{"flipped", manifestFile, change(flipLast), "it does not match its digest"},
		{"halved", manifestFile, halve, "it does not match its digest"},
		{"empty", manifestFile, empty, "it is cut short"},
		{"zeroed", manifestFile, zero, "its header is not a manifest's"},
		{"bom", manifestFile, bom, "its header is not a manifest's"},
		{"renamed", manifestFile, change(func([]byte) []byte { return (&manifest{step: 9}).encode() }), "it holds step 9"},
		{"flipped", blocksFile, change(flipLast), "the 100 bytes at offset 131072 do not match their digest"},
		{"halved", blocksFile, halve, "it is cut short"},
		{"empty", blocksFile, empty, "it is cut short"},
		{"zeroed", blocksFile, zero, "the 65536 bytes at offset 0"},
		{"crlf", blocksFile, crlf, "do not match their digest"},
		{"missing", blocksFile, remove, "no such file"},
	} {
		t.Run(c.name+string(c.kind), func(t *testing.T) {
			s := open(t, t.TempDir())
			save(t, s, 2, 3)
			must(t, s.Close())
			c.damage(t, fileOf(s, c.kind, 3))
			s, data := open(t, s.path), make([]byte, stateSize)
			wantError(t, s.Restore(t.Context(), 3, Named("w", data)), errcode.InconsistentData, s.path, c.kind.name(3)+" is damaged", c.text)
			if !bytes.Equal(data, make([]byte, stateSize)) {
				t.Error("the slice changed")
			}
			wantData(t, s, 2, stateAt(2))

			must(t, s.Save(t.Context(), 4, Named("w", stateAt(3))))
			must(t, s.Prune(1))
			wantData(t, s, 4, stateAt(3))
		})
	}
}

func TestANewerVersionIsLeftAlone(t *testing.T) {
	s := open(t, t.TempDir())
	save(t, s, 1)
	must(t, s.Close())
	must(t, os.WriteFile(fileOf(s, manifestFile, 2), encodeHeader(formatVersion+1), 0o666))
	must(t, os.WriteFile(fileOf(s, blocksFile, 3), nil, 0o666))
	before := contents(t, s.path)
	for range 2 { // a refusal must give up the lock
		_, err := Open(s.path)
		wantError(t, err, errcode.Unsupported, manifestFile.name(2), "format version 3")
	}
	if after := contents(t, s.path); !slices.Equal(before, after) {
		t.Errorf("the files went from %v to %v", before, after)
	}
}
