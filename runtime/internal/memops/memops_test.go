package memops

import (
	"bytes"
	"slices"
	"testing"
	"unsafe"

	"pgregory.net/rapid"
)

func TestStoreReleaseWritesOneWord(t *testing.T) {
	words := [3]uint32{1, 2, 3}
	storeRelease(&words[1], 1<<31|9)
	if words != [3]uint32{1, 1<<31 | 9, 3} {
		t.Errorf("got %v", words)
	}
}

func TestOverwriteMatchesItsReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var src, got, want [5000]byte
		for i := range src {
			src[i] = byte(i%251 + 1)
		}
		offset := rapid.IntRange(0, 2*Line)
		to, from, n := offset.Draw(t, "to"), offset.Draw(t, "from"), rapid.IntRange(0, 4096).Draw(t, "bytes")
		Overwrite(unsafe.Pointer(&got[to]), unsafe.Pointer(&src[from]), n)
		Move(unsafe.Pointer(&want[to]), unsafe.Pointer(&src[from]), n)
		if got != want {
			t.Fatal("the copies differ")
		}
	})
}

func TestFusedCopyMatchesItsReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const room = 300 << 10
		got := make([]byte, 3*room)
		for i := range got {
			got[i] = byte(i % 251)
		}
		want, n := bytes.Clone(got), rapid.OneOf(rapid.IntRange(0, 5*Line), rapid.IntRange(0, room-2*Line-1)).Draw(t, "bytes")
		at := rapid.SliceOfN(rapid.IntRange(0, 2*Line), 3, 3).Draw(t, "offsets")
		FusedCopy(unsafe.Pointer(&got[at[0]]), unsafe.Pointer(&got[room+at[1]]), unsafe.Pointer(&got[2*room+at[2]]), n, rapid.Bool().Draw(t, "stream"))
		fusedCopyReference(unsafe.Pointer(&want[at[0]]), unsafe.Pointer(&want[room+at[1]]), unsafe.Pointer(&want[2*room+at[2]]), n)
		if !bytes.Equal(got, want) {
			t.Fatal("the buffers differ")
		}
	})
}

func TestStreamMatchesItsReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		src := rapid.SliceOfN(rapid.Byte(), 1, 10*Line).Draw(t, "data")
		got := slices.Grow([]byte{}, 1<<17)[:len(src)+2*Line] // on the heap, where it stays aligned
		want, at := bytes.Clone(got), -uintptr(unsafe.Pointer(&got[0]))%Line
		Stream(unsafe.Pointer(&got[at]), unsafe.Pointer(&src[0]), len(src))
		Move(unsafe.Pointer(&want[at]), unsafe.Pointer(&src[0]), len(src))
		if !bytes.Equal(got, want) {
			t.Fatal("the buffers differ")
		}
	})
}
