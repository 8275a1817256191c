package recovery

import (
	"testing"
	"unsafe"

	"github.com/goccl/goccl/generated/dtype"
	"github.com/goccl/goccl/generated/tuning"
	"github.com/goccl/goccl/runtime/internal/call"
)

func bufferOf(data []byte) call.Buffer {
	return call.Buffer{Data: unsafe.Pointer(unsafe.SliceData(data)), Count: len(data)}
}

func TestDigestsDoNotDependOnTheBlocks(t *testing.T) {
	data := []byte("abcdefghijklmnopqrstuvwxyz")
	for length := range len(data) {
		whole := &call.Args{Collective: tuning.AllGather, Type: dtype.U8, Dst: bufferOf(data[:length])}
		for second := range length + 1 {
			for first := range second + 1 {
				blocks := []call.Buffer{bufferOf(data[:first]), bufferOf(data[first:second]), bufferOf(data[second:length])}
				separate := &call.Args{Collective: tuning.AllGather, Type: dtype.U8}
				lists := separate.SetBlocks(blocks, blocks[:1], 0, len(blocks))
				if sampleOf(1, separate) != sampleOf(1, whole) || checksumOf(separate) != checksumOf(whole) {
					t.Fatalf("blocks that end at %d, %d and %d have other digests than one buffer", first, second, length)
				}
				lists.Release()
			}
		}
	}
}
