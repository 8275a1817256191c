package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"os"
	"slices"
	"sync"
)

// A blockReader reads blocks from the steps' files, for one goroutine. It keeps only one file open, because a step
// may use blocks from any number of files.
type blockReader struct {
	dir     *directory
	file    *os.File
	step    int
	scratch []byte
}

// blockReaders holds closed readers, so that their scratch buffers are used again.
var blockReaders = sync.Pool{New: func() any { return new(blockReader) }}

func newBlockReader(dir *directory) *blockReader {
	r := blockReaders.Get().(*blockReader)
	r.dir = dir
	return r
}

// close ends the use of r and of the bytes that it has returned.
func (r *blockReader) close() {
	r.closeFile()
	r.dir = nil
	blockReaders.Put(r)
}

func (r *blockReader) closeFile() {
	if r.file != nil {
		_ = r.file.Close()
		r.file = nil
	}
}

func (r *blockReader) buffer(size int) []byte {
	r.scratch = slices.Grow(r.scratch[:0], size)
	return r.scratch[:size]
}

// read fills dst, which must have the block's size. It does not check the bytes.
func (r *blockReader) read(b block, dst []byte) (err error) {
	if r.file == nil || r.step != b.step {
		r.closeFile()
		r.step = b.step
		r.file, err = r.dir.root.Open(blocksFile.name(b.step))
	}
	if err == nil {
		_, err = r.file.ReadAt(dst, b.offset)
	}
	if err != nil {
		return readError(blocksFile.name(b.step), err)
	}
	return nil
}

// readVerified returns the block's bytes if they match its digest. They are valid until the next use of r.
func (r *blockReader) readVerified(b block) ([]byte, error) {
	data := r.buffer(b.size)
	if err := r.read(b, data); err != nil {
		return nil, err
	}
	if sha256.Sum256(data) != b.digest {
		return nil, mismatchError(b)
	}
	return data, nil
}

func mismatchError(b block) error {
	return damaged(blocksFile.name(b.step), "the %d bytes at offset %d do not match their digest", b.size, b.offset)
}

// equals reports whether the block is readable and contains exactly data.
func (r *blockReader) equals(b block, data []byte) bool {
	saved := r.buffer(b.size)
	return r.read(b, saved) == nil && bytes.Equal(saved, data)
}
