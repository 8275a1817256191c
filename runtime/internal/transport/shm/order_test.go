package shm

import (
	"bytes"
	"slices"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/goccl/goccl/runtime/internal/plan"
)

const testLines = 8

func TestPublishMatchesItsTwin(t *testing.T) {
	var got, want header
	sig := plan.Signature{Data: 1<<63 | 1, History: 5<<33 | 5, Call: 2<<40 | 2}
	publish(&got, &sig, 3<<50|3)
	publishPlain(&want, &sig, 3<<50|3)
	words := [3]uint32{1, 2, 3}
	storeRelease(&words[1], 1<<31|9)
	if got != want || words != [3]uint32{1, 1<<31 | 9, 3} {
		t.Errorf("got %+v and %v, want %+v", got, words, want)
	}
}

func TestLinesMatchTheirTwins(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var src, got, want [testLines * lineData]byte
		copy(src[:], rapid.SliceOfN(rapid.Byte(), len(src), len(src)).Draw(t, "data"))
		n, flag := rapid.IntRange(0, len(src)).Draw(t, "bytes"), rapid.Uint64Min(1).Draw(t, "flag")

		var lines, twinLines [testLines + 1]line
		pack(unsafe.Pointer(&lines), unsafe.Pointer(&src), n, flag)
		packPlain(unsafe.Pointer(&twinLines), unsafe.Pointer(&src), n, flag)
		if lines != twinLines {
			t.Fatal("the lines differ")
		}

		late := rapid.IntRange(0, testLines).Draw(t, "late line")
		lines[late].flag = flag ^ 1<<40
		arrived := min(n, late*lineData)
		gotN := unpack(unsafe.Pointer(&got), unsafe.Pointer(&lines), n, flag)
		wantN := unpackPlain(unsafe.Pointer(&want), unsafe.Pointer(&lines), n, flag)
		if gotN != arrived || wantN != arrived || got != want || !bytes.Equal(got[:arrived], src[:arrived]) {
			t.Fatalf("unpacked %d bytes and the twin %d, want %d", gotN, wantN, arrived)
		}
	})
}

func TestOverwriteMatchesItsTwin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var src, got, want [5000]byte
		for i := range src {
			src[i] = byte(i%251 + 1)
		}
		offset := rapid.IntRange(0, 2*Line)
		to, from, n := offset.Draw(t, "to"), offset.Draw(t, "from"), rapid.IntRange(0, 4096).Draw(t, "bytes")
		overwrite(unsafe.Pointer(&got[to]), unsafe.Pointer(&src[from]), n)
		overwritePlain(unsafe.Pointer(&want[to]), unsafe.Pointer(&src[from]), n)
		if got != want {
			t.Fatal("the copies differ")
		}
	})
}

func TestRotateMatchesItsTwin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const room = 300 << 10
		got := make([]byte, 3*room)
		for i := range got {
			got[i] = byte(i % 251)
		}
		want, n := bytes.Clone(got), rapid.OneOf(rapid.IntRange(0, 5*Line), rapid.IntRange(0, room-2*Line-1)).Draw(t, "bytes")
		at := rapid.SliceOfN(rapid.IntRange(0, 2*Line), 3, 3).Draw(t, "offsets")
		Rotate(unsafe.Pointer(&got[at[0]]), unsafe.Pointer(&got[room+at[1]]), unsafe.Pointer(&got[2*room+at[2]]), n, rapid.Bool().Draw(t, "stream"))
		rotatePlain(unsafe.Pointer(&want[at[0]]), unsafe.Pointer(&want[room+at[1]]), unsafe.Pointer(&want[2*room+at[2]]), n)
		if !bytes.Equal(got, want) {
			t.Fatal("the buffers differ")
		}
	})
}

func TestBypassMatchesItsTwin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		src := rapid.SliceOfN(rapid.Byte(), 1, 10*Line).Draw(t, "data")
		got := slices.Grow([]byte{}, 1<<17)[:len(src)+2*Line] // on the heap, where it stays aligned
		want, at := bytes.Clone(got), -uintptr(unsafe.Pointer(&got[0]))%Line
		bypass(unsafe.Pointer(&got[at]), unsafe.Pointer(&src[0]), len(src))
		overwritePlain(unsafe.Pointer(&want[at]), unsafe.Pointer(&src[0]), len(src))
		if !bytes.Equal(got, want) {
			t.Fatal("the buffers differ")
		}
	})
}
