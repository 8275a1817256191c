package checkpoint

import (
	"bufio"
	"bytes"
	"cmp"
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
		r.step = b.step
		r.file, err = r.dir.root.Open(blocksFile.name(b.step))
	}
	if err == nil {
		_, err = r.file.ReadAt(dst, b.offset)
	}
	return err
}

// read fills dst, which must have the block's size, and checks it against the block's digest.
func (r *blockReader) read(b block, dst []byte) error {
	if err := r.readUnchecked(b, dst); err != nil {
		return readError(blocksFile.name(b.step), err)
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

// A fileWriter writes a new file, which it creates with the first write.
type fileWriter struct {
	dir  *directory
	name string
	file *os.File
	out  *bufio.Writer
	size int64
}

func (w *fileWriter) write(data []byte) (err error) {
	if w.file == nil {
		w.file, err = w.dir.root.Create(w.name)
		if err != nil {
			return err
		}
		w.out = bufio.NewWriter(w.file)
	}
	w.size += int64(len(data))
	_, err = w.out.Write(data)
	return err
}

// close closes the file, and returns the first error. err is the result of the writing. If it is nil,
// close first puts the file on the disk.
func (w *fileWriter) close(err error) error {
	if w.file == nil {
		return err
	}
	if err == nil {
		err = w.out.Flush()
	}
	if err == nil {
		err = w.file.Sync()
	}
	return cmp.Or(err, w.file.Close())
}
