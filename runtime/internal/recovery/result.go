package recovery

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/goccl/goccl/runtime/internal/call"
	"github.com/goccl/goccl/runtime/internal/plan"
)

// This file has the digests that ranks compare their results by. They do not depend on whether a result's blocks are separate.

// hasCommonResult reports whether all ranks get the same bytes from a call. The caller's own function
// makes no such promise, because each rank may apply it and leave something else in a struct's padding.
func hasCommonResult(a *call.Args) bool { return a.Collective.HasSameResult() && a.Op != plan.FuncOp }

// checksumOf digests the whole of a call's common result.
func checksumOf(a *call.Args) (sum uint32) {
	if !hasCommonResult(a) {
		return 0
	}
	for _, block := range a.DstBlocks() {
		sum = crc32.Update(sum, crc32.IEEETable, block.Bytes(a.Type.Size()))
	}
	return sum
}

// sampleOf digests the ends and the middle of a call's common result, which is cheap enough for every call.
func sampleOf(digest uint64, a *call.Args) uint64 {
	switch {
	case !hasCommonResult(a):
		return sample(digest, nil)
	case a.Separate:
		return sampleBlocks(digest, a)
	}
	return sample(digest, a.Dst.Bytes(a.Type.Size()))
}

func sample(digest uint64, result []byte) uint64 {
	last := len(result) - 8
	if last < 0 {
		var word [8]byte
		copy(word[:], result)
		return plan.Digest(digest, binary.LittleEndian.Uint64(word[:]))
	}
	for _, at := range [...]int{0, last / 2, last} {
		digest = plan.Digest(digest, binary.LittleEndian.Uint64(result[at:]))
	}
	return digest
}

// sampleBlocks is sample for a result in separate blocks.
func sampleBlocks(digest uint64, a *call.Args) uint64 {
	last := a.Dst.Count*a.Type.Size() - 8
	if last < 0 {
		return plan.Digest(digest, wordAt(a, 0))
	}
	for _, at := range [...]int{0, last / 2, last} {
		digest = plan.Digest(digest, wordAt(a, at))
	}
	return digest
}

// wordAt returns 8 bytes of a call's result, from an offset on. Those beyond its end are zero.
func wordAt(a *call.Args, offset int) uint64 {
	var word [8]byte
	filled := 0
	for _, block := range a.DstBlocks() {
		data := block.Bytes(a.Type.Size())
		skipped := min(offset, len(data))
		offset -= skipped
		filled += copy(word[filled:], data[skipped:])
	}
	return binary.LittleEndian.Uint64(word[:])
}
