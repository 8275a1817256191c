package shm

import (
	"bytes"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/goccl/goccl/runtime/internal/plan"
)

const testLines = 8

func TestPublishMatchesItsReference(t *testing.T) {
	var got, want header
	sig := plan.Signature{Data: 1<<63 | 1, History: 5<<33 | 5, Call: 2<<40 | 2}
	publish(&got, &sig, 3<<50|3)
	publishPlain(&want, &sig, 3<<50|3)
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestLinesMatchTheirReferences(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var src, got, want [testLines * lineData]byte
		copy(src[:], rapid.SliceOfN(rapid.Byte(), len(src), len(src)).Draw(t, "data"))
		n, flag := rapid.IntRange(0, len(src)).Draw(t, "bytes"), rapid.Uint64Min(1).Draw(t, "flag")

		var lines, plainLines [testLines + 1]line
		pack(unsafe.Pointer(&lines), unsafe.Pointer(&src), n, flag)
		packPlain(unsafe.Pointer(&plainLines), unsafe.Pointer(&src), n, flag)
		if lines != plainLines {
			t.Fatal("the lines differ")
		}

		late := rapid.IntRange(0, testLines).Draw(t, "late line")
		lines[late].flag = flag ^ 1<<40
		arrived := min(n, late*lineData)
		gotN := unpack(unsafe.Pointer(&got), unsafe.Pointer(&lines), n, flag)
		wantN := unpackPlain(unsafe.Pointer(&want), unsafe.Pointer(&lines), n, flag)
		if gotN != arrived || wantN != arrived || got != want || !bytes.Equal(got[:arrived], src[:arrived]) {
			t.Fatalf("unpacked %d bytes and the reference %d, want %d", gotN, wantN, arrived)
		}
	})
}
