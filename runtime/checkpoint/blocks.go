package checkpoint

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"os"
	"slices"
)

// defaultBlockSize is the granularity at which Save detects changes. The format does not depend on it.
const defaultBlockSize = 64 << 10

// A blockReader reads blocks from the steps' files. It keeps only one file open, because a step may use blocks
// from any number of files.
type blockReader struct {
	dir     *directory
	file    *os.File
	step    int
	scratch []byte
}

func (r *blockReader) close() {
	if r.file != nil {
		_ = r.file.Close()
		r.file = nil
	}
}

func (r *blockReader) buffer(size int) []byte {
	r.scratch = slices.Grow(r.scratch[:0], size)
	return r.scratch[:size]
}

func (r *blockReader) readUnchecked(b block, dst []byte) (err error) {
	if r.file == nil || r.step != b.step {
		r.close()
		r.file, err = r.dir.root.Open(blocksFile.name(b.step))
		if err != nil {
			return readError(blocksFile.name(b.step), err)
		}
		r.step = b.step
	}
	if _, err := r.file.ReadAt(dst, b.offset); err != nil {
		return readError(blocksFile.name(b.step), err)
	}
	return nil
}

// read fills dst, which must have the block's size, and checks it against the block's digest.
func (r *blockReader) read(b block, dst []byte) error {
	if err := r.readUnchecked(b, dst); err != nil {
		return err
	}
	if sha256.Sum256(dst) != b.digest {
		return damaged(blocksFile.name(b.step), "the %d bytes at offset %d do not match their digest", b.size, b.offset)
	}
	return nil
}

// equals reports whether the block is readable and contains exactly data.
func (r *blockReader) equals(b block, data []byte) bool {
	saved := r.buffer(b.size)
	return r.readUnchecked(b, saved) == nil && bytes.Equal(saved, data)
}

// A blockWriter appends to a step's file, which it creates with the first block.
type blockWriter struct {
	dir    *directory
	step   int
	file   *os.File
	out    *bufio.Writer
	offset int64
}

func (w *blockWriter) write(data []byte, sum digest) (b block, err error) {
	if w.file == nil {
		if w.file, err = w.dir.root.Create(blocksFile.name(w.step)); err != nil {
			return b, err
		}
		w.out = bufio.NewWriter(w.file)
	}
	b = block{w.step, w.offset, len(data), sum}
	w.offset += int64(len(data))
	_, err = w.out.Write(data)
	return b, err
}

// finish flushes, syncs and closes the file.
func (w *blockWriter) finish() error {
	if w.file == nil {
		return nil
	}
	if err := w.out.Flush(); err != nil {
		return err
	}
	file := w.file
	w.file = nil
	return syncAndClose(file)
}

func (w *blockWriter) close() {
	if w.file != nil {
		_ = w.file.Close()
	}
}
